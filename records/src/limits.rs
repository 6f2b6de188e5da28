//! How much a box keeps, and the quotas that follow from it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::stream::Stream;
use crate::writer::Progress;

/// A quota that was used up is whole again after this long.
const REFILL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Of all the runs of a box, in bytes.
    pub max_size: u64,
    pub max_age: Duration,
    /// No lack of room evicts a younger record of the box's own.
    pub min_age: Duration,
}

impl Limits {
    pub const NONE: Self = Self { max_size: 1 << 60, max_age: Duration::MAX, min_age: Duration::ZERO };

    /// Whether a segment that was begun at `since` is to take no more. Only whole segments are ever removed.
    pub(crate) fn completes(&self, written: &Progress, since: Instant) -> bool {
        written.bytes >= self.segment_bytes() || (written.bytes > 0 && since.elapsed() >= self.max_age / 8)
    }

    pub(crate) fn segment_bytes(&self) -> u64 {
        (self.max_size / 64).min(64 << 20)
    }

    /// A share of the box's room at once, and as much again each hour. Of decisions, only denials spend it.
    pub(crate) fn quota(&self, stream: Stream) -> Quota {
        let share = if matches!(stream, Stream::Output | Stream::Agent) { 64 } else { 256 };
        let most = (self.max_size / share) as f64;
        Quota { most, left: most, as_of: Instant::now() }
    }
}

/// A bucket of bytes.
pub struct Quota {
    most: f64,
    left: f64,
    as_of: Instant,
}

impl Quota {
    pub fn has_room(&mut self) -> bool {
        let since = std::mem::replace(&mut self.as_of, Instant::now());
        self.left = self.most.min(self.left + self.most * (self.as_of - since).div_duration_f64(REFILL));
        self.left > 0.0
    }

    pub fn spend(&mut self, bytes: usize) {
        self.left -= bytes as f64;
    }
}
