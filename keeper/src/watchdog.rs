//! Tells a supervisor that has stopped answering from one that the machine keeps waiting.
//!
//! Silence counts only while the supervisor could have answered: asleep, stopped, or on a processor. Time spent waiting
//! for a processor or a disk does not, nor does time in which the keeper did not run either, as in a suspend.

use std::fs;
use std::time::{Duration, Instant};

/// From an answer to the next question.
const INTERVAL: Duration = Duration::from_secs(1);
pub const SILENCE: Duration = Duration::from_secs(3);
/// The most that the time between two looks counts for.
const LONGEST_STEP: Duration = Duration::from_millis(400);
/// The unit of `/proc`'s times.
const TICK: Duration = Duration::from_millis(10);

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Ask,
    Freeze,
}

/// What the kernel says of the supervisor.
#[derive(Clone, Copy)]
enum Activity {
    /// With all the processor time that it has had.
    Runnable(Duration),
    OnDisk,
    Still,
}

enum Phase {
    Answered,
    Asked { silence: Duration, used: Option<Duration> },
    Frozen,
}

pub struct Watchdog {
    supervisor: i32,
    phase: Phase,
    /// When it answered, or was last looked at.
    since: Instant,
}

impl Watchdog {
    pub fn new(supervisor: i32) -> Self {
        Self { supervisor, phase: Phase::Answered, since: Instant::now() }
    }

    pub fn has_frozen(&self) -> bool {
        matches!(self.phase, Phase::Frozen)
    }

    pub fn answered(&mut self) {
        *self = Self::new(self.supervisor);
    }

    /// To be called a few times a second.
    pub fn look(&mut self) -> Option<Step> {
        let supervisor = self.supervisor;
        self.look_at(Instant::now(), || activity(supervisor).unwrap_or(Activity::Still))
    }

    fn look_at(&mut self, now: Instant, activity: impl FnOnce() -> Activity) -> Option<Step> {
        let passed = now - self.since;
        let (phase, step) = match self.phase {
            Phase::Answered if passed >= INTERVAL => {
                (Phase::Asked { silence: Duration::ZERO, used: None }, Some(Step::Ask))
            }
            Phase::Answered | Phase::Frozen => return None,
            Phase::Asked { silence, used } => {
                let (counted, used) = match activity() {
                    Activity::Runnable(total) => (total.saturating_sub(used.unwrap_or(total)), Some(total)),
                    Activity::OnDisk => (Duration::ZERO, None),
                    Activity::Still => (passed.min(LONGEST_STEP), None),
                };
                match silence + counted {
                    silence if silence >= SILENCE => (Phase::Frozen, Some(Step::Freeze)),
                    silence => (Phase::Asked { silence, used }, None),
                }
            }
        };
        (self.phase, self.since) = (phase, now);
        step
    }
}

fn activity(pid: i32) -> Option<Activity> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let time = |index: usize| Some(TICK * fields.get(index)?.parse().ok()?);
    Some(match *fields.first()? {
        "R" => Activity::Runnable(time(11)? + time(12)?),
        "D" => Activity::OnDisk,
        _ => Activity::Still,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOK: Duration = Duration::from_millis(300);

    /// After how many of 1,000 looks, each `gap` after the last, an unanswered question freezes the workload.
    fn looks_to_freeze(gap: Duration, activity: impl Fn(u32) -> Activity) -> Option<u32> {
        let mut watchdog = Watchdog::new(0);
        let asked = watchdog.since + INTERVAL;
        assert_eq!(watchdog.look_at(asked - LOOK, || Activity::Still), None);
        assert_eq!(watchdog.look_at(asked, || Activity::Still), Some(Step::Ask));
        (1..1000).find(|&look| watchdog.look_at(asked + gap * look, || activity(look)) == Some(Step::Freeze))
    }

    #[test]
    fn a_stopped_or_spinning_supervisor_freezes_the_workload_after_three_seconds() {
        assert_eq!(looks_to_freeze(LOOK, |_| Activity::Still), Some(10));
        assert_eq!(looks_to_freeze(LOOK, |look| Activity::Runnable(LOOK * look)), Some(11));
    }

    #[test]
    fn waiting_for_a_processor_or_a_disk_is_no_silence() {
        assert_eq!(looks_to_freeze(LOOK, |look| Activity::Runnable(TICK * (look / 10))), None);
        assert_eq!(looks_to_freeze(LOOK, |_| Activity::OnDisk), None);
    }

    #[test]
    fn a_suspend_counts_as_one_look() {
        assert_eq!(looks_to_freeze(Duration::from_secs(3600), |_| Activity::Still), Some(8));
    }

    #[test]
    fn a_running_process_is_read_as_runnable() {
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        assert!(matches!(activity(thread), Some(Activity::Runnable(_))));
    }
}
