//! What `/proc/PID/status` says of a thread. The broker's root directory is the host's `/proc`.

use std::fs::File;
use std::io::{self, Read};

use rustix::io::Errno;
use rustix::process::{getgid, getuid};

pub struct Status {
    pub process: i32,
    pub parent: i32,
    text: String,
}

/// A signal that a held call keeps from being handled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// The thread will look for a handler as soon as its call returns.
    Own,
    /// It was sent to the process, which has other threads to take it.
    Shared,
}

impl Status {
    pub fn of(thread: i32) -> io::Result<Self> {
        // Sized for one read: the file reports no length.
        let mut bytes = Vec::with_capacity(4096);
        File::open(format!("/{thread}/status"))?.take(u64::MAX).read_to_end(&mut bytes)?;
        let status = Self { process: 0, parent: 0, text: String::from_utf8_lossy(&bytes).into_owned() };
        let number = |name| status.words(name).next().and_then(|word| word.parse().ok()).ok_or(Errno::SRCH);
        Ok(Self { process: number("Tgid:")?, parent: number("PPid:")?, ..status })
    }

    pub fn signal(&self) -> Option<Signal> {
        let is_pending = |name| self.mask(name) & !self.mask("SigBlk:") != 0;
        let is_alone = self.words("Threads:").eq(["1"]);
        match (is_pending("SigPnd:"), is_pending("ShdPnd:")) {
            (false, false) => None,
            (false, true) if !is_alone => Some(Signal::Shared),
            _ => Some(Signal::Own),
        }
    }

    /// Whether file modes treat the thread as they treat this process.
    pub fn has_our_rights(&self) -> bool {
        let all = |name, id: u32| self.words(name).all(|word| word.parse() == Ok(id));
        let (uid, gid) = (getuid().as_raw(), getgid().as_raw());
        all("Uid:", uid) && all("Gid:", gid) && all("Groups:", gid) && self.mask("CapEff:") == 0
    }

    fn mask(&self, name: &str) -> u64 {
        self.words(name).next().and_then(|word| u64::from_str_radix(word, 16).ok()).unwrap_or(0)
    }

    fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        self.text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().split_whitespace()
    }
}
