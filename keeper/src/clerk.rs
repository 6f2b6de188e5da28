//! The thread that does for the journal what may take time: checkpoints, heartbeats, counts and retention.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use config::Records;
use records::{Action, Event, Key, Limits, Swept, attribute};
use wire::FromKeeper;

use crate::{Desk, Paths};

/// How long new records wait for a checkpoint, and a grown box for retention.
const TICK: Duration = Duration::from_secs(1);
const COUNTS: Duration = Duration::from_secs(30);
const SWEEP: Duration = Duration::from_secs(3600);

pub fn limits(records: &Records) -> Limits {
    Limits { max_size: records.max_size, max_age: records.max_age, min_age: records.min_age }
}

pub struct Clerk {
    desk: Desk,
    key: Arc<Key>,
    records: Records,
    boxes_dir: PathBuf,
    /// The last trouble that was recorded, so that it is said once.
    trouble: String,
}

impl Clerk {
    /// The thread returns once the run is over.
    pub fn start(paths: &Paths, records: Records, desk: &Desk, key: Arc<Key>) -> io::Result<JoinHandle<()>> {
        let clerk = Self { desk: desk.clone(), key, records, boxes_dir: paths.journals(), trouble: String::new() };
        thread::Builder::new().name("clerk".into()).spawn(|| clerk.work())
    }

    fn work(mut self) {
        let [mut beat, mut counted, mut swept] = [Instant::now(); 3];
        let is_due = |last: &mut Instant, period| (last.elapsed() >= period).then(|| *last = Instant::now()).is_some();
        self.sweep(false);
        // A reader expects the default interval until a heartbeat states another.
        if self.records.heartbeat > Records::default().heartbeat {
            self.desk.book().heartbeat(self.records.heartbeat.as_secs());
        }
        while !self.desk.wait_for_end(TICK) {
            if is_due(&mut counted, COUNTS) {
                self.desk.book().write_counts();
            }
            if is_due(&mut beat, self.records.heartbeat) {
                self.desk.book().heartbeat(self.records.heartbeat.as_secs());
            }
            self.desk.follow_decisions(None);
            if is_due(&mut swept, SWEEP.min(self.records.max_age / 8)) || self.has_grown() {
                self.sweep(true);
            }
            let checkpoint = self.desk.book().checkpoint();
            if let Some(Err(error)) = checkpoint.map(|checkpoint| checkpoint.store()) {
                self.desk.book().doubt_checkpoint();
                self.complain(error);
            }
        }
        if self.has_grown() {
            self.sweep(true);
        }
    }

    fn has_grown(&self) -> bool {
        let book = self.desk.book();
        book.has_rotated || book.is_full
    }

    fn sweep(&mut self, has_grown: bool) {
        let box_dir = self.boxes_dir.join(&self.desk.run().box_name);
        let had_rotated = std::mem::take(&mut self.desk.book().has_rotated);
        match records::sweep(&box_dir, &self.key, limits(&self.records), has_grown) {
            Ok(Some(Swept { gap, is_full })) => {
                gap.into_iter().for_each(|gap| self.desk.record(gap));
                if std::mem::replace(&mut self.desk.book().is_full, is_full) != is_full {
                    self.desk.post(FromKeeper::JournalFull(is_full), vec![]);
                }
            }
            Ok(None) => self.desk.book().has_rotated |= had_rotated,
            Err(error) => self.complain(error),
        }
        records::sweep_idle(&self.boxes_dir, &self.key).unwrap_or_else(|error| self.complain(error));
    }

    fn complain(&mut self, error: io::Error) {
        if std::mem::replace(&mut self.trouble, error.to_string()) != self.trouble {
            self.desk.record(Event::new(Action::Diagnostic).with(attribute::PART, "keeper").refused(&self.trouble));
        }
    }
}
