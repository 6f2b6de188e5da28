//! `agent-box policy prove`: whether a boundary permits all that a candidate does.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use config::Policy;
use keeper::load;
use prover::{Proof, Witness};
use serde_json::{Value, json};

pub const UNDECIDED: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The policy to prove
    candidate: PathBuf,
    /// The most that it may permit, written as a policy
    #[arg(long, value_name = "FILE")]
    boundary: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { candidate, boundary, json }: &Args) -> Result<(ExitCode, String)> {
    let proof = prover::prove(&load(candidate, Policy::parse)?.1, &load(boundary, Policy::parse)?.1);
    let (code, text, value) = match proof {
        Proof::Within => {
            (0, "within: the boundary permits all that the candidate does".into(), json!({ "result": "within" }))
        }
        Proof::Undecided(why) => {
            (UNDECIDED, format!("undecided: {why}"), json!({ "result": "undecided", "reason": why }))
        }
        Proof::Exceeds(witness) => {
            let mut text = format!("exceeds: {}\nboundary: {}\n", witness.permitted(), witness.refusal());
            text.extend(witness.hint().map(|hint| format!("fix: {hint}\n")));
            text += "to confirm:";
            for test in witness.tests() {
                let (file, verdict) = if test.is_of_candidate { (candidate, "allowed") } else { (boundary, "denied") };
                text += &format!("\n  {}  # {verdict}", test.command(&file.to_string_lossy()));
            }
            (1, text, json!({ "result": "exceeds", "witness": to_json(&witness, candidate, boundary) }))
        }
    };
    Ok((code.into(), if *json { value.to_string() } else { text }))
}

/// `permitting` is the file that permits it, and `refusing` the one that does not.
pub fn to_json(witness: &Witness, permitting: &Path, refusing: &Path) -> Value {
    let tests = witness.tests().into_iter().map(|test| {
        let file = if test.is_of_candidate { permitting } else { refusing }.to_string_lossy();
        json!({ "file": file, "arguments": test.arguments, "command": test.command(&file), "allowed": test.is_of_candidate })
    });
    let mut value = match witness {
        Witness::Network { rule, attempt, .. } => json!({
            "kind": "network",
            "rule": rule,
            "programs": attempt.programs,
            "method": attempt.sent.as_ref().map_or("CONNECT", |sent| sent.verb()),
            "url": attempt.url(),
        }),
        Witness::Budget { rule, .. } => json!({ "kind": "budget", "rule": rule }),
        Witness::Sandbox(_) => json!({ "kind": "sandbox" }),
    };
    (value["permitted"], value["refusal"], value["tests"]) =
        (witness.permitted().into(), witness.refusal().into(), tests.collect());
    value
}
