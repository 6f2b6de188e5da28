//! The lines that a run ends with, on the workload's stderr, if something was denied or a part failed.

use std::os::fd::OwnedFd;

use config::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use wire::Denials;

/// How long a reader that has fallen behind is waited for.
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// A pipe with any room takes this much without blocking.
const MOST_BYTES: usize = 4096;

pub fn denials(stderr: &OwnedFd, box_name: &str, Denials { first, others }: &Denials) {
    let total = first.iter().map(|(_, count)| count).sum::<u64>() + others;
    let plural = if total == 1 { "" } else { "s" };
    let mut text = format!("agent-box: {total} denial{plural}; `agent-box logs {box_name} --denied` has the details\n");
    for (line, count) in first {
        text += &format!("  {count} x {}\n", printable(line));
    }
    if *others > 0 {
        text += &format!("  and {others} more\n");
    }
    say(stderr, &text);
}

pub fn failure(stderr: &OwnedFd, cause: &str) {
    say(stderr, &format!("agent-box: the run was ended: {}\n", printable(cause)));
}

/// The journal has it all, so nothing is lost if no one listens.
fn say(stderr: &OwnedFd, text: &str) {
    if poll(&mut [PollFd::new(stderr, PollFlags::OUT)], Some(&PATIENCE)) == Ok(1) {
        let _ = rustix::io::write(stderr, &text.as_bytes()[..text.floor_char_boundary(MOST_BYTES)]);
    }
}
