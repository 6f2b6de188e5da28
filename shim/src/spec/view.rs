//! The container's files, seen from the host before anything is mounted. No link in the image leads out of it.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use keeper::open_in_root;
use netfence::confine::Identity;
use oci_spec::runtime::{Mount, Spec};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, fchmod, mkdirat, openat, openat2, readlinkat, unlinkat};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::mounts::{host_source, is_writable};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

pub struct View {
    pub root: File,
    mounts: Vec<Mount>,
}

impl View {
    pub fn new(spec: &Spec) -> Result<Self> {
        let root = spec.root().as_ref().context("the spec has no root")?.path();
        Ok(Self { root: locate(root)?, mounts: spec.mounts().clone().unwrap_or_default() })
    }

    /// The mount that holds `path`, if the image does not.
    pub fn mount_of(&self, path: &Path) -> Option<&Mount> {
        self.mounts.iter().rfind(|mount| path.starts_with(mount.destination()))
    }

    /// Finds a file without opening it: it may be a device or a FIFO.
    fn find(&self, path: &Path) -> Option<File> {
        let Some(mount) = self.mount_of(path) else { return Some(open_in_root(&self.root, path).ok()?.into()) };
        let source = locate(host_source(mount)?).ok()?;
        match path.strip_prefix(mount.destination()).ok()? {
            rest if rest.as_os_str().is_empty() => Some(source),
            rest => Some(open_in_root(source, rest).ok()?.into()),
        }
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> Option<Metadata> {
        self.find(path.as_ref())?.metadata().ok()
    }

    pub fn is_empty(&self, directory: &Path) -> bool {
        self.find(directory).is_some_and(|found| fs::read_dir(handle(&found)).is_ok_and(|mut it| it.next().is_none()))
    }

    /// The content of a regular file of up to `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: usize) -> Option<Vec<u8>> {
        let found = self.find(path.as_ref())?;
        let size = found.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= limit as u64)?.len();
        let mut bytes = Vec::with_capacity(size as usize + 1);
        File::open(handle(&found)).ok()?.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// The real path of something that exists. Links are followed from one mount to another, as in the container.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let path = path.as_ref();
        // Most paths have no link and meet no mount, and one call settles those.
        let is_plain = path.is_absolute() && !path.components().any(|name| name == Component::ParentDir);
        if is_plain && self.mount_of(path).is_none() && self.mounts_in(path).next().is_none() {
            let flags = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            match openat2(&self.root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), flags) {
                Ok(_) => return Some(path.components().collect()),
                Err(Errno::NOENT) => return None,
                Err(_) => {}
            }
        }
        let mut links_left = MAX_LINKS;
        self.follow("/".into(), path, &mut links_left)
    }

    fn follow(&self, mut real: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::RootDir => real = "/".into(),
                Component::ParentDir => drop(real.pop()),
                // The runtime makes whatever is missing on the way to a mount.
                Component::Normal(name) if self.leads_to_mount(&real.join(name)) => real.push(name),
                Component::Normal(name) => match readlinkat(self.find(&real)?, name, Vec::new()) {
                    Ok(target) => {
                        *links_left = links_left.checked_sub(1)?;
                        real = self.follow(real, Path::new(&OsString::from_vec(target.into_bytes())), links_left)?;
                    }
                    Err(Errno::INVAL) => real.push(name),
                    Err(_) => return None,
                },
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Some(real)
    }

    fn leads_to_mount(&self, path: &Path) -> bool {
        self.mounts_in(path).any(|destination| destination == path || self.find(path).is_none())
    }

    /// Where something is mounted at or beneath `path`.
    fn mounts_in(&self, path: &Path) -> impl Iterator<Item = &PathBuf> {
        self.mounts.iter().map(Mount::destination).filter(move |destination| destination.starts_with(path))
    }

    /// Up to `limit` of a directory's entries, and what is mounted in it.
    pub fn list(&self, path: &Path, limit: usize) -> Vec<PathBuf> {
        let entries = self.find(path).and_then(|found| fs::read_dir(handle(&found)).ok());
        let entries = entries.into_iter().flatten().flatten().take(limit).map(|entry| path.join(entry.file_name()));
        entries.chain(self.mounts_in(path).filter(|mounted| mounted.parent() == Some(path)).cloned()).collect()
    }

    /// Whether `path` is in the container's own layer, or would be if it were made.
    pub fn is_in_layer(&self, path: &Path) -> bool {
        path.ancestors().find_map(|above| self.resolve(above)).is_some_and(|real| self.mount_of(&real).is_none())
    }

    /// Opens a regular file of the container's own layer for writing. `real` has no links.
    pub fn edit(&self, real: &Path) -> Option<File> {
        let found = self.find(real).filter(|_| self.mount_of(real).is_none())?;
        found.metadata().ok().filter(Metadata::is_file)?;
        File::options().write(true).open(handle(&found)).ok()
    }

    /// Removes a file from the container's own layer. `real` has no links.
    pub fn remove(&self, real: &Path) -> Option<()> {
        let parent = self.find(real.parent()?).filter(|_| self.mount_of(real).is_none())?;
        unlinkat(parent, real.file_name()?, AtFlags::empty()).ok()
    }

    /// The real path of a file, which is made if it is missing, empty and with the directories above it, for `owner`.
    /// In a mount, that happens only where `owner` could do the same.
    pub fn create(&self, path: &Path, owner: Identity) -> Option<PathBuf> {
        let (existing, mut real) = path.ancestors().find_map(|above| Some((above, self.resolve(above)?)))?;
        let missing = path.strip_prefix(existing).ok()?;
        if missing.as_os_str().is_empty() {
            return Some(real);
        }
        let mut parent = self.find(&real)?;
        let is_open = |mount| is_writable(mount) && parent.metadata().is_ok_and(|found| found.uid() == owner.uid);
        if !self.mount_of(&real).is_none_or(is_open) || missing.components().any(|name| name == Component::ParentDir) {
            return None;
        }
        let mut names = missing.iter().peekable();
        while let Some(name) = names.next() {
            parent = make(&parent, name.as_ref(), names.peek().is_some(), owner).ok()?;
            real.push(name);
        }
        Some(real)
    }

    /// Each writable directory mounted from the host, and those between it and `cwd`; parents first.
    pub fn shared_directories(&self, cwd: &Path) -> Vec<PathBuf> {
        let is_shared = |mount: &&Mount| is_writable(mount) && host_source(mount).is_some_and(Path::is_dir);
        let mut found: Vec<PathBuf> =
            self.mounts.iter().filter(is_shared).map(|mount| mount.destination().clone()).collect();
        found
            .extend(cwd.ancestors().filter(|path| self.mount_of(path).filter(is_shared).is_some()).map(Path::to_owned));
        found.sort();
        found.dedup();
        found
    }
}

/// Fails if anything, even a link, has that name.
fn make(parent: &File, name: &Path, is_directory: bool, owner: Identity) -> io::Result<File> {
    let (mode, flags) = if is_directory { (0o755, OFlags::DIRECTORY) } else { (0o644, OFlags::CREATE | OFlags::EXCL) };
    if is_directory {
        mkdirat(parent, name, Mode::RWXU)?;
    }
    let made = File::from(openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
    // In a shared folder, somebody may have put a directory of another's in the new one's place.
    if ![owner.uid, geteuid().as_raw()].contains(&made.metadata()?.uid())
        || fs::read_dir(handle(&made)).is_ok_and(|mut entries| entries.next().is_some())
    {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    fchmod(&made, Mode::from_raw_mode(mode))?;
    fchown(&made, Some(owner.uid), Some(owner.gid))?;
    Ok(made)
}

/// A path to what was found, whatever has happened to its name since.
fn handle(found: &File) -> String {
    format!("/proc/self/fd/{}", found.as_raw_fd())
}

fn locate(path: &Path) -> Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}
