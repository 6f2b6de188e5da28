//! Wakes couriers at the end of a run, and waits for those that are getting somewhere.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Phase {
    #[default]
    Running,
    Stopping,
    Ended,
}

/// How a target's latest request went.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Unknown,
    Answering,
    Failing,
}

impl Health {
    /// How old a request may be for the end of a run to wait for it.
    fn patience(self) -> Duration {
        Duration::from_millis(match self {
            Self::Answering => 5_000,
            Self::Unknown => 1_000,
            Self::Failing => 250,
        })
    }
}

pub struct Bell {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    phase: Phase,
    deadline: Option<Instant>,
    couriers: Vec<Progress>,
}

#[derive(Clone, Default)]
struct Progress {
    /// The latest phase in which it did what it could.
    done: Phase,
    /// When its request counts as unanswered.
    overdue: Option<Instant>,
}

/// One courier's side of the bell.
pub struct Post<'a>(&'a Bell, usize);

impl Bell {
    pub fn new(couriers: usize) -> Self {
        let state = State { phase: Phase::Running, deadline: None, couriers: vec![Progress::default(); couriers] };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn post(&self, index: usize) -> Post<'_> {
        Post(self, index)
    }

    /// Returns once each courier is done or overdue, and by `deadline`.
    pub fn ring(&self, phase: Phase, deadline: Instant) {
        let mut state = self.lock();
        (state.phase, state.deadline) = (phase, Some(deadline));
        self.changed.notify_all();
        loop {
            let busy = state.couriers.iter().filter(|courier| courier.done < phase);
            let until = busy.map(|courier| courier.overdue.map_or(deadline, |overdue| overdue.min(deadline))).max();
            let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) else { return };
            state = self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Post<'_> {
    pub fn phase(&self) -> Phase {
        self.0.lock().phase
    }

    /// Whether the end of the run is waited for until `time`.
    pub fn has_until(&self, time: Instant) -> bool {
        self.0.lock().deadline.is_none_or(|deadline| time < deadline)
    }

    pub fn asking<T>(&self, health: Health, request: impl FnOnce() -> T) -> T {
        self.update(|progress| progress.overdue = Some(Instant::now() + health.patience()));
        let answer = request();
        self.update(|progress| progress.overdue = None);
        answer
    }

    pub fn done(&self, phase: Phase) {
        self.update(|progress| progress.done = phase);
    }

    /// Sleeps until `time`, or the end of `phase`.
    pub fn rest(&self, phase: Phase, time: Instant) {
        let pause = time.saturating_duration_since(Instant::now());
        drop(self.0.changed.wait_timeout_while(self.0.lock(), pause, |state| state.phase == phase));
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut state = self.0.lock();
        change(&mut state.couriers[self.1]);
        if state.phase > Phase::Running {
            self.0.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    /// The deadline is never reached: a wrong wait shows as a test that does not end.
    #[test]
    fn the_end_waits_for_work_but_not_for_silence() {
        let (bell, (answer, answered), (report, reports)) = (&Bell::new(2), channel::<()>(), channel());
        let never = Instant::now() + Duration::from_secs(3600);
        std::thread::scope(|scope| {
            scope.spawn(move || bell.post(0).asking(Health::Failing, || answered.recv()));
            scope.spawn(move || {
                bell.post(1).rest(Phase::Running, never);
                std::thread::sleep(2 * Health::Failing.patience());
                report.send("shipped").unwrap();
                bell.post(1).done(Phase::Ended);
            });
            bell.ring(Phase::Ended, never);
            assert_eq!(reports.try_recv(), Ok("shipped"));
            drop(answer);
        });
    }
}
