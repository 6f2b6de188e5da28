//! From a record to what `config` decides on.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::SystemTime;

use config::recall::{Asked, Change, Recorded, Seen};
use config::{Host, Policy};
use records::scan::{self, Found, Row};
use records::{MAX_VALUE_BYTES, Stream, attribute};

use crate::history::{History, Linked};

/// How many distinct programs are known by their real path, and how many old policies are held compiled.
const MAX_PROGRAMS: usize = 4096;
const MAX_POLICIES: usize = 16;

/// The programs of the last record, which are mostly those of the next.
#[derive(Default)]
pub struct Callers {
    written: [Vec<u8>; 2],
    programs: Vec<String>,
}

impl Callers {
    /// Calls `job` if the record is of an outbound connection or a request on one.
    pub fn with_seen<T>(&mut self, row: &Row, job: impl FnOnce(Seen) -> T) -> Option<T> {
        let written = [row.raw(attribute::PROGRAM)?, row.raw(attribute::ANCESTORS).unwrap_or_default()];
        if self.written != written {
            self.written = written.map(Vec::from);
            let program = row.text(attribute::PROGRAM).map(Cow::into_owned);
            self.programs = program.into_iter().chain(row.list(attribute::ANCESTORS)).collect();
        }
        let host: Host = row.text(attribute::HOST)?.parse().ok()?;
        let (method, path) = (row.text(attribute::METHOD), row.text(attribute::PATH));
        let operation = row.text(attribute::OPERATION);
        // A value that the journal cut is at most one character short of its limit.
        let is_cut = |text: &str| text.len() + char::MAX.len_utf8() > MAX_VALUE_BYTES;
        let request = method.as_deref().zip(path.as_deref()).map(|(method, path)| Asked {
            method,
            path,
            operation: operation.as_deref().filter(|names| !is_cut(names)),
            has_query: row.has(attribute::HAS_QUERY),
            upgrades: row.has(attribute::UPGRADE),
            is_cut: is_cut(method) || is_cut(path),
        });
        let port = row.number(attribute::PORT)?.try_into().ok()?;
        Some(job(Seen { programs: &self.programs, host: &host, port, request }))
    }
}

/// A recorded decision, with what is needed to make it again.
pub struct Decision<'a> {
    pub run: usize,
    pub row: &'a Row<'a>,
    pub seen: Seen<'a>,
    pub recorded: Recorded<'a>,
    /// The policy that made it, if that is still kept.
    pub old: Option<&'a Policy>,
    real: &'a BTreeSet<String>,
}

impl Decision<'_> {
    pub fn change_under(&self, policy: &Policy) -> Option<Change> {
        let is_real = |path: &str| {
            let folder = format!("{}/", path.trim_end_matches('/'));
            self.real.contains(path)
                || self.real.range(folder.clone()..).next().is_some_and(|it| it.starts_with(&folder))
        };
        policy.replay(self.old, self.seen, self.recorded, is_real)
    }

    pub fn has_passed(&self) -> bool {
        !matches!(self.recorded, Recorded::Denied(_))
    }
}

/// The decisions of a box from some time on.
pub struct Decisions<'a> {
    pub history: &'a History,
    since: SystemTime,
    /// The paths that are known to be no links, or to lead where the records say.
    real: BTreeSet<String>,
    /// How many decisions have left only a count or a gap, and how many lines are damaged.
    pub missing: u64,
}

impl<'a> Decisions<'a> {
    pub fn new(history: &'a History, since: SystemTime) -> io::Result<Self> {
        let (mut real, mut missing, mut callers) = (BTreeSet::new(), 0, Callers::default());
        let files = history.files(&[Stream::Control, Stream::Decisions, Stream::Activity]);
        scan::each(&files, |_, found| match found {
            Found::Log(row) if row.has(attribute::COUNT) => {
                let is_here = row.text(attribute::CAUSE).as_deref() != Some("unshipped");
                let is_decision = row.text(attribute::COUNTED).is_none_or(|it| it == "connect" || it == "request");
                missing +=
                    row.number(attribute::COUNT).filter(|_| is_here && is_decision && row.time >= since).unwrap_or(0);
            }
            Found::Log(row) if real.len() < MAX_PROGRAMS => {
                callers.with_seen(row, |seen| real.extend(seen.programs.iter().cloned()));
            }
            Found::Damage(_) => missing += 1,
            _ => {}
        })?;
        real.extend(history.policies.iter().filter_map(|hash| kept(history, hash)).flat_map(|it| it.binary_paths()));
        Ok(Self { history, since, real, missing })
    }

    /// Visits them in the order of each run. A failure after a permit is no decision.
    pub fn each(&self, mut visit: impl FnMut(&Decision)) -> io::Result<()> {
        let (mut callers, mut policies) = (Callers::default(), HashMap::<String, Option<Linked>>::new());
        scan::each(&self.history.files(&[Stream::Decisions]), |run, found| {
            let Found::Log(row) = found else { return };
            let cause = row.text(attribute::CAUSE).unwrap_or_default();
            let recorded = match row.text(attribute::VERDICT).as_deref() {
                _ if row.time < self.since => return,
                Some("allowed") => Recorded::Allowed,
                Some("audited") => Recorded::Audited,
                Some("denied") => Recorded::Denied(&cause),
                _ => return,
            };
            if policies.len() > MAX_POLICIES {
                policies.clear();
            }
            let old = policies.entry(row.text(attribute::POLICY).unwrap_or_default().into());
            let old = old.or_insert_with_key(|hash| kept(self.history, hash).map(Linked::new));
            let old = old.as_mut().map(|old| old.in_run(self.history, run));
            callers.with_seen(row, |seen| visit(&Decision { run, row, seen, recorded, old, real: &self.real }));
        })
    }
}

/// As it stood before any of its rules expired.
fn kept(history: &History, hash: &str) -> Option<Policy> {
    Policy::parse_at(&history.policy_text(hash)?, SystemTime::UNIX_EPOCH).ok()
}
