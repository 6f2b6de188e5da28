//! `agent-box`: runc's command line for engines, and the operator's commands.
#![forbid(unsafe_code)]

mod author;
mod host;
mod logs;
mod policy;
mod proposals;
mod report;
mod runc;
mod ship;
mod status;
mod table;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use keeper::Paths;

/// A container runtime for AI agents: no network but through a policy, no real keys inside, and a record of it all
#[derive(Parser)]
#[command(name = "agent-box", version = concat!("version ", env!("CARGO_PKG_VERSION")))]
struct Cli {
    #[command(flatten)]
    options: runc::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Host(host::Command),
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Proposals(proposals::Command),
    /// List the runs that have not been deleted
    Status(status::Args),
    /// Show what a box's runs were allowed and denied
    Logs(logs::Args),
    /// List what needs attention in the records: exit 0 nothing, 1 findings, 2 trouble
    Report(report::Args),
    /// Check that a box's records were not edited, removed or reordered
    Verify(verify::Args),
    /// Send what ended runs have left to their boxes' telemetry targets
    Ship(ship::Args),
    /// Check a policy, or try a request against it
    #[command(subcommand)]
    Policy(policy::Command),
    #[command(flatten)]
    Runc(Box<runc::Command>),
}

fn main() -> ExitCode {
    let Cli { options, command } = Cli::parse();
    run(command, &options).unwrap_or_else(|error| {
        options.report(&error);
        ExitCode::FAILURE
    })
}

fn run(command: Command, options: &runc::Options) -> Result<ExitCode> {
    match command {
        Command::Host(command) => return host::run(command),
        Command::Author(command) => return author::run(command),
        Command::Proposals(command) => proposals::run(command, &Paths::with_records()?)?,
        Command::Status(args) => status::run(&args, &Paths::with_records()?)?,
        Command::Logs(args) => logs::run(args, &Paths::with_records()?.journals())?,
        Command::Report(args) => return Ok(report::run(&args)),
        Command::Verify(args) => return verify::run(&args, &Paths::with_records()?),
        Command::Ship(args) => ship::run(args, &Paths::with_records()?)?,
        Command::Policy(command) => return Ok(policy::run(command)),
        Command::Runc(command) => return runc::run(*command, options),
    }
    Ok(ExitCode::SUCCESS)
}
