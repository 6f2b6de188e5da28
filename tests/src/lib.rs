//! Drives real engines, boxes and mock hosts from inside the lab. `docs/lab.md` describes the lab.
//!
//! This is test support: whatever fails here panics, with what is needed to see why.

mod bundle;
mod daemon;
mod engine;
mod image;
pub mod mock;
pub mod net;
pub mod paths;
mod process;
mod test_box;
mod user;

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

pub use bundle::Bundle;
pub use engine::{Engine, Runtime};
pub use image::{Container, Image};
pub use process::{Output, Run, agent_box, command, install_script, wait_for, wait_until};
pub use test_box::{TestBox, set_secret};
pub use user::User;

/// Panics outside a lab, where engines, `/etc/agent-box` and the network would be the machine's own.
pub fn require_lab() {
    assert!(Path::new(paths::CA).exists(), "this runs only inside the lab: use `make test`, or `make e2e T=filter`");
}

/// Whether engines see a cgroup v2 host.
pub fn is_cgroup_v2() -> bool {
    Path::new("/sys/fs/cgroup/cgroup.controllers").exists()
}

/// A name that nothing else in this lab has. No such name is a prefix of another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}-{:05}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}
