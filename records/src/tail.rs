//! The end of a journal, read without the rest.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::entry::{self, Entry};
use crate::stream::{Stream, about, if_present, segments};

/// The last readable record of the run in `run_dir`.
pub fn latest(run_dir: &Path) -> io::Result<Option<Entry>> {
    let (all, mut lasts) = (segments(run_dir)?, Vec::new());
    for stream in all.chunk_by(|a, b| a.stream == b.stream).filter(|stream| stream[0].stream != Stream::Agent) {
        let last = |path| last_line(path, |line| entry::parse_line(line).ok()?.pop()).transpose();
        lasts.extend(stream.iter().rev().find_map(|segment| last(&segment.path)).transpose()?);
    }
    Ok(lasts.into_iter().map(|(entry, _)| entry).max_by_key(|entry| entry.time))
}

/// The last whole line that `parse` accepts, and where it ends. Looks in a window that widens from the file's end.
pub(crate) fn last_line<T>(path: &Path, parse: impl Fn(&[u8]) -> Option<T>) -> io::Result<Option<(T, u64)>> {
    let search = |file: File| {
        let length = file.metadata()?.len();
        let mut window = 16 * 1024;
        loop {
            let start = length.saturating_sub(window);
            let mut tail = vec![0; (length - start) as usize];
            file.read_exact_at(&mut tail, start)?;
            let mut end = length;
            for line in tail.split_inclusive(|byte| *byte == b'\n').rev() {
                if let Some(found) = line.ends_with(b"\n").then(|| parse(line)).flatten() {
                    return Ok(Some((found, end)));
                }
                end -= line.len() as u64;
            }
            if start == 0 {
                return Ok(None);
            }
            window *= 4;
        }
    };
    Ok(if_present(File::open(path).and_then(search)).map_err(about("read", path))?.flatten())
}
