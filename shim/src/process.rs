//! A process that another invocation of the runtime can find again.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since boot. It tells this process from a later one with its pid.
    started: u64,
}

impl Process {
    pub fn new(pid: i32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        // The name, in parentheses, may hold anything.
        let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default());
        let started = after_name.split_whitespace().nth(19).and_then(|ticks| ticks.parse().ok());
        Ok(Self { pid, started: started.ok_or(io::ErrorKind::InvalidData)? })
    }

    /// A pidfd, unless the process has ended.
    pub fn open(&self) -> Option<OwnedFd> {
        let pidfd = pidfd(self.pid).ok()?;
        (Self::new(self.pid).ok()?.started == self.started && !has_ended(&pidfd, Duration::ZERO)).then_some(pidfd)
    }
}

pub fn pidfd(pid: i32) -> io::Result<OwnedFd> {
    Ok(pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?)
}

/// Waits up to `limit` for a process to end.
pub fn has_ended(pidfd: &OwnedFd, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).ok();
    retry_on_intr(|| poll(&mut [PollFd::new(pidfd, PollFlags::IN)], limit.as_ref())) == Ok(1)
}
