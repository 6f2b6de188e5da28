//! `agent-box policy diff`: what a change adds and removes.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use config::{BoxConfig, Policy};
use keeper::load;
use prover::{Change, Diff};
use serde_json::{Value, json};

use super::prove::{UNDECIDED, to_json};

#[derive(clap::Args)]
pub struct Args {
    /// The policy before the change
    old: PathBuf,
    /// The policy after it
    new: PathBuf,
    /// The box.toml whose credentials count in the findings [default: the one beside NEW, or else beside OLD]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { old, new, config, json }: &Args) -> Result<(ExitCode, String)> {
    let policies = [load(old, Policy::parse)?.1, load(new, Policy::parse)?.1];
    let beside = || {
        [new, old].map(|file| file.with_file_name("box.toml")).into_iter().find(|file| file.symlink_metadata().is_ok())
    };
    let config =
        config.clone().or_else(beside).map(|file| load(&file, BoxConfig::parse)).transpose()?.map(|(_, it)| it);
    let diff = prover::diff(&policies[0], &policies[1], config.as_ref());
    let Diff { added, removed, findings, undecided } = &diff;
    let code = if undecided.is_some() { UNDECIDED } else { u8::from(added.len() + removed.len() + findings.len() > 0) };
    if !json {
        let unchecked = config.is_none() && !added.is_empty();
        let note = if unchecked { "\ncredentials are unchecked: give the box's box.toml with --config" } else { "" };
        return Ok((code.into(), format!("{diff}{note}")));
    }
    let changes = |changes: &[Change], permitting: &Path, refusing: &Path| -> Value {
        let one = |it: &Change| json!({ "rule": it.rule, "text": it.text, "witness": to_json(&it.witness, permitting, refusing) });
        changes.iter().map(one).collect()
    };
    let value = json!({
        "added": changes(added, new, old),
        "removed": changes(removed, old, new),
        "findings": findings.iter().map(|it| json!({ "kind": it.kind.as_str(), "text": it.text })).collect::<Value>(),
        "credentials_checked": config.is_some(),
        "undecided": undecided,
    });
    Ok((code.into(), value.to_string()))
}
