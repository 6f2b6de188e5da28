//! What the workload does besides connecting, on its way to the keeper.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Activity {
    /// From the netfence.
    Program(ProgramStart),
    /// From the tap.
    Output(Stdio, #[serde(with = "serde_bytes")] Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stdio {
    Out,
    Err,
}

/// An `execve()`, with nothing redacted yet. Pids are as the host sees them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ProgramStart {
    /// Since the Unix epoch.
    pub time: Duration,
    pub pid: u32,
    pub parent: u32,
    /// The real path in the container.
    pub program: Vec<u8>,
    /// The path that the caller gave.
    pub asked: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    /// Whether an argument is missing or shortened.
    pub is_cut: bool,
}

impl ProgramStart {
    pub const MAX_ARGUMENTS: usize = 64;
    /// They are one attribute of a record.
    pub const MAX_ARGUMENT_BYTES: usize = 3584;
}
