//! Appends records to a run's journal, many in one write.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::event::{Connection, Decision, Reload, RunInfo, Visitor};
use crate::otlp::Json;
use crate::render::{Control, Renderer, Subject};
use crate::tail::last_entry;

const DECISION_SCOPE: &str = "agent-box.decisions";
const CONTROL_SCOPE: &str = "agent-box.control";
/// A line takes no more records once it is this long, as tools that read lines limit their length.
const FULL_LINE_BYTES: usize = 32 * 1024;
/// What the buffer shrinks to after a burst.
const KEPT_BUFFER_BYTES: usize = 256 * 1024;

/// The writer of a journal. One process has it at a time.
pub struct Journal {
    file: File,
    renderer: Renderer,
    staged: Json,
    /// Where in `staged` the line that still takes records begins.
    open_line: Option<usize>,
    /// The file may end in the middle of a line.
    maybe_torn: bool,
}

impl Journal {
    /// Continues after what `file` holds. It is open for reading and appending.
    pub fn new(file: File, run: &RunInfo) -> io::Result<Self> {
        let renderer = Renderer::new(run, last_entry(&file)?.map_or(0, |entry| entry.sequence));
        Ok(Self { file, renderer, staged: Json::default(), open_line: None, maybe_torn: true })
    }

    pub fn run_started(&mut self, policy_hash: &str) -> io::Result<()> {
        self.control(&Control::Started { policy: policy_hash })
    }

    pub fn run_ended(&mut self, failure: Option<&str>) -> io::Result<()> {
        self.control(&Control::Ended { failure })
    }

    pub fn reload(&mut self, reload: &Reload) -> io::Result<()> {
        self.control(&Control::Reload(*reload))
    }

    /// Renders what the decisions on a connection have in common.
    pub fn subject(&self, connection: &Connection) -> Subject {
        self.renderer.subject(connection)
    }

    /// Like [`Self::subject`], for a connection that comes in.
    pub fn visitor(&self, visitor: &Visitor) -> Subject {
        self.renderer.visitor(visitor)
    }

    /// Adds a decision to the next [`Self::commit`].
    pub fn stage(&mut self, subject: &Subject, decision: &Decision) {
        let start = *self.open_line.get_or_insert_with(|| {
            let start = self.staged.bytes.len();
            self.renderer.open_line(&mut self.staged, DECISION_SCOPE);
            start
        });
        self.renderer.decision(&mut self.staged, subject, decision);
        if self.staged.bytes.len() - start >= FULL_LINE_BYTES {
            self.close_line();
        }
    }

    /// Hands everything staged to the kernel. What fails is dropped, and leaves a gap in the sequence numbers.
    pub fn commit(&mut self) -> io::Result<()> {
        self.close_line();
        if self.staged.bytes.is_empty() {
            return Ok(());
        }
        let result = self.end_torn_line().and_then(|()| self.file.write_all(&self.staged.bytes));
        self.maybe_torn = result.is_err();
        self.staged.bytes.clear();
        self.staged.bytes.shrink_to(KEPT_BUFFER_BYTES);
        result
    }

    fn control(&mut self, control: &Control) -> io::Result<()> {
        self.close_line();
        self.renderer.open_line(&mut self.staged, CONTROL_SCOPE);
        self.renderer.control(&mut self.staged, control);
        Renderer::close_line(&mut self.staged);
        self.commit()
    }

    fn close_line(&mut self) {
        if self.open_line.take().is_some() {
            Renderer::close_line(&mut self.staged);
        }
    }

    fn end_torn_line(&mut self) -> io::Result<()> {
        if self.maybe_torn
            && let Some(offset) = self.file.metadata()?.len().checked_sub(1)
        {
            let mut last = [0];
            self.file.read_exact_at(&mut last, offset)?;
            if last != *b"\n" {
                self.file.write_all(b"\n")?;
            }
        }
        Ok(())
    }
}
