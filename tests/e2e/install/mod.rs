//! `install`, `uninstall`, `doctor` and the packages. These change engines' settings, so each test has its own lab.

mod containerd;
mod doctor;
mod engines;
mod files;
mod packages;

use std::time::Duration;

use lab::{Run, command};

/// Runs a script after `prelude.sh`. The first command that fails ends it.
#[track_caller]
pub fn in_own_lab(script: &str) {
    let script = [include_str!("prelude.sh"), script].concat();
    let mut lab = command(env!("CARGO_BIN_EXE_lab"), &["--", "bash", "-c", &script]);
    let output = lab.run_with(b"", Duration::from_secs(600));
    assert!(output.code == 0, "exit {}\n--- stdout\n{}\n--- trace\n{}", output.code, output.stdout, output.stderr);
}
