//! HTTPS from a container to the origin: direct, through nginx, and through agent-box.

use std::fs;

use anyhow::{Context, Result, ensure};
use lab::mock::API_KEY;
use lab::{Engine, Runtime, TestBox, paths};
use serde_json::Value;

use crate::nginx::{LARGE, ORIGIN, PROXY, SMALL};
use crate::{Args, Row, table};

const CLIENT: &str = "/usr/local/bin/bench-load";

#[derive(Clone, Copy)]
enum Leg {
    Direct,
    Nginx,
    AgentBox,
}

/// Prints the table of the chosen rows, if any is about the proxy.
pub fn report(args: &Args) -> Result<()> {
    let loads = [
        (
            Row::Requests,
            format!("--bytes={SMALL} --connections=32"),
            vec![("requests/s, 32 kept connections", "per_second")],
        ),
        (
            Row::Latency,
            format!("--bytes={SMALL} --connections=1"),
            vec![("median µs, 1 connection", "median_micros"), ("p99 µs, 1 connection", "p99_micros")],
        ),
        (
            Row::Connections,
            format!("--bytes={SMALL} --connections=8 --reconnect"),
            vec![("new TLS connections/s, 8 at once", "per_second")],
        ),
        (Row::Download, format!("--bytes={LARGE} --connections=1"), vec![("download MB/s", "megabytes_per_second")]),
    ];
    let loads: Vec<_> = loads.into_iter().filter(|(row, ..)| args.wants(*row)).collect();
    if loads.is_empty() {
        return Ok(());
    }
    let mut legs = vec![(Leg::Direct, "direct".into()), (Leg::Nginx, crate::nginx::start()?)];
    legs.extend((!args.baselines).then(|| (Leg::AgentBox, "agent-box".into())));
    table::header(&legs.iter().map(|(_, name)| name.clone()).collect::<Vec<_>>());
    for (_, flags, figures) in loads {
        let flags = format!("{flags} --seconds={}", args.seconds);
        let samples = table::alternate(&legs, args.rounds, |(leg, _)| measure(*leg, &flags))?;
        for (label, figure) in figures {
            let values = |leg: &Vec<Value>| leg.iter().map(|sample| sample[figure].as_f64()).collect::<Option<_>>();
            table::row(label, 0, samples.iter().map(values).collect::<Option<_>>().context("a figure is missing")?);
        }
    }
    Ok(())
}

fn measure(leg: Leg, flags: &str) -> Result<Value> {
    let under_runc = |host, key| {
        let (ca, key) = (format!("--volume={}:/ca.pem:ro", paths::CA), format!("--env=API_KEY={key}"));
        load(Runtime::Runc, &[&ca, "--env=SSL_CERT_FILE=/ca.pem", &key], host, flags)
    };
    match leg {
        Leg::Direct => under_runc(ORIGIN, API_KEY),
        Leg::Nginx => under_runc(PROXY, "placeholder"),
        Leg::AgentBox => {
            let test_box = bench_box();
            let figures = load((&test_box).into(), &[], ORIGIN, flags)?;
            let requests = figures["requests"].as_u64().context("the client did not count its requests")?;
            // A line holds all the records of one write.
            let count = |line: &String| line.matches(r#"{"stringValue":"request"}"#).count() as u64;
            let records: u64 = test_box.journal().iter().map(count).sum();
            ensure!(records >= requests, "the journal has {records} records for {requests} requests");
            // The lab keeps journals in memory.
            fs::remove_dir_all(format!("/var/lib/agent-box/boxes/{}/runs", test_box.name()))?;
            Ok(figures)
        }
    }
}

/// A box with a request rule and a credential for the origin.
pub fn bench_box() -> TestBox {
    lab::set_secret("origin", API_KEY);
    let policy = format!(
        "version: 1
network_policies:
  origin:
    endpoints:
      - host: {ORIGIN}
        port: 443
        protocol: rest
        rules:
          - allow: {{ method: GET, path: '/*' }}
    binaries:
      - path: {CLIENT}
"
    );
    let credential =
        format!("[credentials.origin]\nsecret = 'secret://origin'\nenv = 'API_KEY'\ndestinations = ['{ORIGIN}']");
    TestBox::new(&policy).config(&credential)
}

fn load(runtime: Runtime, engine_flags: &[&str], host: &str, flags: &str) -> Result<Value> {
    let mount = format!("--volume={}:{CLIENT}:ro", std::env::current_exe()?.with_file_name("bench-load").display());
    let command: Vec<_> = [CLIENT, host].into_iter().chain(flags.split(' ')).collect();
    Ok(serde_json::from_str(Engine::Docker.run(runtime, &[engine_flags, &[&mount]].concat(), &command).ok())?)
}
