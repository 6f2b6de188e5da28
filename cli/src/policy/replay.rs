//! `agent-box policy replay`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Result;
use config::amend::inert;
use config::{BoxName, Policy};
use keeper::{Paths, load};

use crate::report::{history, parse_since};

const CHANGED: u8 = 1;
const CANNOT_TELL: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The box whose decisions to make again
    #[arg(value_name = "BOX")]
    name: BoxName,
    /// The policy to make them with
    file: PathBuf,
    /// Only decisions since then: a duration such as 7d, or a time such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "WHEN", default_value = "all", value_parser = parse_since)]
    since: SystemTime,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { name, file, since, json }: &Args) -> Result<(ExitCode, String)> {
    let (_, policy) = load(file, Policy::parse)?;
    let replay = report::replay(&history(&Paths::with_records()?, name)?, *since, policy)?;
    let code = match (replay.changed, replay.unknown) {
        (0, 0) => 0,
        (0, _) => CANNOT_TELL,
        _ => CHANGED,
    };
    Ok((code.into(), if *json { inert(&serde_json::to_string(&replay)?) } else { replay.to_string() }))
}
