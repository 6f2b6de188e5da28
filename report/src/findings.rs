//! Reads one box's records, and says what in them needs attention.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;

use config::Policy;
use records::{Stream, scan};

use crate::history::History;
use crate::model::{BoxReport, Destination, Finding, Kind, RunSpan, Time};
use crate::tally::{Setting, Tally};
use crate::text::counted;
use crate::{Window, pace};

const BUSIEST: usize = 10;
const MAX_NEW: usize = 1000;

/// `defined` is the box's policy and its text, unless the box has been removed.
pub fn examine(
    name: &str,
    history: &History,
    defined: Option<(&Policy, &str)>,
    window: Window,
) -> io::Result<BoxReport> {
    let setting = &Setting { history, window, policy: defined.map(|it| it.0), hasher: RandomState::new() };
    let files = history.files(&[Stream::Control, Stream::Decisions, Stream::Activity]);
    let tallies = scan::fold(&files, || Tally::new(setting), |tally, run, found| tally.take(setting, run, found))?;
    let mut tally = tallies.into_iter().reduce(Tally::merge).unwrap_or_else(|| Tally::new(setting));

    let mut findings: Vec<_> =
        std::mem::take(&mut tally.groups).into_values().flat_map(|it| it.into_values()).collect();
    findings
        .sort_by(|one, other| (other.count, &one.summary, &one.cause).cmp(&(one.count, &other.summary, &other.cause)));
    // Each program's commonest comes before any program's second, so that a noisy one pushes no other out of view.
    let mut turns = HashMap::<_, usize>::new();
    findings.sort_by_cached_key(|it| {
        *turns.entry((it.kind, it.program.clone())).and_modify(|turn| *turn += 1).or_default()
    });
    findings.extend(holes(setting, &tally));
    findings.extend(pace::silences(setting, &tally));
    findings.extend(pace::volume(window, &tally));
    let mut reached: Vec<_> = tally.reached.iter().collect();
    reached.sort_by_key(|(place, found)| (Reverse(found.count), *place));
    // In a box's first window everything is new, and so nothing is news.
    if tally.first_decision.is_some_and(|first| first < window.since) {
        findings.extend(new_destinations(setting, &tally, &reached));
    }
    if let (Some((usage, _)), Some((policy, text)), false) = (&tally.usage, defined, history.is_empty()) {
        findings.extend(usage.unused(policy, text).into_iter().map(|unused| Finding {
            rule: Some(unused.rule.clone()),
            ..Finding::new(Kind::UnusedGrant, format!("{}: {}", unused.rule, unused.what))
        }));
    }

    let busiest = reached.iter().take(BUSIEST);
    let destinations =
        busiest.map(|(place, it)| Destination { destination: place.to_string(), count: it.count.unwrap_or(0) });
    let now = tally.periods[0];
    tally.events.sort_by_key(|event| event.time);
    Ok(BoxReport {
        name: name.into(),
        allowed: now.decisions - now.denied,
        denied: now.denied,
        failed: now.failed,
        bytes_sent: now.sent,
        bytes_received: now.received,
        earlier_denials: tally.periods[1..].iter().map(|period| period.denied).sum(),
        last_record: tally.last_record.map(Time),
        runs: runs(history, window),
        findings,
        destinations: destinations.collect(),
        timeline: tally.slots,
        events: tally.events,
    })
}

fn new_destinations(setting: &Setting, tally: &Tally, reached: &[(&String, &Finding)]) -> Vec<Finding> {
    let mut new = reached.iter().filter(|(place, _)| !tally.known.contains(&setting.hasher.hash_one(place)));
    let listed = new.by_ref().take(MAX_NEW).map(|(place, found)| {
        let summary = format!("{place}, first reached by {}", found.program.as_deref().unwrap_or_default());
        Finding { summary, detail: None, fix: None, ..(*found).clone() }
    });
    let mut findings: Vec<_> = listed.collect();
    let others = tally.unlisted + new.filter_map(|(_, found)| found.count).sum::<u64>();
    let summary = "more destinations than can be listed".into();
    findings
        .extend((others > 0).then(|| Finding { count: Some(others), ..Finding::new(Kind::NewDestination, summary) }));
    findings
}

/// Decisions are numbered, so those that are gone show even without a gap record.
fn holes(setting: &Setting, tally: &Tally) -> impl Iterator<Item = Finding> {
    setting.history.runs.iter().zip(&tally.numbers).filter_map(|(run, numbers)| {
        let expected = numbers.range.1.checked_sub(numbers.range.0)?.saturating_add(1);
        let missing = expected.saturating_sub(numbers.found + numbers.declared);
        let is_recent = run.is_live || run.span.is_none_or(|(_, last)| last >= setting.window.since);
        let summary = format!("run {} lacks {}, and no gap record says why", run.id, counted(missing, "decision"));
        (missing > 0 && is_recent).then(|| Finding { count: Some(missing), ..Finding::new(Kind::Gap, summary) })
    })
}

fn runs(history: &History, window: Window) -> Vec<RunSpan> {
    let spans = history.runs.iter().filter_map(|run| {
        let (first, last) = run.span?;
        let (state, last) = match (run.has_ended, run.is_live) {
            (true, _) => ("ended", last),
            (false, true) => ("running", window.until),
            (false, false) => ("lost", last),
        };
        (last >= window.since).then(|| RunSpan { run: run.id.clone(), state, first: Time(first), last: Time(last) })
    });
    spans.collect()
}
