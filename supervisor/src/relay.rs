//! Copies bytes both ways between two sockets, and passes on how each direction ends.

use std::cell::Cell;

use rustix::net::sockopt::set_socket_linger;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Stream;

const FIRST_BUFFER_BYTES: usize = 2 * 1024;
const LARGEST_BUFFER_BYTES: usize = 256 * 1024;

/// Makes closing `socket` a reset, which its peer cannot take for a finished stream.
pub fn reset_on_close(socket: &TcpStream) {
    // It fails only on a socket that is already gone.
    let _ = set_socket_linger(socket, Some(std::time::Duration::ZERO));
}

/// A stream whose socket is within reach.
pub trait OverSocket: Stream {
    fn socket(&self) -> &TcpStream;
}

impl OverSocket for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

/// One side of a relay. Unless its stream is finished, the socket will close with a reset.
pub struct End<'a, S: OverSocket> {
    stream: &'a mut S,
    is_finished: bool,
}

impl<'a, S: OverSocket> End<'a, S> {
    pub fn new(stream: &'a mut S) -> Self {
        Self { stream, is_finished: false }
    }

    pub fn split(&mut self) -> (impl AsyncRead + Unpin, Outlet<'_, impl AsyncWrite + Unpin>) {
        let (reader, half) = tokio::io::split(&mut *self.stream);
        (reader, Outlet { half, is_finished: &mut self.is_finished })
    }

    /// Leaves the socket fit for another use.
    pub fn release(mut self) {
        self.is_finished = true;
    }
}

impl<S: OverSocket> Drop for End<'_, S> {
    fn drop(&mut self) {
        if !self.is_finished {
            reset_on_close(self.stream.socket());
        }
    }
}

/// The sending half of an [`End`].
pub struct Outlet<'a, W> {
    half: W,
    is_finished: &'a mut bool,
}

/// The source failed, so nothing more can pass in either direction.
pub struct Cut;

impl<W: AsyncWrite + Unpin> Outlet<'_, W> {
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Cut> {
        self.half.write_all(bytes).await.map_err(|_| Cut)?;
        self.half.flush().await.map_err(|_| Cut)
    }

    /// Copies `source` to its end. The two directions share `broken`: a failed write uses up the socket's error, and
    /// the other direction, which still has data to deliver, would then read a clean end.
    pub async fn copy(&mut self, source: &mut (impl AsyncRead + Unpin), broken: &Cell<bool>) -> Result<(), Cut> {
        let mut buffer = Vec::with_capacity(FIRST_BUFFER_BYTES);
        while source.read_buf(&mut buffer).await.map_err(|_| Cut)? > 0 {
            if self.send(&buffer).await.is_err() {
                broken.set(true);
                return Ok(());
            }
            if buffer.len() == buffer.capacity() && buffer.len() < LARGEST_BUFFER_BYTES {
                buffer = Vec::with_capacity(buffer.len() * 2);
            }
            buffer.clear();
        }
        if broken.get() {
            return Err(Cut);
        }
        *self.is_finished = self.half.shutdown().await.is_ok();
        Ok(())
    }
}
