//! `agent-box verify`: checks a box's records against their chains and signatures.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use config::amend::inert;
use keeper::Paths;
use records::{Key, PublicKey, RunCheck, State};

#[derive(clap::Args)]
pub struct Args {
    /// The box whose records to check
    #[arg(value_name = "BOX")]
    box_name: String,
    /// Check against this public key, in hexadecimal, instead of this host's
    #[arg(long, value_name = "HEX", value_parser = public_key)]
    key: Option<PublicKey>,
}

fn public_key(text: &str) -> Result<PublicKey> {
    hex::FromHex::from_hex(text.trim()).map(PublicKey).context("a key is 64 hexadecimal digits")
}

pub fn run(args: &Args, paths: &Paths) -> Result<ExitCode> {
    let box_dir = crate::logs::box_dir(&paths.journals(), &args.box_name, true)?;
    let key = args.key.map_or_else(|| Key::read(&paths.data).map(|key| key.public()), Ok)?;
    let check = records::verify(&box_dir, key)?;

    let mut lines: Vec<String> = check.runs.iter().flat_map(describe).collect();
    lines.extend((check.retired > 0).then(|| format!("runs removed by retention: {}", check.retired)));
    lines.extend(check.faults.iter().map(|fault| format!("ALTERED: {fault}")));
    let is_intact = check.faults.is_empty() && check.runs.iter().all(|run| run.faults.is_empty());
    let verdict = if is_intact { "are intact" } else { "were ALTERED" };
    lines.push(format!("the records of box {} {verdict}; key {}", args.box_name, hex::encode(key.0)));
    // The status counts even if no one reads the rest.
    let _ = lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", inert(line)));
    Ok(if is_intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(RunCheck { run, state, records, unsigned, retired, faults }: &RunCheck) -> Vec<String> {
    if !faults.is_empty() {
        return faults.iter().map(|fault| format!("{run}  ALTERED: {fault}")).collect();
    }
    let state = match state {
        Some(State::Open) => "running",
        Some(State::Ended) => "ended",
        Some(State::Crashed) | None => "crashed",
    };
    let notes = [(unsigned, "after the last checkpoint"), (retired, "removed by retention")];
    let notes = notes.into_iter().filter(|(count, _)| **count > 0).map(|(count, note)| format!(", {note}: {count}"));
    vec![format!("{run}  {state}; records: {records}{}", String::from_iter(notes))]
}
