//! A file of OTLP JSON lines, which boxes may share.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Uid, User};
use rustix::fs::OFlags;

use super::outlet::{Outcome, Outlet};
use crate::Paths;

const LOCK_WAIT: Duration = Duration::from_secs(1);

/// Resolves `~/` to the home of the boxes' owner.
pub fn locate(paths: &Paths, path: &str) -> Result<PathBuf> {
    let Some(rest) = path.strip_prefix("~/") else { return Ok(path.into()) };
    let home = match paths.rootless {
        true => paths.config.ancestors().nth(2).map(Path::to_owned),
        false => User::from_uid(Uid::from_raw(0))?.map(|root| root.dir),
    };
    Ok(home.with_context(|| format!("there is no home for {path}: write it from `/`"))?.join(rest))
}

pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
    file: File,
}

impl LogFile {
    pub fn open(path: PathBuf, max_bytes: u64) -> Result<Self> {
        path.parent().map_or(Ok(()), Paths::create_private)?;
        // In a folder that others can write, a link could lead root's writes anywhere.
        ensure!(!path.is_symlink(), "{} is a link: name the file itself", path.display());
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let file = File::options().read(true).append(true).create(true).mode(0o600).custom_flags(flags).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(file.metadata()?.is_file(), "{} is not a regular file: name one", path.display());
        Ok(Self { path, max_bytes, file })
    }

    /// Whoever can read the file can hold its lock, a workload too. One append is whole even without it.
    fn lock(&self) {
        let start = Instant::now();
        while matches!(self.file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < LOCK_WAIT {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// False if the path now leads elsewhere.
    fn append(&self, payload: &[u8]) -> io::Result<bool> {
        let own = self.file.metadata()?;
        if !self.path.metadata().is_ok_and(|named| (named.dev(), named.ino()) == (own.dev(), own.ino())) {
            return Ok(false);
        }
        if self.max_bytes > 0 && own.len() >= self.max_bytes {
            return fs::rename(&self.path, self.path.with_added_extension("1")).map(|()| false);
        }
        // A writer that was killed may have left half a line.
        let mut last = [b'\n'];
        own.len().checked_sub(1).map_or(Ok(()), |offset| self.file.read_exact_at(&mut last, offset))?;
        let ending: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
        let written = [ending, payload].into_iter().try_for_each(|bytes| (&self.file).write_all(bytes));
        written.map(|()| true).inspect_err(|_| drop(self.file.set_len(own.len())))
    }
}

impl Outlet for LogFile {
    fn add(&self, line: &[u8], payload: &mut Vec<u8>) -> Result<()> {
        payload.extend_from_slice(line);
        Ok(())
    }

    fn send(&mut self, payload: &[u8]) -> Result<Outcome> {
        for _ in 0..8 {
            self.lock();
            let appended = self.append(payload);
            self.file.unlock()?;
            if appended.with_context(|| format!("cannot write {}", self.path.display()))? {
                return Ok(Outcome::Taken(0, String::new()));
            }
            *self = Self::open(self.path.clone(), self.max_bytes)?;
        }
        bail!("{} is replaced each time that it is opened", self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_holds_the_lock_does_not_stop_the_records() {
        let shared = tempfile::NamedTempFile::new().unwrap();
        let reader = File::open(&shared).unwrap();
        reader.lock().unwrap();
        LogFile::open(shared.path().into(), 0).unwrap().send(b"1\n").unwrap();
        assert_eq!(fs::read_to_string(&shared).unwrap(), "1\n");
    }

    #[test]
    fn a_torn_line_is_ended_and_a_full_or_moved_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        let path = folder.path().join("a.jsonl");
        fs::write(&path, "torn").unwrap();
        let [mut one, mut other] = [(); 2].map(|()| LogFile::open(path.clone(), 8).unwrap());
        one.send(b"first\n").unwrap();
        other.send(b"2\n").unwrap();
        one.send(b"3\n").unwrap();
        assert_eq!([read("a.jsonl.1"), read("a.jsonl")], ["torn\nfirst\n", "2\n3\n"]);
        fs::rename(&path, folder.path().join("moved")).unwrap();
        one.send(b"4\n").unwrap();
        assert_eq!([read("moved"), read("a.jsonl")], ["2\n3\n", "4\n"]);
    }
}
