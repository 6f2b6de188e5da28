//! Waits for one descriptor, for a limited time.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// A pidfd becomes readable when its process ends.
pub fn is_readable(descriptor: impl AsFd, within: Duration) -> bool {
    is_ready(descriptor, PollFlags::IN, within)
}

pub(crate) fn is_ready(descriptor: impl AsFd, event: PollFlags, within: Duration) -> bool {
    // Polling one open descriptor allocates nothing, so only a signal can fail it.
    let limit = Timespec::try_from(within).ok();
    retry_on_intr(|| poll(&mut [PollFd::new(&descriptor, event)], limit.as_ref())) == Ok(1)
}
