//! `agent-box policy`: checks a file, and tries a request against a policy.

mod check;
mod diff;
mod prove;
mod replay;
mod show;
mod suggest;
mod test;

pub use test::split_url;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use config::printable;

const BAD_INPUT: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a policy.yaml, a box.toml or a box: exit 0, perhaps with warnings, or 2 with the line and column of the fault
    Check {
        /// A policy, a box.toml if its name ends in .toml, or a box's folder or name
        file: PathBuf,
    },
    /// Say whether a policy allows a request: exit 0 allowed, 1 denied, 2 bad input
    Test(test::Args),
    /// Print a diff to the least policy that covers a box's records
    Suggest(suggest::Args),
    /// List the recorded decisions that a policy would change: exit 0 none, 1 some, 2 bad input, 3 cannot tell
    Replay(replay::Args),
    /// Say whether a boundary permits all that a policy does: exit 0 within, 1 exceeds, 2 bad input, 3 undecided
    Prove(prove::Args),
    /// Say what a change adds and removes: exit 0 nothing, 1 something, 2 bad input, 3 undecided
    Diff(diff::Args),
    /// Print the policy that a box's running containers are under, or else the one that they would start with
    Show {
        #[arg(value_name = "BOX")]
        name: config::BoxName,
    },
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Check { file } => check::run(&file),
        Command::Test(args) => test::run(&args),
        Command::Suggest(args) => suggest::run(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Prove(args) => prove::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Show { name } => show::run(name),
    };
    match outcome {
        Ok((code, report)) if report.is_empty() => code,
        Ok((code, report)) => {
            // The exit code carries the verdict even when nobody reads the report.
            let _ = writeln!(io::stdout(), "{report}");
            code
        }
        Err(error) => {
            eprintln!("agent-box: {}", printable(&format!("{error:#}")));
            ExitCode::from(BAD_INPUT)
        }
    }
}
