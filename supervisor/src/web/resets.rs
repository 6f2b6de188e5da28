//! Records the requests that the HTTP/2 library refuses by itself. It shows them only in the frames that it writes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use h2::Reason;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::connection::Connection;
use crate::refusal::Refusal;
use crate::relay::OverSocket;

const HEAD_BYTES: usize = 9;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const GOAWAY: u8 = 7;
/// A head of just `:status: 431`, as HPACK spells it the first time on a connection.
const TOO_LARGE: &[u8] = b"\x48\x83\x69\x90\xff";

/// Steps from frame to frame, through bytes that are known to be well formed.
#[derive(Default)]
pub struct Resets {
    /// The start of the current frame, up to its error code if it has one.
    start: Vec<u8>,
    skipped: usize,
}

impl Resets {
    /// Calls `found` for each frame that blames the client.
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Reason)) {
        while !bytes.is_empty() {
            let skipped = self.skipped.min(bytes.len());
            let (taken, rest) =
                bytes[skipped..].split_at((self.wanted() - self.start.len()).min(bytes.len() - skipped));
            (self.skipped, bytes) = (self.skipped - skipped, rest);
            self.start.extend_from_slice(taken);
            if self.start.len() == self.wanted()
                && let [a, b, c, kind, .., w, x, y, z] = self.start[..]
            {
                match (kind, Reason::from(u32::from_be_bytes([w, x, y, z]))) {
                    (RST_STREAM, reason @ Reason::PROTOCOL_ERROR) => found(reason),
                    (GOAWAY, reason) if reason != Reason::NO_ERROR => found(reason),
                    (HEADERS, _) if self.start[HEAD_BYTES..] == *TOO_LARGE => found(Reason::PROTOCOL_ERROR),
                    _ => {}
                }
                self.skipped =
                    (HEAD_BYTES + u32::from_be_bytes([0, a, b, c]) as usize).saturating_sub(self.start.len());
                self.start.clear();
            }
        }
    }

    fn wanted(&self) -> usize {
        match self.start[..] {
            [_, _, _, RST_STREAM, ..] => HEAD_BYTES + 4,
            [_, _, _, GOAWAY, ..] => HEAD_BYTES + 8,
            [0, 0, length, HEADERS, ..] if usize::from(length) == TOO_LARGE.len() => HEAD_BYTES + TOO_LARGE.len(),
            _ => HEAD_BYTES,
        }
    }
}

pub struct Watched<'a> {
    stream: Box<dyn OverSocket + 'a>,
    connection: &'a Connection,
    resets: Resets,
}

impl<'a> Watched<'a> {
    pub fn new(stream: Box<dyn OverSocket + 'a>, connection: &'a Connection) -> Self {
        Self { stream, connection, resets: Resets::default() }
    }
}

impl OverSocket for Watched<'_> {
    fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }
}

impl AsyncRead for Watched<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        let Self { stream, connection, resets } = self.get_mut();
        let written = ready!(Pin::new(stream).poll_write_vectored(context, slices))?;
        let mut left = written;
        for slice in slices {
            let part = &slice[..left.min(slice.len())];
            left -= part.len();
            resets.feed(part, |reason| {
                connection.refuse(None, &Refusal::malformed_http2(&connection.place(), reason));
            });
        }
        Poll::Ready(Ok(written))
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
