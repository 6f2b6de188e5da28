//! `agent-box status`.

use std::io::{self, Write};

use anyhow::Result;
use keeper::Paths;
use serde_json::json;
use shim::{Container, Pids, Runtime};

use crate::table;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
}

struct Row {
    container: Container,
    pids: Pids,
    /// The hash of the policy in force.
    policy: String,
    /// When the journal was last written.
    last_record: Option<String>,
}

pub fn run(args: &Args, paths: &Paths) -> Result<()> {
    let mut rows = Vec::new();
    for container in Runtime::all_containers(paths)? {
        let Some(pids) = container.state.pids else { continue };
        let run = &container.state.run;
        let latest = records::latest(&paths.journal(&run.box_name, &run.run))?;
        let policy =
            latest.as_ref().and_then(|entry| entry.policy.as_ref()).unwrap_or(&container.state.policy).to_owned();
        rows.push(Row { container, pids, policy, last_record: latest.map(|entry| entry.timestamp().to_string()) });
    }
    if args.json {
        return Ok(writeln!(io::stdout(), "{:#}", rows.iter().map(describe).collect::<serde_json::Value>())?);
    }
    let short = |id: &str| id.chars().take(12).collect();
    let cells = |Row { container, policy, last_record, .. }: Row| {
        let (status, run) = (status(&container), container.state.run);
        [
            run.box_name,
            run.run,
            run.pod.as_ref().map_or(short(&run.container), pod),
            status,
            short(&policy),
            last_record.unwrap_or_default(),
        ]
    };
    Ok(table::print(["BOX", "RUN", "CONTAINER", "STATUS", "POLICY", "LAST RECORD"], rows.into_iter().map(cells))?)
}

fn pod(pod: &records::Pod) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn status(container: &Container) -> String {
    if container.is_frozen() { "frozen".into() } else { container.status().to_string() }
}

fn describe(Row { container, pids, policy, last_record }: &Row) -> serde_json::Value {
    let run = &container.state.run;
    json!({
        "box": run.box_name,
        "run": run.run,
        "container": run.container,
        "pod": run.pod.as_ref().map(pod),
        "status": status(container),
        "policy": policy,
        "last_record": last_record,
        "pids": {
            "workload": pids.workload.pid,
            "netfence": pids.netfence,
            "supervisor": pids.supervisor,
            "keeper": pids.keeper.pid,
        },
    })
}
