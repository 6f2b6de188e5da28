//! Notices that the kernel has killed a process of the workload's for want of memory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::io::retry_on_intr;

use crate::{OomCounter, cgroup};

/// cgroup v1 gives notice before the kill is counted, so the count is read again after each of these milliseconds.
const RECOUNTS: [u64; 4] = [0, 10, 100, 1000];

/// Calls `check` whenever the count may have risen. Does nothing without a memory controller.
pub fn watch(counter: &OomCounter, check: impl Fn() + Send + 'static) -> io::Result<()> {
    let file = match File::open(&counter.0) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        result => result?,
    };
    let thread = thread::Builder::new().name("oom".into());
    if cgroup::is_unified() {
        // A read arms the next notice, and fails once the cgroup is gone.
        thread.spawn(move || -> io::Result<()> {
            while file.read_at(&mut [0; 256], 0)? > 0 {
                check();
                retry_on_intr(|| poll(&mut [PollFd::new(&file, PollFlags::PRI)], None))?;
            }
            Ok(())
        })?;
        return Ok(());
    }
    let mut notices = File::from(eventfd(0, EventfdFlags::CLOEXEC)?);
    let request = format!("{} {}", notices.as_raw_fd(), file.as_raw_fd());
    fs::write(counter.0.with_file_name("cgroup.event_control"), request)?;
    thread.spawn(move || {
        while notices.read_exact(&mut [0; 8]).is_ok() {
            for delay in RECOUNTS {
                thread::sleep(Duration::from_millis(delay));
                check();
            }
        }
    })?;
    Ok(())
}
