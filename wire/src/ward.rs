//! A container of the workload's, as the netfence and the keeper hold it: either can end it without the other.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::process::{Signal, pidfd_send_signal};

use crate::ready::{is_readable, is_ready};

/// A pipe with any room takes this much without blocking.
const MOST_BYTES: usize = 4096;

pub struct Ward {
    /// A pidfd of its first process.
    pub process: OwnedFd,
    pub stderr: OwnedFd,
    /// Cgroup v1's `freezer.state`, under which a frozen process does not even die.
    pub freezer: Option<OwnedFd>,
}

impl Ward {
    /// Copies of `others` and then of its own, for a message.
    pub fn after(&self, others: &[&OwnedFd]) -> io::Result<Vec<OwnedFd>> {
        let own = [&self.process, &self.stderr].into_iter().chain(&self.freezer);
        others.iter().copied().chain(own).map(OwnedFd::try_clone).collect()
    }

    /// Undoes [`Self::after`].
    pub fn split<const OTHERS: usize>(mut descriptors: Vec<OwnedFd>) -> io::Result<([OwnedFd; OTHERS], Self)> {
        let mut own = descriptors.split_off(OTHERS.min(descriptors.len())).into_iter();
        match (descriptors.try_into(), own.next(), own.next()) {
            (Ok(others), Some(process), Some(stderr)) => Ok((others, Self { process, stderr, freezer: own.next() })),
            _ => Err(io::Error::other("the container's descriptors did not arrive")),
        }
    }

    pub fn ends_within(&self, limit: Duration) -> bool {
        is_readable(&self.process, limit)
    }

    /// The journal has it all, so nothing is lost if no one listens within `patience`.
    pub fn say(&self, text: &str, patience: Duration) {
        if is_ready(&self.stderr, PollFlags::OUT, patience) {
            let _ = rustix::io::write(&self.stderr, &text.as_bytes()[..text.floor_char_boundary(MOST_BYTES)]);
        }
    }

    /// Comes before [`Self::kill`], as Podman reads no stderr afterwards. `cause` must be printable.
    pub fn explain(&self, cause: &str) {
        self.say(&format!("agent-box: the run was ended: {cause}\n"), Duration::from_millis(100));
    }

    pub fn kill(&self) {
        if pidfd_send_signal(&self.process, Signal::KILL).is_ok() {
            let _ = self.freezer.as_ref().map(|freezer| rustix::io::write(freezer, b"THAWED"));
        }
    }
}
