//! Collects the exits of the processes that `agent-box` leaves to the shim.
//!
//! The kernel hands orphans to the main thread, and this waits only for that thread's children. So any other thread can
//! run a program or a hook, and wait for it as usual.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use containerd_shim::DeleteResponse;
use containerd_shim::protos::protobuf::MessageField;
use containerd_shim::protos::protobuf::well_known_types::timestamp::Timestamp;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

static FOR_MONITOR: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Exit {
    pub pid: u32,
    /// As a shell would give it.
    pub status: u32,
    at: SystemTime,
}

impl Exit {
    pub fn now(pid: i32, status: i32) -> Self {
        Self { pid: pid as u32, status: status as u32, at: SystemTime::now() }
    }

    pub fn time(&self) -> MessageField<Timestamp> {
        MessageField::some(self.at.into())
    }

    pub fn deleted(&self) -> DeleteResponse {
        DeleteResponse { pid: self.pid, exit_status: self.status, exited_at: self.time(), ..Default::default() }
    }
}

pub struct Reaper(Signals);

impl Reaper {
    pub fn new() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        // The last two are caught so that stopping containerd does not stop its tasks.
        Signals::new([SIGCHLD, SIGINT, SIGTERM]).map(Self)
    }

    /// Must be called on the main thread.
    pub fn run(mut self, report: impl Fn(Exit)) {
        for _ in self.0.forever() {
            let for_monitor = FOR_MONITOR.load(Ordering::SeqCst);
            let whose = WaitOptions::from_bits_retain(if for_monitor { 0 } else { libc::__WNOTHREAD as u32 });
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | whose) {
                let pid = pid.as_raw_nonzero().get();
                let status = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                if for_monitor {
                    let _ = containerd_shim::monitor::monitor_notify_by_pid(pid, status.unwrap_or(255));
                    break;
                }
                report(Exit::now(pid, status.unwrap_or(255)));
            }
        }
    }
}

/// For a function of containerd-shim's that forks, and expects that crate's monitor to be told of the exit. The shim
/// must have no other child meanwhile.
pub fn with_monitor<T>(call: impl FnOnce() -> T) -> T {
    FOR_MONITOR.store(true, Ordering::SeqCst);
    let value = call();
    FOR_MONITOR.store(false, Ordering::SeqCst);
    value
}
