//! The container's files, seen from the host before anything is mounted. No link in the image leads out of it.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use keeper::open_in_root;
use oci_spec::runtime::{Mount, Spec};

use super::mounts::{host_source, is_writable};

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

    /// The content of a regular file of up to `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: usize) -> Option<Vec<u8>> {
        let found = self.find(path.as_ref())?;
        let size = found.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= limit as u64)?.len();
        let mut bytes = Vec::with_capacity(size as usize + 1);
        File::open(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()?.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Each writable directory mounted from the host, and those between it and `cwd`; parents first.
    pub fn repositories(&self, cwd: &Path) -> Vec<PathBuf> {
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

fn locate(path: &Path) -> Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))
}
