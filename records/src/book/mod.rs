//! The keeper's side of a run's records: every stream but the decisions, and the signatures on all of them.

mod life;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

pub use life::{amend, is_open, recover};

use crate::attribute::{CHECKPOINT, COUNT, INTERVAL, POLICY, SIGNATURE, SINCE};
use crate::counts::Counts;
use crate::event::{Action, Event, Field};
use crate::limits::{Limits, Quota};
use crate::render::{LOGS, Renderer};
use crate::seal::{Checkpoint, Key, Marks, Seal, State};
use crate::stream::Stream;
use crate::writer::{Progress, Writer};

const AGENT_SIGNAL: &str = "agent_signal";

pub struct Book {
    run_dir: PathBuf,
    key: Arc<Key>,
    limits: Limits,
    /// As it would be signed now.
    seal: Seal,
    /// How far the stored checkpoint goes.
    sealed: Option<Marks>,
    lanes: BTreeMap<Stream, Lane>,
    /// One for each kind of record, so that a build's program starts crowd out no finding.
    quotas: BTreeMap<&'static str, Quota>,
    counts: Counts,
    /// When the present segment of decisions was begun.
    decisions_since: Instant,
    /// A segment was completed, so retention may have work.
    pub has_rotated: bool,
    /// Retention can make no room, so all that a workload can cause is only counted.
    pub is_full: bool,
    _lock: File,
}

struct Lane {
    writer: Writer,
    renderer: Renderer,
    since: Instant,
}

impl Book {
    /// What cannot be written, or is past its quota, is counted for [`Self::write_counts`].
    pub fn record(&mut self, event: &Event) {
        let stream = event.action.stream();
        let is_metered = stream != Stream::Control && event.action != Action::Count;
        if let (Action::Reload, Some(policy)) = (event.action, event.text(POLICY)) {
            policy.clone_into(&mut self.seal.policy);
        }
        let kind = event.action.as_str();
        if is_metered && !self.has_room(stream, kind) {
            return self.counts.count(kind, 1, |name| event.field(name).cloned());
        }
        if self.write(event).is_err() {
            let stands_for = match event.field(COUNT) {
                Some(Field::Number(count)) => *count,
                _ => 1,
            };
            self.counts.lose(stands_for, event.time_in(SINCE).unwrap_or(event.time));
        }
    }

    /// Adds an OTLP export request in JSON to the agent's stream. False if it was counted instead.
    pub fn relay(&mut self, request: &[u8], records: u64) -> bool {
        let Some(open) = request.trim_ascii().strip_suffix(b"}").filter(|open| !open.contains(&b'\n')) else {
            return false;
        };
        let is_written = self.has_room(Stream::Agent, AGENT_SIGNAL)
            && self
                .append(Stream::Agent, AGENT_SIGNAL, |lane, _| {
                    lane.renderer.sequence += records;
                    lane.writer.staged.bytes.extend_from_slice(open);
                })
                .is_ok();
        if !is_written {
            self.counts.count(AGENT_SIGNAL, records, |_| None);
        }
        is_written
    }

    pub fn write_counts(&mut self) {
        self.counts.take().iter().for_each(|event| self.record(event));
    }

    pub fn heartbeat(&mut self, interval_seconds: u64) {
        let heartbeat = self.signed(Event::new(Action::Heartbeat).with(INTERVAL, interval_seconds));
        self.record(&heartbeat);
    }

    /// Takes the supervisor's word for how far it has written.
    pub fn decided(&mut self, progress: Progress) {
        let earlier = self.seal.streams.insert(Stream::Decisions, progress);
        if earlier.is_none_or(|earlier| earlier.segment != progress.segment) {
            self.decisions_since = Instant::now();
            self.has_rotated |= progress.segment > 1;
        }
    }

    /// The segment in which the supervisor is to go on, and its number, if it is time for one.
    pub fn next_segment(&mut self) -> Option<(u32, File)> {
        let progress = self.seal.streams.get(&Stream::Decisions)?;
        let number = self.limits.completes(progress, self.decisions_since).then_some(progress.segment + 1)?;
        Some((number, self.decisions(number).ok()?))
    }

    /// A segment for the supervisor, which marks the run as live for as long as it is open.
    pub fn decisions(&self, number: u32) -> io::Result<File> {
        let file = Stream::Decisions.create(&self.run_dir, number)?;
        // It fails when the segment is offered again, and the supervisor has it already.
        let _ = file.try_lock();
        Ok(file)
    }

    /// None if nothing was written since the last one.
    pub fn checkpoint(&mut self) -> Option<Checkpoint> {
        (self.sealed.as_ref() != Some(&self.seal.streams)).then(|| self.sign())
    }

    /// The last checkpoint could not be stored, so the next is due whether or not more is written.
    pub fn doubt_checkpoint(&mut self) {
        self.sealed = None;
    }

    fn sign(&mut self) -> Checkpoint {
        let before = self.sealed.replace(self.seal.streams.clone()).unwrap_or_default();
        let changed = self.seal.streams.iter().filter(|(stream, now)| before.get(stream) != Some(now));
        let run_dir = &self.run_dir;
        let segments = changed.flat_map(|(stream, now)| {
            (before.get(stream).map_or(1, |it| it.segment)..=now.segment).map(|number| stream.path(run_dir, number))
        });
        let (unsynced, is_first) = (segments.collect(), before.is_empty());
        Checkpoint { signed: self.key.sign(&self.seal), run_dir: run_dir.clone(), unsynced, is_first }
    }

    /// Puts a checkpoint in a record, so that exported copies hold it too.
    fn signed(&self, event: Event) -> Event {
        // Its form is not that of a seal, so it cannot be passed off as the latest one.
        let (run, streams) = (&self.seal.run, &self.seal.streams);
        let heads: BTreeMap<_, _> = streams.iter().map(|(stream, progress)| (stream, progress.head)).collect();
        let signed = self.key.sign(&serde_json::json!({
            "box": run.box_name, "run": run.run, "at": event.action, "heads": heads,
        }));
        event.with(CHECKPOINT, signed.statement.get()).with(SIGNATURE, signed.signature)
    }

    fn has_room(&mut self, stream: Stream, kind: &'static str) -> bool {
        !self.is_full && self.quotas.entry(kind).or_insert_with(|| self.limits.quota(stream)).has_room()
    }

    fn write(&mut self, event: &Event) -> io::Result<()> {
        let stream = Some(event.action.stream()).filter(|stream| *stream != Stream::Decisions);
        let stream = stream.ok_or(io::ErrorKind::InvalidInput)?;
        self.append(stream, event.action.as_str(), |Lane { writer, renderer, .. }, policy| {
            renderer.open_line(&mut writer.staged, LOGS);
            renderer.event(&mut writer.staged, event, event.text(POLICY).unwrap_or(policy));
            Renderer::close_line(&mut writer.staged);
        })
    }

    /// Writes the one line that `render` stages, given the policy in force.
    fn append(&mut self, stream: Stream, kind: &str, render: impl FnOnce(&mut Lane, &str)) -> io::Result<()> {
        let lane = match self.lanes.entry(stream) {
            Entry::Occupied(lane) => lane.into_mut(),
            Entry::Vacant(place) => {
                let mut written = self.seal.streams.get(&stream).copied().unwrap_or(Progress::START);
                // Retention may have taken all of an ended run's stream.
                if written.bytes > 0 && !stream.path(&self.run_dir, written.segment).exists() {
                    written = Progress { segment: written.segment + 1, bytes: 0, ..written };
                }
                place.insert(Lane {
                    writer: Writer::new(stream.create(&self.run_dir, written.segment)?, written),
                    renderer: Renderer::new(&self.seal.run, stream, written.head.records),
                    since: Instant::now(),
                })
            }
        };
        if self.limits.completes(&lane.writer.written, lane.since) {
            let number = lane.writer.written.segment + 1;
            lane.writer.rotate(stream.create(&self.run_dir, number)?);
            (lane.since, self.has_rotated) = (Instant::now(), true);
        }
        render(lane, &self.seal.policy);
        lane.writer.end_line(0, lane.renderer.sequence);
        if let Some(quota) = self.quotas.get_mut(kind) {
            quota.spend(lane.writer.staged.bytes.len());
        }
        lane.writer.commit()?;
        self.seal.streams.insert(stream, lane.writer.written);
        // No later checkpoint would cover what is added to a run that is over.
        if self.seal.state == State::Open { Ok(()) } else { self.sign().store() }
    }
}
