//! From a denial's record to what would allow it.

use std::borrow::Cow;
use std::env;

use anyhow::{Context, Result, bail, ensure};
use config::amend::{self, Denied, Wish};
use config::{BoxName, Target};
use keeper::Paths;
use records::{Entry, Item, MAX_VALUE_BYTES, Reader, Stream, Verdict};

fn is_denial(entry: &Entry) -> bool {
    entry.action.stream() == Stream::Decisions && matches!(entry.verdict, Some(Verdict::Denied | Verdict::Audited))
}

/// The command that allows a denial, if one does. It names the record, so it holds no text of the workload's.
pub fn command(box_name: &str, entry: &Entry, is_rootless: bool) -> Option<String> {
    if !is_denial(entry) || wish(entry).is_err() {
        return None;
    }
    let (id, mut words) = (id(entry), Vec::new());
    words.extend((!is_rootless && env::var_os("SUDO_USER").is_some()).then_some("sudo"));
    words.extend(["agent-box", "allow", box_name, &id]);
    words.extend(is_rootless.then_some("--rootless"));
    Some(shell_words(&words))
}

pub fn shell_words(words: &[&str]) -> String {
    // Only a NUL cannot be quoted, and no argument or file name holds one.
    words.iter().map(|word| shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))).collect::<Vec<_>>().join(" ")
}

fn id(entry: &Entry) -> String {
    format!("{}-{}", entry.run, entry.sequence)
}

/// The record with this id, or else the box's latest denial.
pub fn find(paths: &Paths, name: &BoxName, wanted: Option<&str>) -> Result<Entry> {
    let reader = match wanted.and_then(|id| id.rsplit_once('-')).filter(|(run, _)| !run.contains('/')) {
        Some((run, _)) => Reader::of_run(&paths.journal(name.as_str(), run)),
        None => Reader::of_box(&paths.journals().join(name.as_str())),
    };
    let mut found: Option<Box<Entry>> = None;
    for item in reader? {
        if let Item::Entry(entry) = item?
            // Each stream counts its own records.
            && entry.action.stream() == Stream::Decisions
            && wanted.map_or(is_denial(&entry), |wanted| wanted == id(&entry))
            && found.as_ref().is_none_or(|earlier| earlier.time <= entry.time)
        {
            found = Some(entry);
        }
    }
    match (found, wanted) {
        (Some(entry), _) => Ok(*entry),
        (None, None) => bail!("box {name} has no denial on record: check the name, or give --binary PATH METHOD URL"),
        (None, Some(_)) => bail!(
            "box {name} has no such record: take an id from `agent-box logs {name} --denied`, or give \
             --binary PATH METHOD URL"
        ),
    }
}

pub fn wish(entry: &Entry) -> Result<Wish> {
    ensure!(is_denial(entry), "record {} is not a denial", id(entry));
    let cause = entry.cause.as_deref().unwrap_or_default();
    let stands = || {
        let why: Vec<_> = entry.reason.iter().chain(&entry.fix).map(String::as_str).collect();
        format!("`allow` does not lift this denial: {}", why.join("; "))
    };
    ensure!(amend::lifts(cause), stands());
    let port = entry.port.context("the record has no port")?;
    let request = match &entry.method {
        Some(_) => {
            let path = whole("path", &entry.path)?;
            ensure!(
                !path.contains("<credential "),
                "the path holds a placeholder, which changes with each run: write a rule with `*` in its place"
            );
            Some((whole("method", &entry.method)?, Target::parse(path)?.into_owned()))
        }
        None => None,
    };
    let (program, host) = (whole("program", &entry.program)?, whole("host", &entry.host)?.parse()?);
    ensure!(program.starts_with('/'), "the record names no program's path: give --binary PATH METHOD URL");
    let (rule, fix) = (entry.rule.as_deref(), whole("fix", &entry.fix).ok());
    Denied { cause, rule, fix, program, host, port, request }.wish().with_context(stands)
}

/// A value that the journal cut is at most one character short of its limit.
fn whole<'a>(what: &str, value: &'a Option<String>) -> Result<&'a str> {
    let value = value.as_deref().filter(|value| value.len() + char::MAX.len_utf8() <= MAX_VALUE_BYTES);
    value.with_context(|| format!("the record lacks the whole {what}: give --binary PATH METHOD URL"))
}
