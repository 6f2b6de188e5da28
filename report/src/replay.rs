//! The recorded decisions that another policy would change.

use std::collections::BTreeMap;
use std::time::SystemTime;
use std::{fmt, io};

use config::recall::{Change, Recorded, Seen};
use config::{Policy, printable};
use records::attribute;
use serde::Serialize;

use crate::decision::Decisions;
use crate::history::{History, Linked};
use crate::text::{clip, counted};

/// How many distinct decisions are listed of each outcome.
const MAX_LISTED: usize = 1000;

#[derive(Default, Serialize)]
pub struct Replay {
    pub decisions: u64,
    pub changed: u64,
    /// Those that depend on something which no record holds.
    pub unknown: u64,
    /// Records that were only counted, or are lost.
    pub missing: u64,
    /// Decisions that are counted above, and past the limit of `changes`.
    pub unlisted: u64,
    pub changes: Vec<Changed>,
}

/// Decisions that are alike, and change alike.
#[derive(Serialize)]
pub struct Changed {
    pub was: &'static str,
    /// `allowed`, `audited`, `denied` or `unknown`.
    pub would_be: &'static str,
    pub program: String,
    pub what: String,
    pub why: Option<String>,
    pub count: u64,
    /// The id of the first.
    pub record: String,
}

pub fn replay(history: &History, since: SystemTime, policy: Policy) -> io::Result<Replay> {
    let (decisions, mut policy) = (Decisions::new(history, since)?, Linked::new(policy));
    let mut replay = Replay { missing: decisions.missing, ..Replay::default() };
    let mut listed = BTreeMap::<_, BTreeMap<_, Changed>>::new();
    decisions.each(|decision| {
        replay.decisions += 1;
        let Some(change) = decision.change_under(policy.in_run(history, decision.run)) else { return };
        *(if matches!(change, Change::Unknown(_)) { &mut replay.unknown } else { &mut replay.changed }) += 1;
        let (rank, would_be, why) = match change {
            Change::Denied(denial) => (0, "denied", Some(denial.to_string())),
            Change::Audited(denial) => (1, "audited", Some(denial.to_string())),
            Change::Allowed => (2, "allowed", None),
            Change::Unknown(lacks) => (3, "unknown", Some(format!("it depends on {lacks}"))),
        };
        let was = match decision.recorded {
            Recorded::Allowed => "allowed",
            Recorded::Audited => "audited",
            Recorded::Denied(_) => "denied",
        };
        let (program, what) =
            (clip(decision.seen.programs.first().map_or("", String::as_str)), describe(decision.seen));
        let (alike, key) = (listed.entry(rank).or_default(), (was, program.clone(), what.clone()));
        if alike.len() == MAX_LISTED && !alike.contains_key(&key) {
            return replay.unlisted += 1;
        }
        let record = decision.row.text(attribute::ID).unwrap_or_default().into();
        alike.entry(key).or_insert(Changed { was, would_be, program, what, why, count: 0, record }).count += 1;
    })?;
    replay.changes = listed.into_values().flat_map(BTreeMap::into_values).collect();
    Ok(replay)
}

pub fn describe(seen: Seen) -> String {
    let place = seen.host.with_port(seen.port);
    let Some(asked) = seen.request else { return format!("connect {place}") };
    let operation = asked.operation.map(|names| format!(" for {}", clip(names))).unwrap_or_default();
    format!("{} {place}{}{operation}", clip(asked.method), clip(asked.path))
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for Changed { was, would_be, program, what, why, count, record } in &self.changes {
            let would_be = if *would_be == "unknown" { "cannot tell" } else { would_be };
            let line =
                format!("{was} -> {would_be}: {what} by {program} ({}, first {record})", counted(*count, "time"));
            writeln!(f, "{}", printable(&line))?;
            why.iter().try_for_each(|why| writeln!(f, "    {}", printable(why)))?;
        }
        if self.unlisted > 0 {
            writeln!(f, "and {} more", self.unlisted)?;
        }
        write!(f, "Of {}, {} would change", counted(self.decisions, "recorded decision"), self.changed)?;
        if self.unknown > 0 {
            write!(f, ", and of {} the records cannot tell", self.unknown)?;
        }
        if self.missing > 0 {
            write!(f, ". Not replayed, as only counted or lost: {}", counted(self.missing, "record"))?;
        }
        f.write_str(".")
    }
}
