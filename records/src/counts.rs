//! What stands in for records that were not written: counts past a quota, and gaps.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::attribute::{CAUSE, COUNT, COUNTED, HOST, PORT, PROGRAM, SINCE, VERDICT};
use crate::event::{Action, Event, Field};

/// The fields by which records are counted.
const KEY: [&str; 5] = [VERDICT, CAUSE, PROGRAM, HOST, PORT];
/// Further keys share one count, so that counts cannot flood either.
const MAX_KEYS: usize = 64;
const MAX_KEY_BYTES: usize = 256;

type Key = (&'static str, Vec<(&'static str, Field)>);

#[derive(Default)]
pub struct Counts {
    counted: BTreeMap<Key, (u64, SystemTime)>,
    lost: Option<(u64, SystemTime)>,
}

impl Counts {
    /// Counts records that a quota kept out. `field` gives their fields by name.
    pub fn count(&mut self, what: &'static str, records: u64, field: impl Fn(&str) -> Option<Field>) {
        let clipped = |name| match field(name)? {
            Field::Text(text) => Some((name, text[..text.floor_char_boundary(MAX_KEY_BYTES)].into())),
            other => Some((name, other)),
        };
        let mut key: Key = (what, KEY.into_iter().filter_map(clipped).collect());
        if self.counted.len() >= MAX_KEYS && !self.counted.contains_key(&key) {
            key.1.retain(|(name, _)| *name == VERDICT);
        }
        self.counted.entry(key).or_insert_with(|| (0, SystemTime::now())).0 += records;
    }

    /// Counts records whose write failed. With none, the gap stands for spans.
    pub fn lose(&mut self, records: u64, since: SystemTime) {
        let lost = self.lost.get_or_insert((0, since));
        *lost = (lost.0 + records, lost.1.min(since));
    }

    pub fn is_empty(&self) -> bool {
        self.counted.is_empty() && self.lost.is_none()
    }

    /// The records that say it all, after which counting starts anew.
    pub fn take(&mut self) -> Vec<Event> {
        let count = |((what, fields), (count, since)): (Key, (u64, SystemTime))| {
            let event = Event::new(Action::Count).with(COUNTED, what).with(COUNT, count).with(SINCE, since);
            fields.into_iter().fold(event, |event, (name, value)| event.with(name, value))
        };
        let gap = self.lost.take().map(|(count, since)| {
            Event::gap("unwritten", count).with(SINCE, since).message("the journal could not be written")
        });
        std::mem::take(&mut self.counted).into_iter().map(count).chain(gap).collect()
    }
}
