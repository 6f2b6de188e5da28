//! The life of a boxed container, written once for runc's command line and for containerd.
//!
//! `spec` checks the engine's spec and rewrites it; `parts` starts the keeper, netfence and supervisor; `launch` has
//! libcontainer make a process and takes it through the lockdown; `lifecycle` puts those in order. `task` serves
//! that lifecycle to containerd.
#![forbid(unsafe_code)]

mod cgroup;
pub mod foreground;
mod freezer;
mod guard;
mod launch;
mod lifecycle;
mod observed;
mod parts;
mod pod;
mod process;
mod spec;
mod state;
mod tap;
pub mod task;

pub use cgroup::OomCounter;
pub use launch::{Launched, ProcessOptions};
pub use lifecycle::{CreateOptions, Runtime};
pub use netfence::sys::signal;
pub use process::Process;
pub use spec::BOX_ANNOTATION;
#[doc(hidden)]
pub use spec::Mounts;
pub use state::{Container, Pids, State, Status};
pub use wire::is_readable as has_ended;
