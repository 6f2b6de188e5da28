//! Starts the longest wait of a container's start early.
//!
//! Before the kernel moves a process to another cgroup it waits for an RCU grace period, some 10 ms, unless it has just
//! moved another. So a child moves itself to where it already is, while the runtime prepares the real move.

use std::fs;

use nix::sched::CloneFlags;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::{is_unified, own_folder, v1_folder};

/// Dropping it waits for the child. If anything fails, the start is only slower.
pub struct Primer(Option<Pid>);

impl Primer {
    pub fn start() -> Self {
        let stay = || {
            let own = std::process::id() as i32;
            let folder = if is_unified() { own_folder(own).ok() } else { v1_folder(own, "pids").ok() };
            folder.is_none_or(|folder| fs::write(folder.join("cgroup.procs"), "0").is_err()).into()
        };
        Self(netfence::sys::fork(CloneFlags::empty(), stay).ok())
    }
}

impl Drop for Primer {
    fn drop(&mut self) {
        let _ = self.0.map(|child| waitpid(Some(child), WaitOptions::empty()));
    }
}
