//! Reads what a held `connect()` asked for, and who asked. The broker's root directory is the host's `/proc`.

use std::fs::{self, File};
use std::io::{self, IoSliceMut, Read};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use wire::Caller;

use crate::sys::Notification;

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
        let mut bytes = vec![0; len];
        let remote = [RemoteIoVec { base: call.arguments[1] as usize, len }];
        let read =
            process_vm_readv(nix::unistd::Pid::from_raw(call.thread), &mut [IoSliceMut::new(&mut bytes)], &remote)?;
        if read == len { Ok(Self(bytes)) } else { Err(Errno::FAULT.into()) }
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

/// A copy of the descriptor that the call names.
pub fn socket(call: &Notification) -> io::Result<OwnedFd> {
    let open = |pid, flags| pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, flags);
    // Before Linux 6.9 a pidfd can only name a whole process.
    let pidfd = match open(call.thread, PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)) {
        Err(Errno::INVAL) => open(Status::of(call.thread)?.process, PidfdFlags::empty())?,
        result => result?,
    };
    Ok(pidfd_getfd(pidfd, call.arguments[0] as i32, PidfdGetfdFlags::empty())?)
}

/// The thread's executable, and those of its ancestors inside the container; and the pid that each was read through.
pub fn identify(thread: i32) -> io::Result<(Caller, Vec<i32>)> {
    let executable = |pid| fs::read_link(format!("/{pid}/exe")).map(|path| path.to_string_lossy().into_owned());
    let mut status = Status::of(thread)?;
    let mut caller = Caller { pid: status.process as u32, programs: vec![executable(thread)?] };
    let mut pids = vec![thread];
    // An ancestor that exits meanwhile ends the walk, which can only narrow what is allowed.
    while caller.programs.len() <= MAX_ANCESTORS
        && let Ok(parent) = Status::of(status.parent)
        && parent.depth == status.depth
        && let Ok(program) = executable(status.parent)
    {
        caller.programs.push(program);
        pids.push(status.parent);
        status = parent;
    }
    Ok((caller, pids))
}

pub fn open_executable(pid: i32) -> Option<OwnedFd> {
    File::open(format!("/{pid}/exe")).ok().map(Into::into)
}

struct Status {
    process: i32,
    parent: i32,
    /// How many PID namespaces the process is in. The engine's processes are in fewer than the workload's.
    depth: usize,
}

impl Status {
    fn of(thread: i32) -> io::Result<Self> {
        // Sized for one read: the file reports no length.
        let mut bytes = Vec::with_capacity(4096);
        File::open(format!("/{thread}/status"))?.take(u64::MAX).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).ok_or(Errno::SRCH);
        let number = |name| field(name)?.trim().parse().map_err(|_| Errno::SRCH);
        Ok(Self {
            process: number("Tgid:")?,
            parent: number("PPid:")?,
            depth: field("NSpid:")?.split_whitespace().count(),
        })
    }
}
