//! Serves the `socketcall` of 32-bit x86. Its arguments are in memory, where another thread could change them after a
//! check, so the broker makes each socket itself, by the rules of `workload.json` and `unix-datagrams.json`.

use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType};

use super::memory::Memory;
use crate::sys::{Answer, Listener, Notification};

pub const SOCKET: u32 = 1;
pub const CONNECT: u32 = 3;
pub const SOCKETPAIR: u32 = 8;

/// The call, with the arguments that it would have had as a call of its own.
pub fn unpack(call: &Notification) -> io::Result<Notification> {
    let (mut memory, mut unpacked) = (Memory::of(call), *call);
    let count = if call.arguments[0] == u64::from(SOCKETPAIR) { 4 } else { 3 };
    for index in 0..count {
        unpacked.arguments[index] = memory.word(call.arguments[1], index)?;
    }
    Ok(unpacked)
}

/// Answers a `socket` or a `socketpair`.
pub fn create(listener: &Listener, packed: &Notification, guards_unix: bool) -> io::Result<Answer> {
    let call = unpack(packed)?;
    let [family, kind, protocol, results, ..] = call.arguments;
    let (kind, flags) = (kind as i32 & 0xF, SocketFlags::from_bits(kind as u32 & !0xF).ok_or(Errno::INVAL)?);
    let family = match (family as i32, kind) {
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_RAW) => return Err(Errno::PERM.into()),
        (libc::AF_UNIX, libc::SOCK_DGRAM | libc::SOCK_RAW) if guards_unix => return Err(Errno::PERM.into()),
        (libc::AF_UNIX | libc::AF_INET | libc::AF_INET6 | libc::AF_NETLINK, _) => {
            AddressFamily::from_raw(family as u16)
        }
        _ => return Err(Errno::AFNOSUPPORT.into()),
    };
    let (kind, protocol) =
        (SocketType::from_raw(kind as u32), NonZeroU32::new(protocol as u32).map(Protocol::from_raw));
    let lend = |socket: OwnedFd| listener.lend(call.id, socket.as_fd(), flags.contains(SocketFlags::CLOEXEC));
    if packed.arguments[0] == u64::from(SOCKET) {
        return lend(net::socket_with(family, kind, flags, protocol)?).map(Answer::Return);
    }
    let (first, second) = net::socketpair(family, kind, flags, protocol)?;
    // Lending succeeds only while the caller waits, so the pid is still its own.
    let numbers = [lend(first)?, lend(second)?];
    Memory::of(&call).write(results, numbers.map(i32::to_ne_bytes).as_flattened())?;
    Ok(Answer::Return(0))
}
