//! `agent-box policy`: checks a file, and tries a request against a policy.

mod show;
mod test;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use config::{BoxConfig, Policy, printable};
use keeper::load;
pub use test::split_url;

const BAD_INPUT: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a policy.yaml or a box.toml: exit 0, or 2 with the line and column of the fault
    Check {
        /// Read as a box.toml if its name ends in .toml, else as a policy
        file: PathBuf,
    },
    /// Say whether a policy allows a request: exit 0 allowed, 1 denied, 2 bad input
    Test(test::Args),
    /// Print the policy that a box's running containers are under, or else the one that they would start with
    Show {
        #[arg(value_name = "BOX")]
        name: config::BoxName,
    },
}

pub fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Check { file } => check(&file),
        Command::Test(args) => test::run(&args),
        Command::Show { name } => show::run(name),
    };
    match outcome {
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

fn check(file: &Path) -> Result<(ExitCode, String)> {
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        load(file, BoxConfig::parse)?;
    } else {
        load(file, Policy::parse)?;
    }
    Ok((ExitCode::SUCCESS, format!("{}: ok", printable(&file.to_string_lossy()))))
}
