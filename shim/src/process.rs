//! A process that another invocation of the runtime can find again.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use serde::{Deserialize, Serialize};
use wire::Ward;

use crate::has_ended;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since `boot`. The two tell this process from a later one with its pid.
    started: u64,
    boot: u64,
}

impl Process {
    pub fn new(pid: i32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        // The name, in parentheses, may hold anything.
        let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next().unwrap_or_default());
        let started = after_name.split_whitespace().nth(19).and_then(|ticks| ticks.parse().ok());
        Ok(Self { pid, started: started.ok_or(io::ErrorKind::InvalidData)?, boot: boot()? })
    }

    /// A pidfd, unless the process has ended.
    pub fn open(&self) -> Option<OwnedFd> {
        let pidfd = pidfd(self.pid).ok()?;
        (Self::new(self.pid).ok()? == *self && !has_ended(&pidfd, Duration::ZERO)).then_some(pidfd)
    }

    /// The root directory of a container's first process, and what the parts hold it by.
    pub(crate) fn hand_over(&self) -> Result<(OwnedFd, Ward)> {
        let process = self.open().context("the container's process has ended")?;
        let root = File::open(format!("/proc/{}/root", self.pid))?.into();
        let stderr =
            pidfd_getfd(&process, 2, PidfdGetfdFlags::empty()).context("cannot reach the container's stderr")?;
        Ok((root, Ward { process, stderr, freezer: crate::cgroup::v1_freezer(self.pid).map(Into::into) }))
    }
}

/// A number that changes when the machine restarts.
pub fn boot() -> io::Result<u64> {
    static BOOT: OnceLock<u64> = OnceLock::new();
    if let Some(boot) = BOOT.get() {
        return Ok(*boot);
    }
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let last = id.trim().rsplit('-').next().and_then(|group| u64::from_str_radix(group, 16).ok());
    last.map(|boot| *BOOT.get_or_init(|| boot)).ok_or(io::ErrorKind::InvalidData.into())
}

pub fn pidfd(pid: i32) -> io::Result<OwnedFd> {
    Ok(pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?)
}

pub fn pid_of(pidfd: &OwnedFd) -> io::Result<i32> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let pid = info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
    pid.filter(|pid| *pid > 0).ok_or(Errno::SRCH.into())
}
