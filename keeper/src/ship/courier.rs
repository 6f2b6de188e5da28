//! Ships one signal to one target: of its own run first, then of the runs that left some behind.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::mem::replace;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use config::Include;
use records::transcode::Signal;
use records::{Action, Event, Key, attribute};

use super::batch::{FULL_BYTES, Order};
use super::bell::{Bell, Health, Phase, Post};
use super::debt::Debt;
use super::outlet::{Outcome, Outlet};
use crate::{Desk, Paths};

/// The time between looks at the journal.
const POLL: Duration = Duration::from_millis(500);
/// The wait after a failure doubles from the one to the other.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Between gap records, which a collector may reject in their turn, and between searches for runs that have ended.
const SELDOM: Duration = Duration::from_secs(60);

pub struct Courier {
    summary: Summary,
    /// Holds the debts.
    folder: PathBuf,
    /// Holds the runs.
    runs: PathBuf,
    /// Holds the signing key.
    data: PathBuf,
    order: Order,
    outlet: Box<dyn Outlet>,
    health: Health,
    own: Option<Debt>,
    earlier: VecDeque<String>,
}

/// What a courier did.
pub struct Summary {
    pub label: String,
    /// Those of which nothing is left to ship.
    pub runs: Vec<String>,
    /// How many records will never arrive, and the first reason.
    pub lost: Option<(u64, String)>,
    /// Why it stopped.
    pub failure: Option<String>,
}

/// Why a courier stops for now.
struct Setback {
    reason: String,
    /// If the collector named one.
    pause: Option<Duration>,
}

impl<E: Into<anyhow::Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self { reason: format!("{:#}", error.into()), pause: None }
    }
}

impl Courier {
    pub fn new(
        paths: &Paths,
        name: &str,
        label: &str,
        signal: Signal,
        include: &[Include],
        outlet: Box<dyn Outlet>,
    ) -> Self {
        Self {
            summary: Summary { label: label.into(), runs: Vec::new(), lost: None, failure: None },
            folder: paths.shipping(name).join(label).join(signal.name()),
            runs: paths.journal(name, ""),
            data: paths.data.clone(),
            order: Order { signal, include: include.to_vec(), full_bytes: FULL_BYTES },
            outlet,
            health: Health::Unknown,
            own: None,
            earlier: VecDeque::new(),
        }
    }

    pub fn owe(&mut self, run: &str) -> Result<()> {
        Paths::create_private(&self.folder)?;
        let debt = Debt::open(&self.folder, run, true).ok().flatten();
        self.own = Some(debt.with_context(|| format!("cannot write in {}", self.folder.display()))?);
        Ok(())
    }

    /// Works until the process ends.
    pub fn serve(mut self, post: &Post, desk: &Desk) {
        let Some(mut own) = self.own.take() else { return };
        let (mut wait, mut throttled, mut last_search, mut last_gap) = (FIRST_WAIT, Instant::now(), None, None);
        loop {
            let phase = post.phase();
            let next_look = if Instant::now() < throttled {
                throttled
            } else {
                if self.earlier.is_empty() && is_due(&mut last_search) {
                    self.earlier = Debt::list(&self.folder).into();
                }
                let shipped = self.batch(&mut own, post);
                let has_new_gap = own.account.loss.is_some() && (phase > Phase::Running || is_due(&mut last_gap));
                if has_new_gap {
                    self.record_gap(&mut own, Some(desk));
                } else if phase == Phase::Ended && matches!(shipped, Ok(false)) {
                    own.close();
                }
                match shipped.and_then(|has_more| Ok(has_more || self.earlier_batch(post, Some(desk))?)) {
                    Ok(true) => continue,
                    Ok(false) => {
                        wait = FIRST_WAIT;
                        Instant::now() + POLL
                    }
                    Err(Setback { reason, pause }) => {
                        if replace(&mut self.health, Health::Failing) != Health::Failing && phase < Phase::Ended {
                            desk.record(self.about(Event::new(Action::Diagnostic), "wait in the journal", &reason));
                        }
                        throttled = Instant::now() + pause.unwrap_or_default();
                        pause.map_or_else(|| throttled + back_off(&mut wait), |_| throttled)
                    }
                }
            };
            // A collector that names a time soon enough is answering, and worth the wait.
            if throttled < next_look || !post.has_until(throttled) {
                post.done(phase);
            }
            post.rest(phase, next_look);
        }
    }

    /// Outside a run. It waits when the collector asks for that, and stops at any other failure.
    pub fn settle(mut self) -> Summary {
        let (bell, mut patience) = (Bell::new(1), SELDOM);
        self.earlier = Debt::list(&self.folder).into();
        loop {
            match self.earlier_batch(&bell.post(0), None) {
                Ok(true) => {}
                Ok(false) => return self.summary,
                Err(Setback { pause: Some(pause), .. }) if pause < patience => {
                    patience -= pause;
                    std::thread::sleep(pause);
                }
                Err(Setback { reason, .. }) => return Summary { failure: Some(reason), ..self.summary },
            }
        }
    }

    /// Ships a little of a run that has ended. False if there is none.
    fn earlier_batch(&mut self, post: &Post, journal: Option<&Desk>) -> Result<bool, Setback> {
        let Some(run) = self.earlier.front() else { return Ok(false) };
        let run_dir = self.runs.join(run);
        // A crashed run has yet to get the gap record that closes it.
        let is_closed = !records::is_open(&run_dir);
        if !records::is_live(&run_dir)
            && let Some(mut debt) = Debt::open(&self.folder, run, false)?
        {
            if !run_dir.exists() {
                self.lose(&mut debt, 0, "retention removed the run first");
            } else if self.batch(&mut debt, post)? {
                return Ok(true);
            }
            if self.record_gap(&mut debt, journal) && journal.is_none() {
                // It is the run's last record now. If that is rejected too, another gap would tell nobody more.
                self.batch(&mut debt, post)?;
                debt.account.loss = None;
            }
            self.summary.runs.push(debt.run.clone());
            if is_closed {
                debt.close();
            }
        }
        self.earlier.pop_front();
        Ok(true)
    }

    /// Ships a batch of the box's records, and once those are all out, one of the workload's. True if more are waiting.
    fn batch(&mut self, debt: &mut Debt, post: &Post) -> Result<bool, Setback> {
        let run_dir = self.runs.join(&debt.run);
        for is_workloads in [false, true] {
            let batch = self.order.fill(&run_dir, debt.account.cursors, is_workloads, &*self.outlet)?;
            if batch.lines > 0 {
                self.outlet.prepare()?;
                match post.asking(self.health, || self.outlet.send(&batch.payload))? {
                    Outcome::Throttled(pause, reason) => return Err(Setback { reason, pause: Some(pause) }),
                    Outcome::TooLarge(_) if batch.lines > 1 => {
                        self.order.full_bytes = (self.order.full_bytes.min(batch.payload.len()) / 2).max(1);
                        return Ok(true);
                    }
                    Outcome::TooLarge(reason) | Outcome::Rejected(reason) => {
                        self.order.full_bytes = FULL_BYTES;
                        self.lose(debt, self.order.signal.count(&batch.payload)?, &reason);
                    }
                    Outcome::Taken(0, _) => {}
                    Outcome::Taken(rejected, reason) => self.lose(debt, rejected, &reason),
                }
                self.health = Health::Answering;
            }
            for (count, reason) in [(batch.evicted, "retention took them first"), (batch.damaged, "a line is damaged")]
            {
                if count > 0 {
                    self.lose(debt, count, reason);
                }
            }
            if replace(&mut debt.account.cursors, batch.cursors) != batch.cursors {
                debt.save();
            }
            if batch.is_full {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn lose(&mut self, debt: &mut Debt, count: u64, reason: &str) {
        debt.lose(count, reason);
        self.summary.lost.get_or_insert_with(|| (0, reason.into())).0 += count;
    }

    /// Outside a run, the gap goes in the run that it is about. If that fails, the loss stays for the next run.
    fn record_gap(&self, debt: &mut Debt, journal: Option<&Desk>) -> bool {
        let Some(loss) = &debt.account.loss else { return false };
        let gap = Event::gap("unshipped", loss.count).with(attribute::OF_RUN, debt.run.as_str());
        let gap = self.about(gap.with(attribute::SINCE, loss.unix_millis), "did not arrive", &loss.reason);
        let amend = |key| records::amend(&self.runs.join(&debt.run), &Arc::new(key), &gap);
        match journal {
            Some(desk) => desk.record(gap),
            None if Key::read_or_create(&self.data).and_then(amend).is_ok() => {}
            None => return false,
        }
        debt.account.loss = None;
        debt.save();
        true
    }

    fn about(&self, event: Event, what: &str, reason: &str) -> Event {
        let (label, signal) = (self.summary.label.as_str(), self.order.signal.name());
        let event = event.with(attribute::PART, "keeper").with(attribute::TARGET, label);
        event.refused(format!("{signal} for [telemetry.{label}] {what}: {reason}"))
    }
}

fn is_due(last: &mut Option<Instant>) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() > SELDOM);
    *last = if is_due { Some(Instant::now()) } else { *last };
    is_due
}

/// Between half of `wait` and all of it, so that boxes do not come back together. The next is twice as long.
fn back_off(wait: &mut Duration) -> Duration {
    let jitter = (RandomState::new().hash_one(()) % 500) as f32 / 1000.0;
    replace(wait, LONGEST_WAIT.min(2 * *wait)).mul_f32(1.0 - jitter)
}
