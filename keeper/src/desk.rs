//! The handle by which any thread of the keeper records an event, or speaks to the supervisor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use records::{Book, Event, Progress, RunInfo};
use rustix::event::{EventfdFlags, eventfd};
use wire::{FromKeeper, is_readable};

use crate::proposals::Case;

/// With what to record once it is sent.
type Letter = (FromKeeper, Vec<OwnedFd>, Option<Event>);

#[derive(Clone)]
pub struct Desk(Arc<Shared>);

struct Shared {
    run: RunInfo,
    folder: PathBuf,
    book: Mutex<Book>,
    outbox: Mutex<Vec<Letter>>,
    proposals: Mutex<Vec<Case>>,
    /// Readable while the outbox holds something.
    posted: OwnedFd,
    ended: OwnedFd,
}

impl Desk {
    pub(crate) fn new(run: &RunInfo, folder: PathBuf, book: Book) -> io::Result<Self> {
        let flag = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let (run, book, outbox) = (run.clone(), book.into(), Mutex::default());
        Ok(Self(Arc::new(Shared {
            run,
            folder,
            book,
            outbox,
            proposals: Mutex::default(),
            posted: flag()?,
            ended: flag()?,
        })))
    }

    pub fn run(&self) -> &RunInfo {
        &self.0.run
    }

    /// The run's records are here.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// Writes at once, whatever the supervisor does. What fails becomes a gap, and what is past its quota a count.
    pub fn record(&self, event: Event) {
        self.book().record(&event);
    }

    /// Keeps an OTLP export request of the agent's, in JSON, that holds so many `records`. False if it was only counted.
    pub fn relay(&self, request: &[u8], records: u64) -> bool {
        self.book().relay(request, records)
    }

    /// Has the keeper's loop send this to the supervisor at once.
    pub fn post(&self, message: FromKeeper, descriptors: Vec<OwnedFd>) {
        self.queue((message, descriptors, None));
    }

    /// Records `event` once `message` is sent, so that no request which follows the record has the old value.
    pub fn announce(&self, message: FromKeeper, event: Event) {
        self.queue((message, Vec::new(), Some(event)));
    }

    fn queue(&self, letter: Letter) {
        lock(&self.0.outbox).push(letter);
        raise(&self.0.posted);
    }

    /// Readable once the workload and the other parts are gone.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.0.ended.as_fd()
    }

    /// Sleeps for `limit`, or until the run is over. Returns whether it is.
    pub fn wait_for_end(&self, limit: Duration) -> bool {
        is_readable(self.ended(), limit)
    }

    pub(crate) fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.0.book)
    }

    /// Notes how far the supervisor has written, if it has said, and hands it the next segment if one is due.
    pub(crate) fn follow_decisions(&self, progress: Option<Progress>) {
        let mut book = self.book();
        progress.into_iter().for_each(|progress| book.decided(progress));
        if let Some((number, file)) = book.next_segment() {
            self.post(FromKeeper::Segment(number), vec![file.into()]);
        }
    }

    /// Those that have arrived since the loop last looked.
    pub(crate) fn proposals(&self) -> MutexGuard<'_, Vec<Case>> {
        lock(&self.0.proposals)
    }

    pub(crate) fn posted(&self) -> BorrowedFd<'_> {
        self.0.posted.as_fd()
    }

    pub(crate) fn take_posted(&self) -> Vec<Letter> {
        let _ = rustix::io::read(&self.0.posted, &mut [0; 8]);
        std::mem::take(&mut lock(&self.0.outbox))
    }

    pub(crate) fn end(&self) {
        raise(&self.0.ended);
    }
}

fn raise(flag: &OwnedFd) {
    // It fails only when the counter is full, and so readable.
    let _ = rustix::io::write(flag, &1u64.to_ne_bytes());
}

/// A thread that panics must not keep the others from recording.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
