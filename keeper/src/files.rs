//! Reading files that may be huge, or may not be files.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// Reads `policy.yaml` or `box.toml`, and returns its text with what `parse` made of it.
pub fn load<T>(path: &Path, parse: fn(&str) -> Result<T, config::Error>) -> Result<(String, T)> {
    let mut bytes = Vec::new();
    read_up_to(path, config::MAX_FILE_BYTES + 1, &mut bytes)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let parsed = config::decode(bytes).and_then(|text| parse(&text).map(|value| (text, value)));
    parsed.map_err(|error| anyhow!(error.in_file(path)))
}

/// Never waits for a writer to open a FIFO.
fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
}

/// Half a policy is often valid YAML, and may lack its deny rules.
pub(crate) fn is_being_written(path: &Path) -> bool {
    open(path).is_ok_and(|file| netfence::sys::has_writer(file.as_fd()))
}

pub(crate) fn read_up_to(path: &Path, limit: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    let file = open(path)?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    file.take(limit as u64).read_to_end(bytes).map(drop)
}

/// Finds a path of a container, without opening what is there. No link leads out of `root`.
pub fn open_in_root(root: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let open = || openat2(&root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::IN_ROOT);
    // The kernel gives up on `..` whenever any mount or rename happens meanwhile.
    Ok(std::iter::repeat_with(open)
        .take(64)
        .find(|result| !matches!(result, Err(Errno::AGAIN)))
        .ok_or(Errno::AGAIN)??)
}
