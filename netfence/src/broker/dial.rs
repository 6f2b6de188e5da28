//! Connects the workload's own sockets for it, without ever waiting.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, ipproto, sockopt};

use crate::namespace::RELAY;

/// A socket of the workload's, whose owner is held in `connect()`.
pub struct Socket {
    fd: OwnedFd,
    flags: OFlags,
}

impl Socket {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { flags: fcntl_getfl(&fd)?, fd })
    }

    pub fn is_blocking(&self) -> bool {
        !self.flags.contains(OFlags::NONBLOCK)
    }

    pub fn is_connected(&self) -> bool {
        net::getpeername(&self.fd).is_ok()
    }

    /// A number that no other socket has.
    pub fn cookie(&self) -> io::Result<u64> {
        Ok(sockopt::socket_cookie(&self.fd)?)
    }

    /// Whether this is a TCP socket of the address's family.
    pub fn is_tcp_for(&self, address: &[u8]) -> io::Result<bool> {
        let family = sockopt::socket_domain(&self.fd)?;
        let tcp = matches!(sockopt::socket_protocol(&self.fd)?, Some(ipproto::TCP | ipproto::MPTCP));
        Ok(tcp
            && matches!(family, AddressFamily::INET | AddressFamily::INET6)
            && address.starts_with(&family.as_raw().to_ne_bytes()))
    }

    /// Connects to an address inside the box. A blocking socket that would have to wait gives `None`: try again.
    pub fn connect(&self, address: &[u8]) -> Option<io::Result<()>> {
        let attempt = || crate::sys::connect(self.fd.as_fd(), address);
        if !self.is_blocking() {
            return Some(attempt());
        }
        let result = self.at_once(attempt);
        let waits =
            result.as_ref().is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EALREADY | libc::EAGAIN)));
        (!waits).then_some(result)
    }

    /// Connects to the relay, and returns the far end of that connection. Until the handshake is over this gives
    /// `None`: try again.
    pub fn connect_to_relay(&self, relay: &mut Relay) -> io::Result<Option<OwnedFd>> {
        let address = match sockopt::socket_domain(&self.fd)? {
            AddressFamily::INET6 => {
                // This fails only for a bound socket, whose `connect` then reports any problem.
                let _ = sockopt::set_ipv6_v6only(&self.fd, false);
                SocketAddr::from((RELAY.ip().to_ipv6_mapped(), RELAY.port()))
            }
            _ => RELAY.into(),
        };
        crate::sys::shake_hands_at_connect(self.fd.as_fd());
        match self.at_once(|| Ok(net::connect(&self.fd, &address)?)) {
            Err(error) if error.raw_os_error() == Some(libc::EALREADY) => return Ok(None),
            Err(error) if error.raw_os_error() == Some(libc::EISCONN) => {}
            result => result?,
        }
        let near = SocketAddr::try_from(net::getsockname(&self.fd)?)?;
        relay.take(SocketAddr::new(near.ip().to_canonical(), near.port()))
    }

    /// A loopback handshake is normally over when `connect` returns; a second call then collects its result.
    fn at_once(&self, attempt: impl Fn() -> io::Result<()>) -> io::Result<()> {
        if self.is_blocking() {
            fcntl_setfl(&self.fd, self.flags | OFlags::NONBLOCK)?;
        }
        let result = match attempt() {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => attempt(),
            result => result,
        };
        if self.is_blocking() {
            fcntl_setfl(&self.fd, self.flags)?;
        }
        result
    }
}

/// The listener at [`RELAY`].
pub struct Relay {
    listener: TcpListener,
    /// Accepted while looking for another, by peer.
    unclaimed: Vec<(SocketAddr, OwnedFd)>,
}

impl Relay {
    /// More unclaimed connections than this are not ours, and the oldest are closed.
    const MAX_UNCLAIMED: usize = 256;

    pub fn new(listener: TcpListener) -> Self {
        Self { listener, unclaimed: Vec::new() }
    }

    /// The accepted connection whose peer is `near`.
    fn take(&mut self, near: SocketAddr) -> io::Result<Option<OwnedFd>> {
        if let Some(index) = self.unclaimed.iter().position(|(peer, _)| *peer == near) {
            return Ok(Some(self.unclaimed.remove(index).1));
        }
        for _ in 0..Self::MAX_UNCLAIMED {
            let (far, peer) = match net::acceptfrom_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                Err(Errno::AGAIN) => break,
                result => result?,
            };
            match peer.map(SocketAddr::try_from).transpose()? {
                Some(peer) if peer == near => return Ok(Some(far)),
                Some(peer) => self.unclaimed.push((peer, far)),
                None => {}
            }
        }
        self.unclaimed.drain(..self.unclaimed.len().saturating_sub(Self::MAX_UNCLAIMED));
        Ok(None)
    }

    /// These have left the listener's queue, so no poll tells of them.
    pub fn has_unclaimed(&self) -> bool {
        !self.unclaimed.is_empty()
    }

    /// Closes the connections that the workload made itself. Call when none of ours is under way.
    pub fn turn_away_strangers(&mut self) {
        let _ = self.take(RELAY.into());
        self.unclaimed.clear();
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
