//! Appends chained lines to a stream, many in one write.

use std::fs::File;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::chain::Head;
use crate::otlp::Json;

/// What the buffer shrinks to after a burst.
const KEPT_BUFFER_BYTES: usize = 256 * 1024;

/// How far a stream has been written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub segment: u32,
    /// The length of that segment.
    pub bytes: u64,
    pub head: Head,
}

impl Progress {
    pub(crate) const START: Self = Self { segment: 1, bytes: 0, head: Head::START };
}

pub struct Writer {
    file: File,
    pub written: Progress,
    pub staged: Json,
    staged_head: Head,
    /// The file may go on past `written`, with part of a line.
    is_torn: bool,
}

impl Writer {
    /// `file` is open for appending, and ends at `written`.
    pub fn new(file: File, written: Progress) -> Self {
        Self { file, written, staged: Json::default(), staged_head: written.head, is_torn: false }
    }

    /// Ends the staged line that begins at `start`.
    pub fn end_line(&mut self, start: usize, records: u64) {
        self.staged_head.end_line(&mut self.staged.bytes, start, records);
    }

    /// Goes on in the next segment, which is empty.
    pub fn rotate(&mut self, file: File) {
        let _ = self.mend();
        (self.file, self.is_torn) = (file, false);
        self.written = Progress { segment: self.written.segment + 1, bytes: 0, head: self.written.head };
    }

    /// Hands the staged lines to the kernel. Those that fail are dropped, and the chain goes on from the last whole one.
    pub fn commit(&mut self) -> io::Result<()> {
        let mut done = 0;
        let mut result = self.mend();
        while result.is_ok() && done < self.staged.bytes.len() {
            match self.file.write(&self.staged.bytes[done..]) {
                Ok(0) => result = Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => result = Err(error),
            }
        }
        let whole = self.staged.bytes[..done].iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        self.written.bytes += whole as u64;
        self.written.head = match result {
            Ok(()) => self.staged_head,
            Err(_) => Head::of_line(&self.staged.bytes[..whole]).unwrap_or(self.written.head),
        };
        self.is_torn |= whole < done;
        self.discard();
        result.and(self.mend())
    }

    pub fn discard(&mut self) {
        self.staged_head = self.written.head;
        self.staged.bytes.clear();
        self.staged.bytes.shrink_to(KEPT_BUFFER_BYTES);
    }

    fn mend(&mut self) -> io::Result<()> {
        if self.is_torn {
            self.file.set_len(self.written.bytes)?;
            self.is_torn = false;
        }
        Ok(())
    }
}
