//! One decision, and loading the policy, against more and more rules. Nothing is sent.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use config::{Host, Policy, Target};

use crate::{Args, table};

const SIZES: [usize; 3] = [10, 1_000, 10_000];
const DECISIONS: usize = 20_000;
/// How many different requests a sample takes turns with, so that it does not stay in one corner of the policy.
const PROBES: usize = 100;

/// A rule's endpoint and program, and a request that it allows.
struct Rule {
    endpoint: String,
    program: String,
    host: String,
    path: String,
}

/// Tunnels, presets, wildcards and paths, each rule with a host of its own.
fn mixed(n: usize) -> Rule {
    let host = format!("api.service-{n}.example.com");
    let endpoint = match n % 4 {
        0 => format!("host: {host}"),
        1 => format!("host: {host}, access: read-only, deny_rules: [{{method: '*', path: '/admin/**'}}]"),
        2 => format!("host: '*.service-{n}.example.com', access: read-write"),
        _ => format!("host: {host}, rules: [{{allow: {{method: GET, path: '/v1/*/items/**'}}}}]"),
    };
    let program = ["/usr/bin/curl", "/usr/bin/git", "/usr/local/bin/node"][n % 3].into();
    Rule { endpoint, program, host, path: "/v1/shop/items/42".into() }
}

/// One program, and a rule for each repository.
fn by_path(n: usize) -> Rule {
    let (host, repository) = ("api.example.com", format!("/repos/org/app-{n}"));
    let rules = match n % 2 {
        0 => format!("rules: [{{allow: {{method: GET, path: '{repository}/**'}}}}]"),
        _ => format!(
            "path: '{repository}/**', access: read-only, deny_rules: [{{method: GET, path: '{repository}/keys'}}]"
        ),
    };
    let (endpoint, path) = (format!("host: {host}, {rules}"), format!("{repository}/issues/7"));
    Rule { endpoint, program: "/usr/bin/curl".into(), host: host.into(), path }
}

/// A rule for each program.
fn by_program(n: usize) -> Rule {
    let (endpoint, host) = ("host: api.example.com, access: read-only".into(), "api.example.com".into());
    Rule { endpoint, program: format!("/opt/tools/tool-{n}/bin/run"), host, path: "/v1/items".into() }
}

pub fn report(args: &Args) -> Result<()> {
    table::header(&SIZES.map(|size| format!("{size} rules")));
    for (name, rule) in
        [("mixed hosts", mixed as fn(_) -> _), ("one host by path", by_path), ("one host by program", by_program)]
    {
        let samples = table::alternate(&SIZES, args.rounds, |size| sample(rule, *size))?;
        let column = |at: usize| samples.iter().map(|leg| leg.iter().map(|sample| sample[at]).collect()).collect();
        table::row(&format!("{name}: decide µs"), 2, column(0));
        table::row(&format!("{name}: load ms"), 2, column(1));
    }
    Ok(())
}

/// Microseconds to decide a connection and its request, and milliseconds to load.
fn sample(rule: fn(usize) -> Rule, size: usize) -> Result<[f64; 2]> {
    let line = |(n, Rule { endpoint, program, .. })| {
        format!("  r{n}: {{endpoints: [{{{endpoint}, port: 443}}], binaries: [{{path: {program}}}]}}\n")
    };
    let text =
        format!("version: 1\nnetwork_policies:\n{}", (0..size).map(rule).enumerate().map(line).collect::<String>());
    let loading = Instant::now();
    let policy = Policy::parse(&text)?;
    let load = loading.elapsed();

    let probes = (0..PROBES).map(|turn| rule(turn * 7_919 % size)).map(|Rule { program, host, path, .. }| {
        Ok(([program, "/usr/bin/bash".into(), "/usr/bin/tini".into()], host.parse::<Host>()?, path))
    });
    let probes = probes.collect::<Result<Vec<_>>>()?;
    let deciding = Instant::now();
    for (programs, host, path) in probes.iter().cycle().take(DECISIONS) {
        let allowed = policy.connect(black_box(programs), host, 443)?.request("GET", &Target::parse(path)?)?;
        ensure!(black_box(allowed).audited().is_none());
    }
    Ok([deciding.elapsed().as_secs_f64() * 1e6 / DECISIONS as f64, load.as_secs_f64() * 1e3])
}
