//! Listens to the kernel's audit records, through the read-only multicast group. It changes no setting, and leaves the
//! audit daemon its place.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};

const GET_STATUS: u16 = 1000;
const READ_ONLY_GROUP: u32 = 1;
const HEADER: usize = 16;
/// More than the kernel's longest record.
const MAX_RECORD: usize = 32 * 1024;
/// The kernel charges only for what is waiting.
const BUFFER: usize = 4 << 20;

pub struct Audit {
    socket: OwnedFd,
    is_on: Option<bool>,
}

impl Audit {
    /// Takes `CAP_AUDIT_READ` on the host, so it fails under a rootless engine.
    pub fn listen() -> io::Result<Self> {
        let socket =
            net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, Some(netlink::AUDIT))?;
        net::bind(&socket, &SocketAddrNetlink::new(0, READ_ONLY_GROUP))?;
        // With the usual buffer, a flood is only noticed sooner.
        let _ = sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER);
        const REQUEST: u32 = 1 << 16;
        let question = [HEADER as u32, REQUEST | u32::from(GET_STATUS), 0, 0].map(u32::to_le_bytes);
        net::send(&socket, question.as_flattened(), SendFlags::empty())?;
        Ok(Self { socket, is_on: None })
    }

    /// Whether audit was on at `listen`, or has spoken since.
    pub fn is_on(&self) -> bool {
        self.is_on == Some(true)
    }

    /// Waits for the kernel to say whether audit is on.
    pub fn ask(mut self) -> io::Result<bool> {
        sockopt::set_socket_timeout(&self.socket, sockopt::Timeout::Recv, Some(Duration::from_secs(10)))?;
        while self.is_on.is_none() {
            self.read(RecvFlags::empty())?;
        }
        Ok(self.is_on())
    }

    /// A record's type and text, or `WouldBlock`.
    pub fn receive(&mut self) -> io::Result<(u16, String)> {
        self.read(RecvFlags::DONTWAIT)
    }

    fn read(&mut self, flags: RecvFlags) -> io::Result<(u16, String)> {
        const ERROR: u16 = 2;
        let mut bytes = Vec::with_capacity(MAX_RECORD);
        net::recv(&self.socket, rustix::buffer::spare_capacity(&mut bytes), flags)?;
        let (header, body) = bytes.split_first_chunk::<HEADER>().ok_or(io::ErrorKind::InvalidData)?;
        let kind = u16::from_le_bytes([header[4], header[5]]);
        // The status's second word says so. Only a process in the host's own namespaces gets to ask.
        let says_on = kind != ERROR && (kind != GET_STATUS || body.get(4).is_some_and(|enabled| *enabled != 0));
        self.is_on = Some(self.is_on() || says_on);
        Ok((kind, String::from_utf8_lossy(body).trim_end_matches(['\0', '\n']).to_owned()))
    }
}

impl AsFd for Audit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
