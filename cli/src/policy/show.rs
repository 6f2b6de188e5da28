//! `agent-box policy show`.

use std::collections::BTreeMap;
use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use config::{BoxName, printable};
use keeper::{Definition, Paths};
use shim::{Runtime, Status};

use crate::report::current_policy;

pub fn run(name: BoxName) -> Result<(ExitCode, String)> {
    let paths = Paths::with_records()?;
    // Runs differ only if one of them refused a change.
    let mut in_force = BTreeMap::<String, Vec<String>>::new();
    for container in Runtime::all_containers(&paths)? {
        let run = &container.state.run;
        if run.box_name == name.as_str() && container.status() != Status::Stopped {
            let latest = records::latest(&paths.journal(&run.box_name, &run.run))?.and_then(|entry| entry.policy);
            in_force.entry(latest.unwrap_or(container.state.policy)).or_default().push(container.state.run.run);
        }
    }
    let mut documents = Vec::new();
    for (hash, runs) in &in_force {
        eprintln!("agent-box: policy {hash} is in force in {}", runs.join(", "));
        let path = paths.policy_version(name.as_str(), hash);
        documents.push(fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    if documents.is_empty() {
        let (text, outlook) = match Definition::load(&paths, name.clone()) {
            Ok(definition) => (definition.policy_text, "one would start with this policy".into()),
            Err(error) => match current_policy(&paths, &name)? {
                Some((text, _)) => (text, printable(&format!("none would start with this policy: {error:#}"))),
                None => return Err(error),
            },
        };
        eprintln!("agent-box: box {name} has no running container; {outlook}");
        documents.push(text);
    }
    let documents: Vec<&str> = documents.iter().map(|text| text.strip_suffix('\n').unwrap_or(text)).collect();
    Ok((ExitCode::SUCCESS, documents.join("\n---\n")))
}
