//! The records that go in one request.

use std::io;
use std::path::Path;

use config::Include;
use records::transcode::Signal;
use records::{Cursor, Stream};

use super::debt::STREAMS;
use super::outlet::Outlet;
use super::select;

/// A batch passes this by a chunk and a line at most, and so stays under the 4 MiB that gRPC servers take.
pub const FULL_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// What a courier wants of a journal.
pub struct Order {
    pub signal: Signal,
    pub include: Vec<Include>,
    /// Lowered for a collector that finds requests too large.
    pub full_bytes: usize,
}

#[derive(Default)]
pub struct Batch {
    pub payload: Vec<u8>,
    pub lines: usize,
    /// Where the next batch begins.
    pub cursors: [Cursor; STREAMS.len()],
    pub is_full: bool,
    /// Records that retention took first.
    pub evicted: u64,
    /// Lines that cannot be read.
    pub damaged: u64,
}

impl Order {
    /// Takes from the box's own streams or from the workload's, never both: a collector rejects a request as a whole.
    pub fn fill(
        &self,
        run_dir: &Path,
        cursors: [Cursor; STREAMS.len()],
        is_workloads: bool,
        outlet: &dyn Outlet,
    ) -> io::Result<Batch> {
        let (mut batch, mut chunk) = (Batch { cursors, ..Batch::default() }, Vec::new());
        for (index, stream) in STREAMS.into_iter().enumerate() {
            let has_signal = match stream {
                Stream::Agent => true,
                Stream::Decisions => self.signal != Signal::Metrics,
                _ => self.signal == Signal::Logs,
            };
            while has_signal && matches!(stream, Stream::Output | Stream::Agent) == is_workloads && !batch.is_full {
                chunk.clear();
                let enough = CHUNK_BYTES.min(self.full_bytes);
                let read = batch.cursors[index].read(run_dir, stream, enough, &mut chunk)?;
                batch.cursors[index] = read.next;
                batch.evicted += read.lost;
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', &chunk) {
                    self.add(&mut batch, stream, &chunk[start..=end], outlet);
                    start = end + 1;
                }
                batch.is_full = batch.payload.len() >= self.full_bytes;
                if chunk.len() < enough {
                    break;
                }
            }
        }
        Ok(batch)
    }

    fn add(&self, batch: &mut Batch, stream: Stream, line: &[u8], outlet: &dyn Outlet) {
        // A line that a failed write tore already has its gap.
        if Signal::of_line(line) != Some(self.signal) || !line.ends_with(b"\"}\n") {
            return;
        }
        let selected = select::line(&self.include, stream, self.signal, line);
        match selected.and_then(|line| line.map(|line| outlet.add(&line, &mut batch.payload)).transpose()) {
            Ok(added) => batch.lines += usize::from(added.is_some()),
            Err(_) => batch.damaged += 1,
        }
    }
}
