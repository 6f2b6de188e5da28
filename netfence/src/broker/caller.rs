//! Reads what a held `connect()` asked for, and who asked. The broker's root directory is the host's `/proc`.

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use wire::Caller;

use super::memory::Memory;
use super::status::Status;
use crate::sys::{self, Notification};

/// Ancestors past this many do not count.
const MAX_ANCESTORS: usize = 64;

/// A `sockaddr`, copied out of the workload so that it cannot change.
pub struct Address(pub Vec<u8>);

impl Address {
    pub fn of(call: &Notification) -> io::Result<Self> {
        let len = call.arguments[2] as u32 as usize;
        if len > size_of::<libc::sockaddr_storage>() {
            return Err(Errno::INVAL.into());
        }
        Memory::of(call).bytes(call.arguments[1], len).map(Self)
    }

    fn family(&self) -> Option<i32> {
        Some(u16::from_ne_bytes(*self.0.first_chunk()?).into())
    }

    /// The destination, if it is an IP address beyond loopback.
    pub fn outside(&self) -> Option<SocketAddr> {
        let ip = match self.family()? {
            libc::AF_INET => IpAddr::from(*self.0.get(4..16)?.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*self.0.get(8..)?.first_chunk::<16>()?).to_canonical(),
            _ => return None,
        };
        let port = u16::from_be_bytes(*self.0.get(2..)?.first_chunk()?);
        (!ip.is_loopback() && !ip.is_unspecified()).then_some(SocketAddr::new(ip, port))
    }

    /// The path, if this names a Unix socket in the file system.
    pub fn path(&self) -> Option<&[u8]> {
        let path = self.0.get(2..)?.split(|byte| *byte == 0).next()?;
        (self.family()? == libc::AF_UNIX && !path.is_empty()).then_some(path)
    }
}

/// A copy of one of the thread's descriptors.
pub fn descriptor(thread: i32, number: i32) -> io::Result<OwnedFd> {
    let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
    // Before Linux 6.9 a pidfd can only name a whole process.
    let pidfd = match open(thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)) {
        Err(Errno::INVAL) => open(Status::of(thread)?.process, PidfdFlags::empty())?,
        result => result?,
    };
    Ok(pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty())?)
}

/// The thread's executable, and those of its ancestors inside the container; and the pid that each was read through.
pub fn identify(thread: i32) -> io::Result<(Caller, Vec<i32>)> {
    let executable = |pid| fs::read_link(format!("/{pid}/exe")).map(|path| path.to_string_lossy().into_owned());
    let namespace = |pid| fs::read_link(format!("/{pid}/ns/pid"));
    let ((process, mut parent), own) = (process_and_parent(thread)?, namespace(thread)?);
    let mut caller = Caller { pid: process as u32, programs: vec![executable(thread)?] };
    let mut pids = vec![thread];
    // An ancestor that exits meanwhile ends the walk, which can only narrow what is allowed.
    while caller.programs.len() <= MAX_ANCESTORS
        && namespace(parent).is_ok_and(|theirs| theirs == own)
        && let Ok(program) = executable(parent)
        && let Ok((_, next)) = process_and_parent(parent)
    {
        caller.programs.push(program);
        pids.push(std::mem::replace(&mut parent, next));
    }
    Ok((caller, pids))
}

pub fn process_and_parent(thread: i32) -> io::Result<(i32, i32)> {
    sys::process_and_parent(thread).or_else(|_| Status::of(thread).map(|status| (status.process, status.parent)))
}

pub fn open_executable(pid: i32) -> Option<OwnedFd> {
    File::open(format!("/{pid}/exe")).ok().map(Into::into)
}
