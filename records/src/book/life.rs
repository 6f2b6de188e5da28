//! How a run's records begin and end, in good order or by a crash.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use super::Book;
use crate::attribute::{KEY, NUMBER, POLICY, SINCE};
use crate::chain::Head;
use crate::decision::RunInfo;
use crate::event::Event;
use crate::limits::Limits;
use crate::retention;
use crate::seal::{Key, Marks, Newest, Seal, Signed, State};
use crate::stream::{Stream, about, box_of, segments, sorted_children, take_over};
use crate::tail::{last_line, latest};
use crate::writer::Progress;

impl Book {
    /// Begins a run in its empty folder with the record `started`, which names the policy. Nothing is synced yet.
    pub fn begin(run_dir: &Path, run: &RunInfo, key: Arc<Key>, limits: Limits, started: Event) -> io::Result<Self> {
        // What is left of a run that never began would look like one that was tampered with.
        Self::open(run_dir, run, key, limits, started).inspect_err(|_| drop(fs::remove_dir_all(run_dir)))
    }

    fn open(run_dir: &Path, run: &RunInfo, key: Arc<Key>, limits: Limits, started: Event) -> io::Result<Self> {
        let lock = File::open(run_dir).and_then(|dir| dir.lock().map(|()| dir)).map_err(about("lock", run_dir))?;
        let (box_dir, policy) = (box_of(run_dir), started.text(POLICY).unwrap_or_default().to_owned());
        let path = Newest::path(box_dir);
        let newest = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path);
        let newest = newest.and_then(|file| file.lock().map(|()| file)).map_err(about("write", &path))?;
        let number = next_number(box_dir, &key)?;
        let (streams, before_crash) = (Marks::new(), Marks::new());
        let seal = Seal { run: run.clone(), number, policy, state: State::Open, streams, before_crash };

        let mut book = Self::new(run_dir, key.clone(), limits, seal, lock);
        book.write(&started.with(NUMBER, number).with(KEY, hex::encode(key.public().0)))?;
        key.sign(&book.seal).store(&Seal::path(run_dir), false)?;
        // Written in place: some file systems flush a file that is renamed over another.
        let line = key.sign(&Newest { box_name: run.box_name.clone(), newest: run.run.clone(), number }).line();
        let stored = newest.write_all_at(line.as_bytes(), 0).and_then(|()| newest.set_len(line.len() as u64));
        stored.map_err(about("write", &path))?;
        Ok(book)
    }

    /// Writes the last record, and seals the run. A supervisor that did not finish may have had more to say.
    pub fn end(&mut self, ended: Event, has_supervisor_finished: bool) -> io::Result<()> {
        if !has_supervisor_finished {
            let gap = self.after_crash(&[Stream::Decisions], "supervisor")?;
            self.record(&gap);
        }
        self.write_counts();
        let written = self.write(&self.signed(Event { time: SystemTime::now(), ..ended }));
        self.seal.state = State::Ended;
        self.sign().store().and(written)
    }

    fn new(run_dir: &Path, key: Arc<Key>, limits: Limits, seal: Seal, lock: File) -> Self {
        Self {
            run_dir: run_dir.to_owned(),
            key,
            limits,
            seal,
            sealed: None,
            lanes: Default::default(),
            quotas: Default::default(),
            counts: Default::default(),
            decisions_since: Instant::now(),
            has_rotated: false,
            is_full: false,
            _lock: lock,
        }
    }

    /// Takes over a run whose keeper is gone, and closes it if that keeper did not.
    fn reopen(run_dir: &Path, key: &Arc<Key>) -> io::Result<Self> {
        let lock = take_over(run_dir).map_err(about("lock", run_dir))?;
        let path = Seal::path(run_dir);
        let seal = Signed::read(&path, Some(key.public()))?;
        let seal = seal.ok_or_else(|| about("read", &path)(io::ErrorKind::NotFound.into()))?;
        let mut book = Self::new(run_dir, key.clone(), Limits::NONE, seal, lock);
        if book.seal.state == State::Open {
            let gap = book.after_crash(&Stream::ALL, "keeper")?;
            book.seal.state = State::Crashed;
            book.write(&book.signed(gap))?;
        }
        Ok(book)
    }

    /// Takes streams as they are on the disk, less any torn last line, and returns the gap to record.
    fn after_crash(&mut self, streams: &[Stream], part: &str) -> io::Result<Event> {
        let since = latest(&self.run_dir)?.map_or_else(SystemTime::now, |entry| entry.time);
        let (all, mut torn) = (segments(&self.run_dir)?, 0);
        self.seal.before_crash = self.seal.streams.clone();
        for &stream in streams {
            let signed = self.seal.streams.get(&stream).copied().unwrap_or(Progress::START);
            let mut found = signed;
            for segment in all.iter().filter(|it| it.stream == stream && it.number >= signed.segment) {
                let last = last_line(&segment.path, Head::of_line)?;
                let bytes = last.map_or(0, |(_, end)| end);
                // What ends short of its checkpoint was cut, and is left for `verify` to find.
                if segment.number > signed.segment || bytes >= signed.bytes {
                    found = Progress { segment: segment.number, bytes, head: last.map_or(found.head, |it| it.0) };
                    if fs::metadata(&segment.path)?.len() > bytes {
                        File::options().write(true).open(&segment.path)?.set_len(bytes)?;
                        torn += 1;
                    }
                }
            }
            if found != signed {
                self.seal.streams.insert(stream, found);
            }
        }
        let message = format!("the {part} ended abruptly; spans, counts and events that it still held are lost");
        Ok(Event::gap("crash", torn).with(SINCE, since).message(message))
    }
}

/// Adds a record to a run whose keeper is gone, and seals it again.
pub fn amend(run_dir: &Path, key: &Arc<Key>, event: &Event) -> io::Result<()> {
    Book::reopen(run_dir, key)?.write(event)
}

/// Whether the run has yet to be closed: by its keeper, or after a crash by [`recover`].
pub fn is_open(run_dir: &Path) -> bool {
    matches!(Signed::read(&Seal::path(run_dir), None), Ok(Some(Seal { state: State::Open, .. })))
}

/// Closes a run that was left open with a gap record.
pub fn recover(run_dir: &Path, key: &Arc<Key>) -> io::Result<()> {
    Book::reopen(run_dir, key).map(drop)
}

fn next_number(box_dir: &Path, key: &Key) -> io::Result<u64> {
    if let Some(Newest { number, .. }) = Signed::read_valid(&Newest::path(box_dir), key)? {
        return Ok(number + 1);
    }
    let mut highest = retention::Taken::read_valid(box_dir, key)?.through;
    for run in sorted_children(&box_dir.join("runs"))? {
        highest = highest.max(Signed::read_valid(&Seal::path(&run), key)?.map_or(0, |seal: Seal| seal.number));
    }
    // The count was removed, and the newest runs may have gone with it. The hole keeps that visible.
    Ok(if highest == 0 { 1 } else { highest + 2 })
}
