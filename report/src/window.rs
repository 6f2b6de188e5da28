//! The time that a report is about, and the equally long periods before it.

use std::time::{Duration, SystemTime};

/// The bars of a timeline.
pub const SLOTS: usize = 96;
/// The window itself, and the periods that it is compared with.
pub const PERIODS: usize = 29;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub since: SystemTime,
    pub until: SystemTime,
}

impl Window {
    pub(crate) fn length(&self) -> Duration {
        self.until.duration_since(self.since).unwrap_or_default().max(Duration::from_millis(1))
    }

    /// From 0 at its start to 1 at its end.
    pub(crate) fn share(&self, time: SystemTime) -> f64 {
        time.duration_since(self.since).unwrap_or_default().div_duration_f64(self.length()).min(1.0)
    }

    pub(crate) fn slot(&self, time: SystemTime) -> usize {
        ((self.share(time) * SLOTS as f64) as usize).min(SLOTS - 1)
    }

    /// 0 from its start on, 1 for the period before, and so on.
    pub(crate) fn period(&self, time: SystemTime) -> usize {
        self.since.duration_since(time).map_or(0, |before| before.div_duration_f64(self.length()).ceil() as usize)
    }
}
