//! The end of a journal, read without the rest.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::entry::{self, Entry};
use crate::reader::{is_journal, sorted_children};

/// The last readable record of the run in `run_dir`.
pub fn latest(run_dir: &Path) -> io::Result<Option<Entry>> {
    let newest = sorted_children(run_dir)?.into_iter().rfind(|file| is_journal(file));
    newest.map_or(Ok(None), |path| last_entry(&File::open(path)?))
}

/// Looks in a window that widens from the end of the file.
pub(crate) fn last_entry(file: &File) -> io::Result<Option<Entry>> {
    let length = file.metadata()?.len();
    let mut window = 16 * 1024;
    loop {
        let start = length.saturating_sub(window);
        let mut tail = vec![0; (length - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let last = tail.rsplit(|byte| *byte == b'\n').find_map(|line| entry::parse_line(line).ok()?.pop());
        if last.is_some() || start == 0 {
            return Ok(last);
        }
        window *= 4;
    }
}
