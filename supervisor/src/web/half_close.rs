//! Lets a client that has closed its sending side still get its answer.
//!
//! TCP does not tell such a client from one that has left, and hyper must be told one or the other. So the end of
//! the client's stream is kept from hyper while an answer is owed and the server does not fall silent.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::gauge::{Gauge, Held};
use crate::limits;

pub struct HalfClose<S> {
    stream: S,
    answers_owed: Gauge,
    /// Released when the client has sent everything.
    sending: Option<Held>,
    ended: bool,
    blocked: bool,
    silence: Option<Pin<Box<Sleep>>>,
}

impl<S> HalfClose<S> {
    pub fn new(stream: S, answers_owed: Gauge, sending: Option<Held>) -> Self {
        Self { stream, answers_owed, sending, ended: false, blocked: false, silence: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for HalfClose<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if !self.ended {
            let filled = buffer.filled().len();
            match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
                Ok(()) if buffer.filled().len() == filled => {}
                // TLS without a closing alert. A request's own framing shows whether it is whole.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                result => return Poll::Ready(result),
            }
            self.ended = true;
            self.sending = None;
        }
        if self.answers_owed.poll_zero(context).is_pending() {
            if self.blocked {
                return Poll::Pending;
            }
            ready!(self.silence.get_or_insert_with(|| Box::pin(sleep(limits::HALF_CLOSED))).as_mut().poll(context));
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for HalfClose<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        // A client that is slow to read is still there.
        self.blocked = result.is_pending();
        self.silence = None;
        if self.ended && !self.blocked {
            // The next read starts the wait afresh.
            context.waker().wake_by_ref();
        }
        result
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
