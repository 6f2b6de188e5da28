//! What agents do all day, direct and through agent-box: read streamed events, clone, and install packages.

use std::fs;

use anyhow::Result;
use lab::mock::API_KEY;
use lab::paths::{CACHE, CERTIFICATE, CERTIFICATE_KEY};
use lab::{Run, TestBox, command, net};

use crate::nginx::{self, ROOT};
use crate::proxy::{self, Client, Figures, Leg};
use crate::{Args, Row, table};

const JOBS: [(Row, &str, Figures); 3] = [
    (Row::Events, "events", &[("median µs to an event", "median_micros"), ("p99 µs to an event", "p99_micros")]),
    (Row::Clone, "clone", &[("ms for git clone, 4,000 files", "millis")]),
    (Row::Install, "install", &[("ms for npm install, 300 packages", "millis")]),
];

pub fn report(args: &Args) -> Result<()> {
    let jobs: Vec<_> = JOBS.into_iter().filter(|(row, ..)| args.wants(*row)).collect();
    if jobs.is_empty() {
        return Ok(());
    }
    nginx::start()?;
    fs::write(format!("{ROOT}/client.py"), include_str!("../scripts/client.py"))?;
    let server = ["-c", include_str!("../scripts/server.py"), &net::ORIGIN.to_string()];
    command("python3", &server).args([CERTIFICATE, CERTIFICATE_KEY, API_KEY]).current_dir(ROOT).run().ok();

    let mounts = [format!("--volume={ROOT}:/bench:ro"), format!("--volume={CACHE}/node:/node:ro")];
    let client = Client { program: &["python3", "/bench/client.py"], mounts: &mounts, new_box };
    let legs = &[Leg::Direct, Leg::AgentBox][..if args.baselines { 1 } else { 2 }];
    table::header(&["direct".into(), "agent-box".into()][..legs.len()]);
    for (_, job, figures) in jobs {
        client.compare(args, legs, &format!("{job} {}", args.seconds), figures)?;
    }
    Ok(())
}

fn new_box() -> TestBox {
    let routes = [("GET", "/events"), ("GET", "/repo.git/info/refs"), ("POST", "/repo.git/git-upload-pack")];
    proxy::origin_box(&[(443, &[("GET", "/npm/*")]), (8443, &routes)], &["/usr/**", "/node/bin/node"])
}
