//! What is recorded, how it is kept, and what can be learnt from it.

mod keeping;
mod shape;

use std::path::PathBuf;

use lab::{Run, TestBox, agent_box};
use serde_json::Value;

const PYTHON: &str = "/var/cache/agent-box-lab/records/bin/python3";

/// Every OCSF event of a box.
pub fn events(test_box: &TestBox) -> Vec<Value> {
    let lines = agent_box(&["logs", test_box.name(), "--json", "--all"]);
    lines.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks every event of a box against OCSF's JSON Schema. Returns their classes, as in `4001 6002`.
#[track_caller]
pub fn assert_valid_ocsf(test_box: &TestBox) -> String {
    let lines = String::from_iter(events(test_box).iter().map(|event| format!("{event}\n")));
    lab::command(PYTHON, &["-c", include_str!("ocsf.py")]).run_with_stdin(&lines).ok().to_owned()
}

/// The folders of a box's runs, oldest first.
fn runs(test_box: &TestBox) -> Vec<PathBuf> {
    let folder = format!("/var/lib/agent-box/boxes/{}/runs", test_box.name());
    let mut runs = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|run| run.unwrap().path()));
    runs.sort();
    runs
}
