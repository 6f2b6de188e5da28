//! Commands that write boxes and secrets.

mod allow;
pub mod allow_denial;
pub mod allow_file;
mod init;
mod place;
mod prompt;
mod registries;
mod secret;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new box from presets
    #[command(after_help = init::presets_help())]
    Init(init::Args),
    /// Add the narrowest rule for a denial, or for a request, to a box's policy
    Allow(allow::Args),
    /// Store, list or remove the secrets that boxes name as secret://NAME
    Secret(secret::Args),
}

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Init(args) => init::run(&args)?,
        Command::Allow(args) => allow::run(&args)?,
        Command::Secret(args) => secret::run(&args)?,
    }
    Ok(ExitCode::SUCCESS)
}
