//! The supervisor's side of a run's records: decisions, many in one write, and their spans.

use std::fs::File;
use std::io;
use std::time::SystemTime;

use crate::attribute;
use crate::counts::Counts;
use crate::decision::{Connection, Decision, RunInfo, Verdict, Visitor};
use crate::event::{Action, Event};
use crate::limits::{Limits, Quota};
use crate::otlp::Json;
use crate::render::{Ending, LOGS, Renderer, SPANS, Span, Subject};
use crate::stream::Stream;
use crate::writer::{Progress, Writer};

/// A line takes no more records once it is this long, as tools that read lines limit their length.
const FULL_LINE_BYTES: usize = 32 * 1024;
/// How far a segment may outgrow its size while the next is awaited: seconds of the fastest traffic.
const OVERRUN_BYTES: u64 = 512 << 20;

pub struct Journal {
    writer: Writer,
    renderer: Renderer,
    segment_bytes: u64,
    /// Where the staged line that still takes records begins.
    open_line: Option<usize>,
    /// The number of the last record that a commit has dealt with.
    committed: u64,
    spans: Json,
    denials: Quota,
    counts: Counts,
    /// Retention can make no room, so every commit fails.
    pub is_full: bool,
}

impl Journal {
    /// `file` is the first segment of the run's decisions.
    pub fn new(file: File, run: &RunInfo, limits: &Limits) -> Self {
        Self {
            writer: Writer::new(file, Progress::START),
            renderer: Renderer::new(run, Stream::Decisions, 0),
            segment_bytes: limits.segment_bytes(),
            open_line: None,
            committed: 0,
            spans: Json::default(),
            denials: limits.quota(Stream::Decisions),
            counts: Counts::default(),
            is_full: false,
        }
    }

    /// Renders what the decisions on a connection have in common.
    pub fn subject(&self, connection: &Connection) -> Subject {
        self.renderer.subject(connection)
    }

    /// Like [`Self::subject`], for a connection that comes in.
    pub fn visitor(&self, visitor: &Visitor) -> Subject {
        self.renderer.visitor(visitor)
    }

    /// Adds a decision to the next [`Self::commit`]. A denial past the quota is only counted, and has no span.
    pub fn stage(&mut self, subject: &Subject, decision: &Decision) -> Option<Span> {
        let is_denial = decision.verdict == Verdict::Denied;
        if is_denial && !self.denials.has_room() {
            self.count(subject, decision);
            return None;
        }
        let staged = &mut self.writer.staged;
        let before = staged.bytes.len();
        let start = *self.open_line.get_or_insert_with(|| {
            self.renderer.open_line(staged, LOGS);
            before
        });
        let span = self.renderer.decision(staged, subject, decision);
        if is_denial {
            self.denials.spend(staged.bytes.len() - before);
        }
        if staged.bytes.len() - start >= FULL_LINE_BYTES {
            self.close_line();
        }
        Some(span)
    }

    /// Spans gate nothing, so they wait until they fill a line, or for [`Self::stage_spans`].
    pub fn end_span(&mut self, span: &Span, ending: Ending) {
        self.renderer.end_span(&mut self.spans, span, ending);
        if self.spans.bytes.len() >= FULL_LINE_BYTES {
            self.stage_spans();
        }
    }

    pub fn stage_spans(&mut self) {
        if self.spans.bytes.is_empty() {
            return;
        }
        self.close_line();
        let start = self.writer.staged.bytes.len();
        self.renderer.open_line(&mut self.writer.staged, SPANS);
        self.writer.staged.bytes.append(&mut self.spans.bytes);
        self.open_line = Some(start);
        self.close_line();
    }

    /// Hands everything staged to the kernel. What fails is dropped, and counted for a gap record.
    pub fn commit(&mut self) -> io::Result<()> {
        self.close_line();
        let has_staged = !self.writer.staged.bytes.is_empty();
        let result = if self.is_full {
            Err(io::Error::other("it is full of recent records; raise max_size under [records] in box.toml"))
        } else if self.writer.written.bytes > self.segment_bytes + OVERRUN_BYTES {
            Err(io::Error::other("the keeper has not rotated it"))
        } else {
            self.writer.commit()
        };
        if result.is_err() && has_staged {
            self.writer.discard();
            let kept = self.committed.max(self.writer.written.head.records);
            self.counts.lose(self.renderer.sequence - kept, SystemTime::now());
        }
        self.committed = self.renderer.sequence;
        result
    }

    /// Writes an event that would be the keeper's to record, were it alive.
    pub fn record_alone(&mut self, event: &Event, policy: &str) -> io::Result<()> {
        self.close_line();
        self.open_line = Some(self.writer.staged.bytes.len());
        self.renderer.open_line(&mut self.writer.staged, LOGS);
        self.renderer.event(&mut self.writer.staged, event, policy);
        self.commit()
    }

    /// Goes on in this segment, if it is the next.
    pub fn rotate(&mut self, number: u32, file: File) {
        if number == self.writer.written.segment + 1 {
            self.writer.rotate(file);
        }
    }

    pub fn progress(&self) -> Progress {
        self.writer.written
    }

    pub fn needs_segment(&self) -> bool {
        self.writer.written.bytes >= self.segment_bytes
    }

    /// Counts records for a gap.
    pub fn lose(&mut self, records: u64, since: SystemTime) {
        self.counts.lose(records, since);
    }

    pub fn has_counts(&self) -> bool {
        !self.counts.is_empty()
    }

    /// The denials that were counted and the records that were lost since the last call.
    pub fn take_counts(&mut self) -> Vec<Event> {
        self.counts.take()
    }

    fn count(&mut self, subject: &Subject, decision: &Decision) {
        let action = decision.request.map_or(subject.action, |_| Action::Request);
        self.counts.count(action.as_str(), 1, |name| match name {
            attribute::VERDICT => Some(decision.verdict.as_str().into()),
            attribute::CAUSE => decision.reason.map(|reason| reason.cause.into()),
            attribute::PROGRAM => subject.party.program.as_ref().map(Into::into),
            attribute::HOST => Some((&subject.party.host).into()),
            attribute::PORT => Some(subject.party.port.into()),
            _ => None,
        });
    }

    fn close_line(&mut self) {
        if let Some(start) = self.open_line.take() {
            Renderer::close_line(&mut self.writer.staged);
            self.writer.end_line(start, self.renderer.sequence);
        }
    }
}
