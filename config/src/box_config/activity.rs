//! `[activity]`: what is recorded of the workload besides its connections.

use serde::Deserialize;

/// Which kinds of activity are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [activity]")]
pub struct Activity {
    /// Each program that is started.
    pub programs: bool,
    /// Their arguments, unredacted.
    pub arguments: bool,
    /// The first process's stdout and stderr.
    pub output: bool,
}

impl Default for Activity {
    fn default() -> Self {
        Self { programs: true, arguments: false, output: false }
    }
}
