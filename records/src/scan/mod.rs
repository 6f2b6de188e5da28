//! Reads many records fast: only their flat attributes, in place, and several parts of a journal at once.

mod row;

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub use row::Row;

use crate::stream::{about, if_present};
use row::Splitter;

/// What one thread takes at a time.
const PIECE_BYTES: u64 = 16 << 20;
/// Small enough to stay in the processor's cache.
const BUFFER_BYTES: usize = 256 << 10;
/// No writer makes a longer line.
const MAX_LINE_BYTES: usize = 8 << 20;
/// Each has state of its own.
const MAX_THREADS: usize = 4;

/// What a scan finds.
pub enum Found<'a> {
    Log(&'a Row<'a>),
    Span(&'a Row<'a>),
    /// A line that holds something other than whole records.
    Damage(&'a Path),
    /// A last line without its end: torn, or else still being written.
    Unfinished(&'a Path),
}

/// Visits what the files hold, in order, with each file's label. One that has gone is passed over.
pub fn each<L: Copy>(files: &[(L, PathBuf)], mut visit: impl FnMut(L, Found)) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    files.iter().try_for_each(|(label, path)| read(path, 0, u64::MAX, &mut buffer, &mut |found| visit(*label, found)))
}

/// Like [`each`], in no order. Every thread starts with a state of its own, and returns it.
pub fn fold<L: Copy + Sync, S: Send>(
    files: &[(L, PathBuf)],
    start: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, L, Found) + Sync,
) -> io::Result<Vec<S>> {
    let mut pieces = Vec::new();
    for (label, path) in files {
        let length = if_present(path.metadata()).map_err(about("read", path))?.map_or(0, |file| file.len());
        pieces.extend((0..length).step_by(PIECE_BYTES as usize).map(|offset| (*label, path, offset)));
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut state, mut buffer) = (start(), vec![0; BUFFER_BYTES]);
        while let Some(&(label, path, offset)) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
            read(path, offset, offset + PIECE_BYTES, &mut buffer, &mut |found| visit(&mut state, label, found))?;
        }
        Ok(state)
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(pieces.len());
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let own = work();
        let others = others.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        std::iter::once(own).chain(others).collect()
    })
}

/// Visits the lines that start from `from` and before `to`.
fn read(path: &Path, from: u64, to: u64, buffer: &mut Vec<u8>, visit: &mut dyn FnMut(Found)) -> io::Result<()> {
    let Some(file) = if_present(File::open(path)).map_err(about("read", path))? else { return Ok(()) };
    let splitter = Splitter::new();
    // `offset` is that of the buffer's first byte.
    let (mut offset, mut filled, mut skips_line) = (from.saturating_sub(1), 0, from > 0);
    while offset < to {
        let length = file.read_at(&mut buffer[filled..], offset + filled as u64).map_err(about("read", path))?;
        if length == 0 {
            if filled > 0 && !skips_line {
                visit(Found::Unfinished(path));
            }
            break;
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &buffer[filled..filled + length]).map(|at| filled + at) {
            if offset + start as u64 >= to {
                return Ok(());
            }
            if !std::mem::take(&mut skips_line) && splitter.visit(&buffer[start..end], visit).is_none() {
                visit(Found::Damage(path));
            }
            start = end + 1;
        }
        filled += length;
        if start == 0 && filled == MAX_LINE_BYTES && !std::mem::replace(&mut skips_line, true) {
            visit(Found::Damage(path));
        }
        start = if skips_line { filled } else { start };
        buffer.copy_within(start..filled, 0);
        (offset, filled) = (offset + start as u64, filled - start);
        if filled == buffer.len() {
            buffer.resize(filled * 2, 0);
        }
    }
    Ok(())
}
