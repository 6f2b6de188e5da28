//! Notices that a box's files have changed.
//!
//! They are polled: that follows a link swapped at any depth, works on every file system, and takes none of the 128
//! inotify instances that a user has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use config::Policy;

/// Device, inode, length and the time of the last change; none for a missing file.
type Stamp = Option<(u64, u64, u64, i64, i64)>;

/// In polls of a file that is settling.
const PATIENCE: u32 = 20;

#[derive(Clone)]
pub struct Polled {
    pub path: PathBuf,
    seen: Stamp,
    is_new: bool,
    /// How many polls in a row have found a writer.
    held: u32,
}

impl Polled {
    /// Call before reading the file, so that no change falls in between.
    pub fn new(path: PathBuf) -> Self {
        Self { seen: stamp(&path), path, is_new: false, held: 0 }
    }

    /// Whether a change has been seen, and is likely to be complete soon.
    pub fn is_settling(&self) -> bool {
        self.is_new && self.held < PATIENCE
    }

    /// True once, when a writer has held a change back for too long to go unsaid.
    pub fn is_held_back(&self) -> bool {
        self.held == PATIENCE
    }

    /// True once for each change, when the file has stayed as it is since the last poll and no one is writing it.
    pub fn has_changed(&mut self) -> bool {
        let now = stamp(&self.path);
        if std::mem::replace(&mut self.seen, now) != now {
            (self.is_new, self.held) = (true, 0);
            return false;
        }
        let is_ready = self.is_new && !crate::files::is_being_written(&self.path);
        self.is_new &= !is_ready;
        self.held = if self.is_new { self.held.saturating_add(1) } else { 0 };
        is_ready
    }

    /// Whether the file is still as [`Self::has_changed`] found it, so that what was read since is whole.
    pub fn is_unchanged(&self) -> bool {
        stamp(&self.path) == self.seen
    }
}

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Names the sections of `new` that a run which started with `first` cannot take up.
pub fn needs_restart(first: &Policy, new: &Policy) -> Option<String> {
    let sections = [
        ("filesystem_policy", first.filesystem() != new.filesystem()),
        ("landlock", first.landlock_required() != new.landlock_required()),
        ("process", (first.run_as_user(), first.run_as_group()) != (new.run_as_user(), new.run_as_group())),
    ];
    let changed: Vec<&str> = sections.iter().filter(|(_, differs)| *differs).map(|(name, _)| *name).collect();
    (!changed.is_empty()).then(|| format!("the change to {} needs a restart of the container", changed.join(" and ")))
}
