//! HTTPS from a container to the origin: direct, through nginx and other rivals, and through agent-box.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lab::mock::API_KEY;
use lab::{Engine, Runtime, TestBox, paths};
use memchr::memmem;
use records::Stream;
use serde_json::{Value, json};

use crate::goals::Scores;
use crate::nginx::{self, LARGE, ORIGIN, PROXY, SMALL};
use crate::{Args, Row, rivals, sink, table};

pub const CLIENT: &str = "/usr/local/bin/bench-load";
const TRUST_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"];
/// The lab's disk is memory, which counts against the 1 GiB that a box's parts may use.
const RECORDS: &str = "[records]\nmax_size = '512MiB'\nmin_age = '1s'";

#[derive(Clone, Copy, PartialEq)]
pub enum Leg {
    Direct,
    Mitmproxy,
    OpenShell,
    Nginx,
    AgentBox,
}

/// Labels, each with the client's name for that figure.
pub type Figures<'a> = &'a [(&'a str, &'a str)];

/// A program that is given a host and flags in a container, and prints its figures as JSON.
pub struct Client<'a> {
    pub program: &'a [&'a str],
    pub mounts: Vec<String>,
    pub new_box: &'a dyn Fn() -> TestBox,
    /// What the journal must have a record of, for each request.
    pub action: &'a str,
}

pub fn report(args: &Args, row: Row) -> Result<Scores> {
    let (bytes, flags, figures): (_, _, Figures) = match row {
        Row::Requests => (SMALL, "--connections=32", &[("requests/s, 32 kept connections", "per_second")]),
        Row::Http2 => (SMALL, "--streams=100", &[("HTTP/2 requests/s, 100 streams", "per_second")]),
        Row::Connections => {
            (SMALL, "--connections=8 --reconnect", &[("new TLS connections/s, 8 at once", "per_second")])
        }
        Row::Download => (LARGE, "--connections=1", &[("download, MB/s", "megabytes_per_second")]),
        Row::Upload => (LARGE, "--upload", &[("upload, MB/s", "megabytes_per_second")]),
        Row::LoneLatency => (
            SMALL,
            "--pause",
            &[("median µs, after a pause", "median_micros"), ("p99 µs, after a pause", "p99_micros")],
        ),
        _ => (
            SMALL,
            "--connections=1",
            &[("median µs, 1 connection", "median_micros"), ("p99 µs, 1 connection", "p99_micros")],
        ),
    };
    let mut legs = vec![(Leg::Direct, "direct".into()), (Leg::Mitmproxy, rivals::start_mitmproxy()?)];
    legs.extend(args.openshell.iter().map(|_| (Leg::OpenShell, "OpenShell".into())));
    legs.extend([(Leg::Nginx, nginx::start()?), (Leg::AgentBox, "agent-box".into())]);
    let (legs, names): (Vec<_>, Vec<_>) = legs.into_iter().unzip();
    table::header(&names);
    let flags = format!("--bytes={bytes} {flags} --seconds={}", args.seconds);
    let score = |medians: Vec<f64>| {
        let direct = if matches!(row, Row::Latency | Row::LoneLatency) { medians[0] } else { 0.0 };
        let [ours, nginx] = [1, 2].map(|from_end| medians[legs.len() - from_end] - direct);
        // Noise can make nginx seem to add nothing.
        if nginx > 0.0 { ours / nginx } else { f64::NAN }
    };
    Ok(Client::load(&load_box)?.compare(args, &legs, &flags, figures)?.into_iter().map(score).collect())
}

pub fn report_tunnel(args: &Args) -> Result<Scores> {
    let new_box = || {
        let rule = json!({"endpoints": [{"host": ORIGIN, "port": 443, "tls": "skip"}], "binaries": [{"path": CLIENT}]});
        TestBox::new(&json!({"version": 1, "network_policies": {"origin": rule}}).to_string())
    };
    let mut client = Client { action: "connect", ..Client::load(&new_box)? };
    // Nothing is put into a tunnel, so the workload holds the key.
    client.mounts.push(format!("--env=API_KEY={API_KEY}"));
    table::header(&["direct".into(), "agent-box".into()]);
    let (legs, figures) = ([Leg::Direct, Leg::AgentBox], [("download, tunnelled, MB/s", "megabytes_per_second")]);
    let medians = client.compare(args, &legs, &format!("--bytes={LARGE} --seconds={}", args.seconds), &figures)?;
    Ok(vec![medians[0][1] / medians[0][0]])
}

impl<'a> Client<'a> {
    /// `bench-load`, with its servers running.
    pub fn load(new_box: &'a dyn Fn() -> TestBox) -> Result<Self> {
        nginx::start()?;
        sink::start()?;
        fs::copy(std::env::current_exe()?.with_file_name("bench-load"), CLIENT)?;
        Ok(Self {
            program: &[CLIENT],
            mounts: vec![format!("--volume={CLIENT}:{CLIENT}:ro")],
            new_box,
            action: "request",
        })
    }

    /// Prints a row for each figure, and gives its medians.
    pub fn compare(&self, args: &Args, legs: &[Leg], flags: &str, figures: Figures) -> Result<Vec<Vec<f64>>> {
        let turns = Cell::new(0);
        let samples = table::alternate(legs, args.rounds, |leg| {
            let round = turns.replace(turns.get() + 1) / legs.len();
            match leg {
                // No goal rests on these, so they sit out every other round, and may fail.
                Leg::Mitmproxy | Leg::OpenShell if round % 2 == 1 => Ok(None),
                Leg::Mitmproxy | Leg::OpenShell => {
                    Ok(self.measure(args, *leg, flags).inspect_err(|error| eprintln!("{error:#}")).ok())
                }
                _ => self.measure(args, *leg, flags).map(Some),
            }
        })?;
        let row = |(label, figure): &(&str, &str)| {
            let values = |leg: &Vec<Option<Value>>| leg.iter().flatten().map(|it| it[figure].as_f64()).collect();
            Ok(table::row(label, 0, samples.iter().map(values).collect::<Option<_>>().context("a figure is missing")?))
        };
        figures.iter().map(row).collect()
    }

    fn measure(&self, args: &Args, leg: Leg, flags: &str) -> Result<Value> {
        let under_runc = |host, key| {
            let mut engine_flags = vec![format!("--volume={}:/ca.pem:ro", paths::CA), format!("--env=API_KEY={key}")];
            engine_flags.extend(TRUST_VARIABLES.map(|name| format!("--env={name}=/ca.pem")));
            self.run(Runtime::Runc, &engine_flags, host, flags)
        };
        match leg {
            Leg::Direct => under_runc(ORIGIN, API_KEY),
            Leg::Nginx => under_runc(PROXY, "placeholder"),
            Leg::Mitmproxy => under_runc(&format!("{PROXY}:{}", rivals::MITMPROXY_PORT), "placeholder"),
            Leg::OpenShell => rivals::under_openshell(args, flags),
            Leg::AgentBox => {
                let test_box = (self.new_box)();
                let figures = self.run((&test_box).into(), &[], ORIGIN, flags)?;
                let counted = if self.action == "connect" { "connections" } else { "requests" };
                let made = figures[counted].as_u64().context("the client did not count its requests")?;
                let runs = format!("/var/lib/agent-box/boxes/{}/runs", test_box.name());
                let run = fs::read_dir(&runs)?.next().context("the box has no run")??;
                let records = recorded(&run.path(), self.action)?;
                ensure!(records >= made, "the journal has {records} records for {made} {counted}");
                fs::remove_dir_all(runs)?;
                Ok(figures)
            }
        }
    }

    pub fn run(&self, runtime: Runtime, engine_flags: &[String], host: &str, flags: &str) -> Result<Value> {
        let engine_flags: Vec<_> = engine_flags.iter().chain(&self.mounts).map(String::as_str).collect();
        let command: Vec<_> = self.program.iter().copied().chain([host]).chain(flags.split(' ')).collect();
        figures(Engine::Docker.run(runtime, &engine_flags, &command))
    }
}

/// From the client's last line.
pub fn figures(output: lab::Output) -> Result<Value> {
    ensure!(output.code == 0, "{output}");
    Ok(serde_json::from_str(output.stdout.lines().last().unwrap_or_default())?)
}

/// How many of a run's decisions are of this action, or were written and have since been taken by retention.
fn recorded(run: &Path, action: &str) -> Result<u64> {
    let (mut of_action, mut kept, mut written) = (0, 0, 0);
    for segment in records::segments(run)?.iter().filter(|segment| segment.stream == Stream::Decisions) {
        let text = fs::read_to_string(&segment.path)?;
        let count = |needle: &str| memmem::find_iter(text.as_bytes(), needle).count() as u64;
        of_action += count(&format!(r#"{{"stringValue":"{action}"}}"#));
        kept += count(r#"{"timeUnixNano":"#);
        let chained = text.rsplit_once(r#""chain":""#).and_then(|(_, chain)| chain.split_once(':')?.0.parse().ok());
        written = chained.unwrap_or(written);
    }
    Ok(of_action + written - kept)
}

/// A box with a request rule and a credential for the origin.
pub fn bench_box() -> TestBox {
    origin_box(&[(443, &[("GET", "/*")]), (sink::PORT, &[("PUT", "/*")])], &[CLIENT])
}

/// The same, for more requests than the lab can keep the records of.
pub fn load_box() -> TestBox {
    for_load(bench_box())
}

pub fn for_load(test_box: TestBox) -> TestBox {
    test_box.config(RECORDS)
}

/// A box that lets `programs` send these methods and paths, with the key, to each port of the origin.
pub fn origin_box(ports: &[(u16, &[(&str, &str)])], programs: &[&str]) -> TestBox {
    let endpoint = |(port, routes): &(u16, &[(&str, &str)])| {
        let allow = |(method, path): &(&str, &str)| json!({"allow": {"method": method, "path": path}});
        json!({"host": ORIGIN, "port": port, "protocol": "rest", "rules": Vec::from_iter(routes.iter().map(allow))})
    };
    keyed_box(ports.iter().map(endpoint).collect(), programs)
}

/// A box that lets `programs` reach these endpoints of the origin, with the key.
pub fn keyed_box(endpoints: Vec<Value>, programs: &[&str]) -> TestBox {
    lab::set_secret("origin", API_KEY);
    let destinations: Vec<_> = endpoints.iter().map(|endpoint| format!("{ORIGIN}:{}", endpoint["port"])).collect();
    let binaries: Vec<_> = programs.iter().map(|path| json!({"path": path})).collect();
    let policy = json!({"version": 1, "network_policies": {"origin": {"endpoints": endpoints, "binaries": binaries}}});
    let credential = "[credentials.origin]\nsecret = 'secret://origin'\nenv = 'API_KEY'";
    TestBox::new(&policy.to_string()).config(&format!("{credential}\ndestinations = {destinations:?}"))
}
