//! Commands that set this machine up.
//!
//! Each kind of engine says what it would take to reach a goal, as a `Plan`. `install` and `uninstall` carry plans out;
//! `doctor` reports one that still has work in it.

mod containerd;
mod daemon;
mod docker;
mod doctor;
mod edit;
mod engine;
mod http;
mod install;
mod machine;
mod manual;
mod podman;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use engine::Goal;
pub use engine::ways_to_run;
use machine::Machine;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register the runtime with this machine's Docker, Podman and containerd
    Install(install::Args),
    /// Undo `install`; boxes, secrets and records stay
    Uninstall(install::Args),
    /// Check the kernel, engines and boxes, run a real box, and say what to fix
    Doctor,
    #[command(hide = true, subcommand)]
    Internal(Internal),
}

#[derive(clap::Subcommand)]
pub enum Internal {
    /// Write man pages and shell completions under a `share` folder
    Manual { share: PathBuf },
    /// Run the doctor's box
    Trial,
    /// Be the workload of the doctor's box
    Probe(doctor::probe::Args),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Install(args) => return install::run(&args, &Machine::discover()?, Goal::Registered),
        Command::Uninstall(args) => return install::run(&args, &Machine::discover()?, Goal::Removed),
        Command::Doctor => return doctor::run(&Machine::discover()?),
        Command::Internal(Internal::Manual { share }) => manual::write(&share)?,
        Command::Internal(Internal::Trial) => doctor::trial::run()?,
        Command::Internal(Internal::Probe(args)) => doctor::probe::run(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a line that stays text. A reader that has gone must not stop a change half-way.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stdout(), "{}", config::printable(line.as_ref()));
}
