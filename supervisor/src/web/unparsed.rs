//! Keeps back the empty 400 with which hyper answers what it cannot parse, so that one with the cause takes its place.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::half_close::HalfClose;
use super::reply::{reason_phrase, words};
use crate::gauge::Gauge;
use crate::refusal::Refusal;

const BAD_REQUEST: &str = "HTTP/1.1 400 ";

pub struct Unparsed<'a> {
    pub stream: HalfClose<'a>,
    /// While it is unset, whatever is written is hyper's own.
    is_answering: &'a Cell<bool>,
    answers_owed: &'a Gauge,
    has_kept_back: bool,
}

impl<'a> Unparsed<'a> {
    pub fn new(stream: HalfClose<'a>, is_answering: &'a Cell<bool>, answers_owed: &'a Gauge) -> Self {
        Self { stream, is_answering, answers_owed, has_kept_back: false }
    }

    /// Does nothing if hyper's own answer has gone out.
    pub async fn explain(mut self, refusal: &Refusal, box_name: &str) -> io::Result<()> {
        if !self.has_kept_back {
            return Ok(());
        }
        let lines = words(refusal, box_name);
        let (reason, cause, body) = (reason_phrase(&lines), refusal.cause, lines.join("\n") + "\n");
        let reply = format!(
            "{BAD_REQUEST}{reason}\r\nx-agent-box-cause: {cause}\r\ncontent-type: text/plain; charset=utf-8\r\n\
             connection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.stream.write_all(reply.as_bytes()).await?;
        self.stream.shutdown().await
    }
}

impl AsyncRead for Unparsed<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Unparsed<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if !self.is_answering.get() && slices.first().is_some_and(|head| head.starts_with(BAD_REQUEST.as_bytes())) {
            self.has_kept_back = true;
            return Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()));
        }
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper flushes only when it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.is_answering.set(!self.answers_owed.is_zero());
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.has_kept_back { Poll::Ready(Ok(())) } else { Pin::new(&mut self.stream).poll_shutdown(context) }
    }
}
