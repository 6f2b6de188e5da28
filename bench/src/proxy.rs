//! HTTPS from a container to the origin: direct, through nginx, and through agent-box.

use std::fs;

use anyhow::{Context, Result, ensure};
use lab::mock::API_KEY;
use lab::{Engine, Runtime, TestBox, paths};
use serde_json::{Value, json};

use crate::nginx::{LARGE, ORIGIN, PROXY, SMALL};
use crate::{Args, Row, table};

const CLIENT: &str = "/usr/local/bin/bench-load";
const TRUST_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];

#[derive(Clone, Copy)]
pub enum Leg {
    Direct,
    Nginx,
    AgentBox,
}

/// Labels, each with the client's name for that figure.
pub type Figures<'a> = &'a [(&'a str, &'a str)];

/// A program that is given a host and flags in a container, and prints its figures as JSON.
pub struct Client<'a> {
    pub program: &'a [&'a str],
    pub mounts: &'a [String],
    pub new_box: fn() -> TestBox,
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
        (
            Row::Http2,
            format!("--bytes={SMALL} --connections=1 --streams=100"),
            vec![("HTTP/2 requests/s, 100 streams", "per_second")],
        ),
    ];
    let loads: Vec<_> = loads.into_iter().filter(|(row, ..)| args.wants(*row)).collect();
    let exports = args.wants(Row::Export) && !args.baselines;
    let injects = args.wants(Row::Credentials) && !args.baselines;
    if loads.is_empty() && !exports && !injects {
        return Ok(());
    }
    let count = if args.baselines { 2 } else { 3 };
    let legs = &[Leg::Direct, Leg::Nginx, Leg::AgentBox][..count];
    let nginx = crate::nginx::start()?;
    if !loads.is_empty() {
        table::header(&["direct".into(), nginx, "agent-box".into()][..count]);
    }
    let mount = format!("--volume={}:{CLIENT}:ro", std::env::current_exe()?.with_file_name("bench-load").display());
    let client = Client { program: &[CLIENT], mounts: &[mount], new_box: bench_box };
    for (_, flags, figures) in loads {
        client.compare(args, legs, &format!("{flags} --seconds={}", args.seconds), &figures)?;
    }
    if injects {
        crate::credentials::report(args, &client)?;
    }
    if exports { crate::export::report(args, &client) } else { Ok(()) }
}

impl Client<'_> {
    /// Prints a row for each figure.
    pub fn compare(&self, args: &Args, legs: &[Leg], flags: &str, figures: Figures) -> Result<()> {
        let samples = table::alternate(legs, args.rounds, |leg| self.measure(*leg, flags))?;
        for (label, figure) in figures {
            let values = |leg: &Vec<Value>| leg.iter().map(|sample| sample[figure].as_f64()).collect::<Option<_>>();
            table::row(label, 0, samples.iter().map(values).collect::<Option<_>>().context("a figure is missing")?);
        }
        Ok(())
    }

    fn measure(&self, leg: Leg, flags: &str) -> Result<Value> {
        let under_runc = |host, key| {
            let mut engine_flags = vec![format!("--volume={}:/ca.pem:ro", paths::CA), format!("--env=API_KEY={key}")];
            engine_flags.extend(TRUST_VARIABLES.map(|name| format!("--env={name}=/ca.pem")));
            self.run(Runtime::Runc, &engine_flags, host, flags)
        };
        match leg {
            Leg::Direct => under_runc(ORIGIN, API_KEY),
            Leg::Nginx => under_runc(PROXY, "placeholder"),
            Leg::AgentBox => {
                let test_box = (self.new_box)();
                let figures = self.run((&test_box).into(), &[], ORIGIN, flags)?;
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

    pub fn run(&self, runtime: Runtime, engine_flags: &[String], host: &str, flags: &str) -> Result<Value> {
        let engine_flags: Vec<_> = engine_flags.iter().chain(self.mounts).map(String::as_str).collect();
        let command: Vec<_> = self.program.iter().copied().chain([host]).chain(flags.split(' ')).collect();
        Ok(serde_json::from_str(Engine::Docker.run(runtime, &engine_flags, &command).ok())?)
    }
}

/// A box with a request rule and a credential for the origin.
pub fn bench_box() -> TestBox {
    origin_box(&[(443, &[("GET", "/*")])], &[CLIENT])
}

/// A box that lets `programs` send these methods and paths, with the key, to each port of the origin.
pub fn origin_box(ports: &[(u16, &[(&str, &str)])], programs: &[&str]) -> TestBox {
    lab::set_secret("origin", API_KEY);
    let (mut endpoints, mut destinations) = (Vec::new(), Vec::new());
    for (port, routes) in ports {
        let allow = |(method, path): &(&str, &str)| json!({"allow": {"method": method, "path": path}});
        let rules: Vec<_> = routes.iter().map(allow).collect();
        endpoints.push(json!({"host": ORIGIN, "port": port, "protocol": "rest", "rules": rules}));
        destinations.push(format!("{ORIGIN}:{port}"));
    }
    let binaries: Vec<_> = programs.iter().map(|path| json!({"path": path})).collect();
    let policy = json!({"version": 1, "network_policies": {"origin": {"endpoints": endpoints, "binaries": binaries}}});
    let credential = "[credentials.origin]\nsecret = 'secret://origin'\nenv = 'API_KEY'";
    TestBox::new(&policy.to_string()).config(&format!("{credential}\ndestinations = {destinations:?}"))
}
