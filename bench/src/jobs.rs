//! What agents do all day, direct and through agent-box: read streamed events, clone, and install packages.

use std::fs::{self, File};

use anyhow::Result;
use lab::mock::API_KEY;
use lab::paths::{CACHE, CERTIFICATE, CERTIFICATE_KEY};
use lab::{Run, TestBox, command, net};
use serde_json::json;

use crate::nginx::{self, ORIGIN, ROOT};
use crate::proxy::{self, Client, Figures, Leg};
use crate::{Args, Row, table};

const JOBS: [(Row, &str, Figures); 3] = [
    (Row::Events, "events", &[("median µs to an event", "median_micros"), ("p99 µs to an event", "p99_micros")]),
    (Row::Clone, "clone", &[("ms for git clone, 4,000 files", "millis")]),
    (Row::Install, "install", &[("ms for npm install, 300 packages", "millis")]),
];

pub fn report(args: &Args, row: Row) -> Result<()> {
    let (_, job, figures) = JOBS.into_iter().find(|job| job.0 == row).expect("the row is a job");
    nginx::start()?;
    if File::create_new(format!("{ROOT}/client.py")).is_ok() {
        fs::write(format!("{ROOT}/client.py"), include_str!("../scripts/client.py"))?;
        let server = ["-c", include_str!("../scripts/server.py"), &net::ORIGIN.to_string()];
        command("python3", &server).args([CERTIFICATE, CERTIFICATE_KEY, API_KEY]).current_dir(ROOT).run().ok();
    }
    let mounts = vec![format!("--volume={ROOT}:/bench:ro"), format!("--volume={CACHE}/node:/node:ro")];
    let client =
        Client { program: &["python3", "/bench/client.py"], mounts, new_box: &|| new_box(row), action: "request" };
    table::header(&["direct".into(), "agent-box".into()]);
    client.compare(args, &[Leg::Direct, Leg::AgentBox], &format!("{job} {}", args.seconds), figures).map(drop)
}

fn new_box(row: Row) -> TestBox {
    let programs = ["/usr/**", "/node/bin/node"];
    if row == Row::Clone {
        let rules = [json!({"allow": {"operation": "fetch", "repository": "repo"}})];
        return proxy::keyed_box(
            vec![json!({"host": ORIGIN, "port": 8443, "protocol": "git", "rules": rules})],
            &programs,
        );
    }
    proxy::origin_box(&[(443, &[("GET", "/npm/*")]), (8443, &[("GET", "/events")])], &programs)
}
