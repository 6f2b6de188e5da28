//! Copies bytes both ways between two sockets, and passes on how each direction ends.

use std::cell::Cell;

use rustix::net::sockopt::set_socket_linger;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

const FIRST_BUFFER_BYTES: usize = 2 * 1024;
const LARGEST_BUFFER_BYTES: usize = 256 * 1024;

/// Makes closing `socket` a reset, which its peer cannot take for a finished stream.
pub fn reset_on_close(socket: &TcpStream) {
    // It fails only on a socket that is already gone.
    let _ = set_socket_linger(socket, Some(std::time::Duration::ZERO));
}

/// The sending half of a socket. Unless its stream is finished, the socket will close with a reset.
pub struct Outlet<'a> {
    pub half: WriteHalf<'a>,
    is_used: bool,
    finished: bool,
}

/// The source failed, so nothing more can pass in either direction.
pub struct Cut;

impl<'a> Outlet<'a> {
    pub fn new(half: WriteHalf<'a>) -> Self {
        Self { half, is_used: false, finished: false }
    }

    /// Copies `source` to its end. The two directions share `broken`: a failed write uses up the socket's error, and
    /// the other direction, which still has data to deliver, would then read a clean end.
    pub async fn copy(&mut self, source: &mut ReadHalf<'_>, broken: &Cell<bool>) -> Result<(), Cut> {
        let mut buffer = Vec::with_capacity(FIRST_BUFFER_BYTES);
        while source.read_buf(&mut buffer).await.map_err(|_| Cut)? > 0 {
            self.is_used = true;
            if self.half.write_all(&buffer).await.is_err() {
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
        self.is_used = true;
        self.finished = self.half.shutdown().await.is_ok();
        Ok(())
    }

    /// Whether nothing was copied, in which case the socket is left fit for another use.
    pub fn take_back(mut self) -> bool {
        self.finished |= !self.is_used;
        !self.is_used
    }
}

impl Drop for Outlet<'_> {
    fn drop(&mut self) {
        if !self.finished {
            reset_on_close(self.half.as_ref());
        }
    }
}
