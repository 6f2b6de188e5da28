//! Copies a process's streams, each on a thread of its own, so that a stalled reader holds nothing else up.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

const BUFFER_BYTES: usize = 32 << 10;

/// Opens one end of a FIFO without waiting for the other.
pub fn open_fifo(path: &Path, write: bool) -> io::Result<File> {
    File::options().read(!write).write(write).custom_flags(libc::O_NONBLOCK).open(path)
}

pub enum Sink {
    Open(File),
    /// A FIFO whose reader has not come yet. What is written before then could be lost.
    Awaited(PathBuf),
}

impl Sink {
    pub fn fifo(path: &Path) -> io::Result<Self> {
        match open_fifo(path, true) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(Self::Awaited(path.into())),
            result => result.and_then(|_probe| Self::hold(path)).map(Self::Open),
        }
    }

    /// Opens for reading too, so that output waits while a client is detached or restarting.
    fn hold(path: &Path) -> io::Result<File> {
        File::options().read(true).write(true).open(path)
    }

    fn open(self) -> io::Result<File> {
        match self {
            Self::Open(file) => Ok(file),
            Self::Awaited(path) => File::options().write(true).open(&path).and_then(|_probe| Self::hold(&path)),
        }
    }
}

/// Copies until the client has no more to send, or the process no longer reads.
pub fn input(mut fifo: File, mut process: File) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while !wait(&fifo, PollFd::new(&process, PollFlags::empty()))? {
        match fifo.read(&mut buffer) {
            Ok(0) => break,
            Ok(len) => process.write_all(&buffer[..len])?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Copies until the last writer has gone. Once `stop` is closed, copies only what is already waiting.
pub fn output(mut process: &File, sink: Sink, stop: &PipeReader, in_hand: &RwLock<()>) -> io::Result<()> {
    let mut sink = sink.open()?;
    let mut buffer = vec![0; BUFFER_BYTES];
    while !wait(process, PollFd::new(stop, PollFlags::IN))? {
        let _in_hand = in_hand.read();
        match process.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(len) => sink.write_all(&buffer[..len])?,
            // How a terminal ends.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
    let _in_hand = in_hand.read();
    let mut rest = vec![0; ioctl_fionread(process)? as usize];
    process.read_exact(&mut rest)?;
    sink.write_all(&rest)
}

/// Output on its way to the client: still in the process's pipes, in a copier's hands, or unread in the FIFOs.
#[derive(Clone, Default)]
pub struct Backlog {
    pub pipes: Vec<Weak<File>>,
    /// Each copier shares this while it holds output.
    pub in_hand: Arc<RwLock<()>>,
    pub fifos: Vec<PathBuf>,
}

impl Backlog {
    /// Gives the client a second to read it. Told of the exit first, `ctr` drops a FIFO that it has not finished
    /// opening, and with it all the output of a short process.
    pub fn wait(&self) {
        let fifos: Vec<File> = self.fifos.iter().filter_map(|path| open_fifo(path, false).ok()).collect();
        let has_unread = |file: &File| ioctl_fionread(file).is_ok_and(|bytes| bytes > 0);
        let deadline = Instant::now() + Duration::from_secs(1);
        // In the order in which output moves, so that none slips between two looks.
        while Instant::now() < deadline
            && (self.pipes.iter().filter_map(Weak::upgrade).any(|pipe| has_unread(&pipe))
                || self.in_hand.try_write().is_err()
                || fifos.iter().any(has_unread))
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Waits for `source` or `end`, and says whether it was `end`.
fn wait(source: &File, end: PollFd) -> io::Result<bool> {
    let mut polled = [PollFd::new(source, PollFlags::IN), end];
    retry_on_intr(|| poll(&mut polled, None))?;
    Ok(!polled[1].revents().is_empty())
}
