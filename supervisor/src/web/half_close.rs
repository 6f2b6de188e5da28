//! Lets a client that has closed its sending side still get its answer.
//!
//! TCP does not tell such a client from one that has left, and hyper must be told one or the other. So the end of
//! the client's stream is kept from hyper while an answer is owed and the client's socket answers keep-alive probes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle, set_tcp_keepintvl};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::gauge::{Gauge, Held};
use crate::limits;
use crate::relay::OverSocket;

pub struct HalfClose<'a> {
    stream: Box<dyn OverSocket + 'a>,
    answers_owed: Gauge,
    /// Released when the client has sent everything.
    sending: Option<Held>,
    ended: bool,
    next_check: Option<Pin<Box<Sleep>>>,
}

impl<'a> HalfClose<'a> {
    pub fn new(stream: Box<dyn OverSocket + 'a>, answers_owed: Gauge, sending: Option<Held>) -> Self {
        Self { stream, answers_owed, sending, ended: false, next_check: None }
    }
}

impl AsyncRead for HalfClose<'_> {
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
        while self.answers_owed.poll_zero(context).is_pending() {
            match self.next_check {
                None => {
                    let socket = self.stream.socket();
                    set_tcp_keepidle(socket, limits::HALF_CLOSED)?;
                    set_tcp_keepintvl(socket, limits::HALF_CLOSED)?;
                    set_socket_keepalive(socket, true)?;
                }
                Some(ref mut check) => {
                    ready!(check.as_mut().poll(context));
                    // A socket that was reset has no peer.
                    self.stream.socket().peer_addr()?;
                }
            }
            self.next_check = Some(Box::pin(sleep(limits::HALF_CLOSED)));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for HalfClose<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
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
