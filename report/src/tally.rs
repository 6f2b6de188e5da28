//! Counts a box's records on one thread. Every table has a limit, past which records are counted together.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use config::Policy;
use config::recall::Usage;
use records::attribute::{self, CAUSE, COUNT, HOST, PORT, PROGRAM};
use records::scan::{Found, Row};

use crate::decision::Callers;
use crate::history::{History, Linked};
use crate::model::{Event, Finding, Kind, Slot, Time};
use crate::text::clip;
use crate::window::{PERIODS, SLOTS, Window};

const MAX_GROUPS: usize = 1000;
/// One program's denials leave room for the others'.
const MAX_PER_PROGRAM: usize = 200;
const MAX_DESTINATIONS: usize = 10_000;
const MAX_KNOWN: usize = 800_000;
const MAX_EVENTS: usize = 500;
const ELSEWHERE: &str = "other destinations";

/// What all threads share.
pub struct Setting<'a> {
    pub history: &'a History,
    pub window: Window,
    pub policy: Option<&'a Policy>,
    pub hasher: RandomState,
}

#[derive(Clone, Copy, Default)]
pub struct Period {
    pub decisions: u64,
    pub denied: u64,
    pub failed: u64,
    pub sent: u64,
    pub received: u64,
}

/// Of a run's decisions: the least and greatest number, how many there are, and how many a gap record owns up to.
#[derive(Clone, Copy)]
pub struct Numbers {
    pub range: (u64, u64),
    pub found: u64,
    pub declared: u64,
}

pub struct Tally {
    /// The last takes all that is older.
    pub periods: [Period; PERIODS + 1],
    pub slots: Vec<Slot>,
    pub first_decision: Option<SystemTime>,
    pub last_record: Option<SystemTime>,
    /// Denials, alerts and gaps, by kind and then by what makes them alike.
    pub groups: BTreeMap<Kind, HashMap<String, Finding>>,
    per_program: HashMap<String, usize>,
    /// Those reached within the window, and how many decisions were for yet others.
    pub reached: HashMap<String, Finding>,
    pub unlisted: u64,
    /// The hashes of those reached before it.
    pub known: HashSet<u64>,
    pub numbers: Vec<Numbers>,
    pub events: Vec<Event>,
    pub usage: Option<(Usage, Linked)>,
    callers: Callers,
    place: String,
}

impl Tally {
    pub fn new(setting: &Setting) -> Self {
        Self {
            periods: Default::default(),
            slots: vec![Slot::default(); SLOTS],
            first_decision: None,
            last_record: None,
            groups: BTreeMap::new(),
            per_program: HashMap::new(),
            reached: HashMap::new(),
            unlisted: 0,
            known: HashSet::new(),
            numbers: vec![Numbers { range: (u64::MAX, 0), found: 0, declared: 0 }; setting.history.runs.len()],
            events: Vec::new(),
            usage: setting.policy.map(|policy| (Usage::new(policy), Linked::new(policy.clone()))),
            callers: Callers::default(),
            place: String::new(),
        }
    }

    pub fn take(&mut self, setting: &Setting, run: usize, found: Found) {
        let own = &setting.history.runs[run];
        let (path, fault) = match found {
            Found::Log(row) => return self.log(setting, run, row),
            Found::Span(row) => {
                let period = &mut self.periods[setting.window.period(row.time).min(PERIODS)];
                period.sent = period.sent.saturating_add(row.number(attribute::SENT).unwrap_or(0));
                period.received = period.received.saturating_add(row.number(attribute::RECEIVED).unwrap_or(0));
                return;
            }
            Found::Unfinished(_) if own.is_live => return,
            Found::Unfinished(path) => (path, "ends in a torn line"),
            Found::Damage(path) => (path, "has damaged lines"),
        };
        if own.is_live || own.span.is_none_or(|(_, last)| last >= setting.window.since) {
            let summary = format!("{} {fault}", path.display());
            let fix = Some("`agent-box verify` tells a crash from an edit".into());
            self.group(Kind::Gap, &summary, None, 1, || Finding { fix, ..Finding::new(Kind::Gap, summary.clone()) });
        }
    }

    fn log(&mut self, setting: &Setting, run: usize, row: &Row) {
        let (action, verdict) = (row.text(attribute::ACTION).unwrap_or_default(), row.text(attribute::VERDICT));
        let (age, count) = (setting.window.period(row.time).min(PERIODS), row.number(COUNT).unwrap_or(1));
        self.last_record = self.last_record.max(Some(row.time));
        if matches!(&*action, "connect" | "request" | "ingress") {
            let (Numbers { range, found, .. }, number) = (&mut self.numbers[run], row.number(attribute::SEQUENCE));
            (*range, *found) = (number.map_or(*range, |it| (range.0.min(it), range.1.max(it))), *found + 1);
            self.first_decision = Some(self.first_decision.map_or(row.time, |first| first.min(row.time)));
        }
        let Some(verdict) = verdict else { return self.event(setting, run, row, &action) };
        let period = &mut self.periods[age];
        if verdict == "failed" {
            return period.failed += 1;
        }
        let is_denial = verdict != "allowed";
        period.decisions += count;
        period.denied += if is_denial { count } else { 0 };
        self.place.clear();
        let _ = match (row.text(HOST), row.text(PORT).unwrap_or_default()) {
            (Some(host), port) if host.contains(':') => write!(self.place, "[{host}]:{port}"),
            (Some(host), port) => write!(self.place, "{host}:{port}"),
            (None, _) => self.place.write_str(&clip(&row.text(attribute::FILE).unwrap_or(ELSEWHERE.into()))),
        };
        if age == 0 {
            let slot = &mut self.slots[setting.window.slot(row.time)];
            *(if is_denial { &mut slot.denied } else { &mut slot.allowed }) += count;
            if is_denial {
                self.denial(row, &verdict, count);
            }
        }
        if verdict != "denied" && matches!(&*action, "connect" | "request") {
            self.reach(setting, row, age);
            if let Some((usage, policy)) = &mut self.usage {
                self.callers.with_seen(row, |seen| usage.note(policy.in_run(setting.history, run), seen));
            }
        }
    }

    fn reach(&mut self, setting: &Setting, row: &Row, age: usize) {
        if age > 0 {
            self.known.extend((self.known.len() < MAX_KNOWN).then(|| setting.hasher.hash_one(&self.place)));
        } else if let Some(known) = self.reached.get_mut(&self.place) {
            known.add(Some(Time(row.time)), Some(Time(row.time)), 1);
        } else if self.reached.len() < MAX_DESTINATIONS {
            let mut new = Finding { destination: Some(self.place.clone()), ..example(Kind::NewDestination, row) };
            new.add(Some(Time(row.time)), Some(Time(row.time)), 1);
            self.reached.insert(self.place.clone(), new);
        } else {
            self.unlisted += 1;
        }
    }

    fn denial(&mut self, row: &Row, verdict: &str, count: u64) {
        let mut program = clip(&row.text(PROGRAM).unwrap_or("other programs".into()));
        let words = if verdict == "denied" { "was denied" } else { "would be denied, but for audit mode, at" };
        let (mut place, cause) = (self.place.clone(), row.text(CAUSE).unwrap_or_default());
        let groups = self.groups.entry(Kind::Denial).or_default();
        let mut key = format!("{program}\0{verdict}\0{place}\0{cause}");
        if !groups.contains_key(&key) {
            if groups.len() >= MAX_GROUPS && !self.per_program.contains_key(&program) {
                program = "other programs".into();
            }
            let listed = self.per_program.entry(program.clone()).or_default();
            *listed += 1;
            // A program's first denials are listed whatever the others have done.
            if *listed > MAX_PER_PROGRAM || (groups.len() >= MAX_GROUPS && *listed > 1) {
                (place, key) = (ELSEWHERE.into(), format!("{program}\0{verdict}"));
            }
        }
        let summary = || format!("{program} {words} {place}");
        let new = || Finding { summary: summary(), destination: Some(place.clone()), ..example(Kind::Denial, row) };
        groups.entry(key).or_insert_with(new).add(Some(Time(row.time)), Some(Time(row.time)), count);
    }

    fn event(&mut self, setting: &Setting, run: usize, row: &Row, action: &str) {
        let (cause, count) = (row.text(CAUSE).unwrap_or_default(), row.number(COUNT).unwrap_or(1));
        let of_run = row.text(attribute::OF_RUN).unwrap_or(setting.history.runs[run].id.as_str().into());
        if action == "gap" && cause != "unshipped" {
            let owners = of_run.split(',').flat_map(|id| setting.history.runs.binary_search_by_key(&id, |run| &run.id));
            owners.for_each(|owner| self.numbers[owner].declared += count);
        }
        let is_refused = row.text(attribute::OUTCOME).is_some_and(|outcome| outcome == "refused");
        // Retention removes old records every day, which is news only if it reaches into the window.
        let until = row.number(attribute::UNTIL).filter(|_| cause == "retention");
        let time = until.map_or(row.time, |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis));
        let counted = row.text(attribute::COUNTED);
        let (kind, summary) = match counted.as_deref().filter(|it| *it == "finding").unwrap_or(action) {
            _ if time < setting.window.since => return,
            "gap" if cause == "retention" => (Kind::Gap, "retention has removed records of this window".into()),
            "gap" => (Kind::Gap, format!("records of run {of_run} are lost: {cause}")),
            "finding" => (Kind::Alert, format!("{cause} at {}", row.text(HOST).as_deref().unwrap_or("the box"))),
            "reload_refused" => (Kind::Alert, "a change to the box's files was refused".into()),
            "run_end" if is_refused => (Kind::Alert, "a run ended because a part of the box failed".into()),
            "credential" if is_refused => {
                let name = row.text(attribute::CREDENTIAL).unwrap_or_default();
                (Kind::Alert, format!("credential {name} could not be renewed"))
            }
            "reload" | "credential" | "freeze" | "thaw" | "proposal" | "approval" | "rejection" => {
                let event = || Event { time: Time(row.time), action: action.into() };
                return self.events.extend((self.events.len() < MAX_EVENTS).then(event));
            }
            _ => return,
        };
        self.group(kind, &summary, Some(Time(row.time)), count, || Finding {
            summary: clip(&summary),
            ..example(kind, row)
        });
    }

    fn group(&mut self, kind: Kind, key: &str, time: Option<Time>, count: u64, new: impl FnOnce() -> Finding) {
        let groups = self.groups.entry(kind).or_default();
        let group = match groups.len() < MAX_GROUPS || groups.contains_key(key) {
            true => groups.entry(key.into()).or_insert_with(new),
            false => groups.entry(String::new()).or_insert_with(|| Finding::new(kind, "others".into())),
        };
        group.add(time, time, count);
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (own, other) in self.periods.iter_mut().zip(other.periods) {
            (own.decisions, own.denied) = (own.decisions + other.decisions, own.denied + other.denied);
            own.failed += other.failed;
            (own.sent, own.received) =
                (own.sent.saturating_add(other.sent), own.received.saturating_add(other.received));
        }
        for (own, other) in self.slots.iter_mut().zip(other.slots) {
            (own.allowed, own.denied) = (own.allowed + other.allowed, own.denied + other.denied);
        }
        for (own, other) in self.numbers.iter_mut().zip(other.numbers) {
            own.range = (own.range.0.min(other.range.0), own.range.1.max(other.range.1));
            (own.found, own.declared) = (own.found + other.found, own.declared + other.declared);
        }
        self.first_decision = self.first_decision.into_iter().chain(other.first_decision).min();
        self.last_record = self.last_record.max(other.last_record);
        other.groups.into_iter().for_each(|(kind, groups)| unite(self.groups.entry(kind).or_default(), groups));
        unite(&mut self.reached, other.reached);
        self.unlisted += other.unlisted;
        self.known.extend(other.known);
        self.events.extend(other.events);
        self.usage.as_mut().zip(other.usage).into_iter().for_each(|(own, other)| own.0.merge(other.0));
        self
    }
}

/// The earlier example stays.
fn unite(own: &mut HashMap<String, Finding>, other: HashMap<String, Finding>) {
    for (key, mut found) in other {
        if let Some(mut known) = own.remove(&key) {
            if known.first < found.first {
                std::mem::swap(&mut known, &mut found);
            }
            found.add(known.first, known.last, known.count.unwrap_or(0));
        }
        own.insert(key, found);
    }
}

fn example(kind: Kind, row: &Row) -> Finding {
    let text = |name| row.text(name).map(|text| clip(&text));
    let (program, cause, rule) = (text(PROGRAM), text(CAUSE), text(attribute::RULE));
    let (detail, fix, record) = (text(attribute::REASON), text(attribute::FIX), text(attribute::ID));
    Finding { kind, program, cause, rule, detail, fix, record, ..Finding::default() }
}

impl Finding {
    fn add(&mut self, first: Option<Time>, last: Option<Time>, count: u64) {
        (self.first, self.last) = (self.first.into_iter().chain(first).min(), self.last.max(last));
        self.count = Some(self.count.unwrap_or(0).saturating_add(count));
    }
}
