//! `agent-box report`: what in the journals needs attention.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use config::amend::inert;
use config::{BoxName, Policy, printable};
use keeper::{Paths, load};
use report::{Finding, History, Kind, Report, Window};

const FINDINGS: u8 = 1;
const TROUBLE: u8 = 2;
const POLICY: &str = "policy.yaml";

#[derive(clap::Args)]
pub struct Args {
    /// The boxes to report on [default: every box that has run]
    #[arg(value_name = "BOX")]
    names: Vec<BoxName>,
    /// The start of the time to report on: a duration such as 7d, a time such as 2030-01-31T18:00:00Z, or `all`
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = parse_since)]
    since: SystemTime,
    /// Report drift from this committed policy, or from BOX/policy.yaml in this folder
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// Leave out these kinds of finding
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = PossibleValuesParser::new(Kind::ALL.map(|it| it.1)))]
    ignore: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with a timeline, which needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn parse_since(text: &str) -> Result<SystemTime, String> {
    let (text, now) = (text.trim(), SystemTime::now());
    let ago =
        |duration: Duration| now.checked_sub(duration).unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::UNIX_EPOCH);
    let zoned = || chrono::DateTime::parse_from_rfc3339(text).ok().map(SystemTime::from);
    let day = || humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok();
    match humantime::parse_duration(text).ok().map(ago).or_else(zoned).or_else(day) {
        _ if text == "all" => Ok(SystemTime::UNIX_EPOCH),
        Some(time) if time < now => Ok(time),
        Some(_) => Err("that is not in the past".into()),
        None => Err("write a duration such as 7d, a time such as 2030-01-31T18:00:00Z, or `all`".into()),
    }
}

/// A box that has never run is an error, so that a wrong name or user does not pass for a clean record.
pub fn history(paths: &Paths, name: &BoxName) -> Result<History> {
    let history = History::read(&paths.journals().join(name.as_str()))?;
    let journals = paths.journals();
    ensure!(!history.is_empty(), "box {name} has no records in {}: check the name and the user", journals.display());
    Ok(history)
}

/// The file of a box's policy, with its text, unless the box has been removed.
pub fn current_policy(paths: &Paths, name: &BoxName) -> Result<Option<(String, Policy)>> {
    let file = paths.boxes().join(name.as_str()).join(POLICY);
    let exists = file.try_exists().with_context(|| format!("cannot read {}", file.display()))?;
    exists.then(|| load(&file, Policy::parse)).transpose()
}

pub fn run(args: &Args) -> ExitCode {
    match show(args) {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::from(FINDINGS),
        Err(error) => {
            eprintln!("agent-box: {}", printable(&format!("{error:#}")));
            ExitCode::from(TROUBLE)
        }
    }
}

/// Returns the number of findings.
fn show(args: &Args) -> Result<usize> {
    let report = gather(args, &Paths::with_records()?)?;
    if let Some(file) = &args.html {
        fs::write(file, report::html(&report)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let text = match args.json {
        true => serde_json::to_string_pretty(&report)?.lines().map(inert).collect::<Vec<_>>().join("\n"),
        false => report.to_string(),
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot print the report"),
        _ => Ok(report.findings),
    }
}

fn gather(args: &Args, paths: &Paths) -> Result<Report> {
    let mut boxes = Vec::new();
    for name in &args.names {
        boxes.push((name.clone(), history(paths, name)?));
    }
    for folder in if boxes.is_empty() { records::sorted_children(&paths.journals())? } else { Vec::new() } {
        if let Some(name) = folder.file_name().and_then(|name| name.to_str()?.parse::<BoxName>().ok()) {
            boxes.extend(Some((name, History::read(&folder)?)).filter(|(_, history)| !history.is_empty()));
        }
    }
    ensure!(!boxes.is_empty(), "no box has records in {}: check the user", paths.journals().display());
    if let Some(file) = args.against.as_ref().filter(|path| !path.is_dir()) {
        fs::metadata(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(boxes.len() == 1, "{} is no folder, so it is one box's policy: name that box", file.display());
    }
    let start = boxes.iter().filter_map(|(_, history)| history.start()).min();
    let since = start.filter(|_| args.since == SystemTime::UNIX_EPOCH).unwrap_or(args.since);
    let window = Window { since, until: SystemTime::now() };

    let mut reports = Vec::new();
    for (name, history) in &boxes {
        // One box's broken file must not hide what the others did.
        let (current, mut more) = match current_policy(paths, name) {
            Ok(current) => (current, Vec::new()),
            Err(error) => (None, vec![Finding::new(Kind::Alert, format!("its policy does not load: {error:#}"))]),
        };
        let defined = current.as_ref().map(|(text, policy)| (policy, text.as_str()));
        let mut report = report::examine(name.as_str(), history, defined, window)?;
        if let Some(path) = &args.against {
            more.extend(drift(path, name, history, defined.map(|(policy, _)| policy))?);
        }
        report.findings.extend(more);
        let ignored = Kind::ALL.iter().filter(|(_, name, _)| args.ignore.iter().any(|word| word == name));
        report.findings.retain(|finding| !ignored.clone().any(|(kind, ..)| *kind == finding.kind));
        reports.push(report);
    }
    Ok(Report::new(window, reports))
}

fn drift(path: &Path, name: &BoxName, history: &History, current: Option<&Policy>) -> Result<Vec<Finding>> {
    let file = match path.is_dir() {
        true => [path.join(name.as_str()), path.into()].map(|it| it.join(POLICY)).into_iter().find(|it| it.exists()),
        false => Some(path.into()),
    };
    match file {
        Some(file) => Ok(report::drift(&load(&file, Policy::parse)?.1, current, history)),
        None if current.is_none() && history.in_force().is_empty() => Ok(Vec::new()),
        None => Ok(vec![Finding::new(Kind::Drift, format!("{} has no {name}/{POLICY}", path.display()))]),
    }
}
