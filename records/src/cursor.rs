//! A place in a stream, from which whole lines are read as they are.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::chain::Head;
use crate::stream::{Stream, about, if_present, segments};

/// The default is the start of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub segment: u32,
    pub offset: u64,
    /// The number of the last record before it.
    pub records: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub next: Cursor,
    /// Records that retention took before the cursor reached them.
    pub lost: u64,
}

impl Cursor {
    /// Appends whole lines to `lines` until they are `enough` bytes, or there are no more.
    pub fn read(self, run_dir: &Path, stream: Stream, enough: usize, lines: &mut Vec<u8>) -> io::Result<Batch> {
        let mut batch = Batch { next: Self { segment: self.segment.max(1), ..self }, lost: 0 };
        let goal = lines.len().saturating_add(enough.max(1));
        loop {
            let (path, cursor) = (stream.path(run_dir, batch.next.segment), &mut batch.next);
            // Asked first: a segment is complete once a later one has begun.
            let has_begun = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
            let later = segments(run_dir)?
                .into_iter()
                .filter(|later| later.stream == stream && later.number > cursor.segment)
                .find(|later| has_begun(&later.path));
            match if_present(File::open(&path)).map_err(about("read", &path))? {
                Some(file) => cursor.read_file(file, goal, lines).map_err(about("read", &path))?,
                None => {
                    if let Some(cut) = crate::retention::cut_of(run_dir, stream)?
                        && cut.segment >= cursor.segment
                    {
                        batch.lost += cut.head.records.saturating_sub(cursor.records);
                        *cursor = Self { segment: cut.segment + 1, offset: 0, records: cut.head.records };
                        continue;
                    }
                }
            }
            match later {
                Some(later) if lines.len() < goal => {
                    let segment = if path.exists() { cursor.segment + 1 } else { later.number };
                    *cursor = Self { segment, offset: 0, ..*cursor };
                }
                _ => return Ok(batch),
            }
        }
    }

    fn read_file(&mut self, mut file: File, goal: usize, lines: &mut Vec<u8>) -> io::Result<()> {
        if file.seek(SeekFrom::End(0))? <= self.offset {
            return Ok(());
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut file = BufReader::with_capacity(64 * 1024, file);
        while lines.len() < goal {
            let start = lines.len();
            file.read_until(b'\n', lines)?;
            if !lines[start..].ends_with(b"\n") {
                lines.truncate(start);
                break;
            }
            self.offset += (lines.len() - start) as u64;
            self.records = Head::of_line(&lines[start..]).map_or(self.records, |head| head.records);
        }
        Ok(())
    }
}
