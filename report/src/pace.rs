//! Compares the window with the periods before it: silence, and volume outside the usual band.

use std::collections::BTreeSet;

use bytesize::ByteSize;

use crate::model::{Finding, Kind, Time};
use crate::tally::{Period, Setting, Tally};
use crate::window::{PERIODS, Window};

/// So many earlier periods make a habit.
const HABIT: usize = 3;
const MISSED_HEARTBEATS: u32 = 3;

/// Runs that have stopped writing without an end, or else a box that has left its habit.
pub fn silences(setting: &Setting, tally: &Tally) -> Vec<Finding> {
    let (window, runs) = (setting.window, &setting.history.runs);
    let silent = |summary, last| Finding { last: Some(Time(last)), ..Finding::new(Kind::Silent, summary) };
    let mut findings = Vec::new();
    for (run, (_, last)) in runs.iter().filter(|run| !run.has_ended).filter_map(|run| Some((run, run.span?))) {
        let quiet = window.until.duration_since(last).unwrap_or_default();
        if !run.is_live && last >= window.since {
            findings.push(silent(format!("run {} died without a record of its end", run.id), last));
        } else if run.is_live && quiet > run.heartbeat.saturating_mul(MISSED_HEARTBEATS) {
            findings.push(silent(format!("run {} has not ended, and its heartbeat has stopped", run.id), last));
        }
    }
    // A box that has been removed is meant to be silent.
    let Some(last) = tally.last_record.filter(|_| findings.is_empty() && setting.policy.is_some()) else {
        return findings;
    };
    let earlier = earlier(window, tally);
    if last >= window.since {
        let has_stopped = tally.periods[0].decisions == 0 && earlier.len() >= HABIT;
        let has_stopped = has_stopped && earlier[..HABIT].iter().all(|period| period.decisions > 0);
        let summary = "the box is alive, but has made no connection, as it did in each period before".into();
        return Vec::from_iter(has_stopped.then(|| silent(summary, last)));
    }
    let spans = runs.iter().filter_map(|run| run.span).map(|(first, last)| (window.period(last), window.period(first)));
    let active: BTreeSet<usize> = spans.flat_map(|(newest, oldest)| newest..=oldest.min(newest + PERIODS)).collect();
    let pause = active.iter().zip(active.iter().skip(1)).map(|(newer, older)| older - newer).max().unwrap_or(0);
    let is_overdue = active.len() >= HABIT && window.period(last) >= pause;
    Vec::from_iter(is_overdue.then(|| silent("the box used to run regularly, and has stopped".into(), last)))
}

/// The periods from the latest to the last that the records cover in whole.
fn earlier(window: Window, tally: &Tally) -> &[Period] {
    &tally.periods[1..tally.first_decision.map_or(1, |first| window.period(first).clamp(1, PERIODS))]
}

pub fn volume(window: Window, tally: &Tally) -> Vec<Finding> {
    let earlier = earlier(window, tally);
    let judge = |what: &str, of: fn(&Period) -> u64, slack: u64, show: fn(u64) -> String| {
        let mut usual: Vec<u64> = earlier.iter().map(of).collect();
        usual.sort_unstable();
        // The highest and lowest tenth do not set the band.
        let (low, high) = (*usual.get(usual.len() / 10)?, usual[usual.len() - 1 - usual.len() / 10]);
        let now = of(&tally.periods[0]);
        let side = match now {
            _ if usual.len() < HABIT => return None,
            _ if now > high.saturating_mul(2).saturating_add(slack) => "above",
            // Nothing at all is silence.
            _ if tally.periods[0].decisions > 0 && now.saturating_mul(2).saturating_add(slack) < low => "below",
            _ => return None,
        };
        let summary = format!("{what}: {}, {side} the usual {} to {}", show(now), show(low), show(high));
        let detail = Some(format!("compared with the {} equally long periods before", usual.len()));
        Some(Finding { detail, ..Finding::new(Kind::Volume, summary) })
    };
    let bytes = |count| ByteSize(count).to_string();
    let found = [
        judge("decisions", |period| period.decisions, 20, crate::text::number),
        judge("sent", |period| period.sent, 1 << 20, bytes),
        judge("received", |period| period.received, 16 << 20, bytes),
    ];
    found.into_iter().flatten().collect()
}
