//! containerd's shim: one process for each task.
//!
//! `boot` starts it, `service` answers containerd, and `machine` says what may happen next and which event follows.
//! libcontainer must not run beside threads, so `binary` has the `agent-box` program make every process.

pub(crate) mod binary;
mod boot;
mod error;
mod events;
mod logger;
mod machine;
mod metrics;
mod oom;
mod options;
mod reaper;
mod relay;
mod rootfs;
mod service;
mod stdio;

pub use boot::main;
