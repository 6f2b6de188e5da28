//! The parts of a policy that are fixed at start: files and the user.

use std::path::{Component, Path, PathBuf};

use super::{
    schema::{self, Text},
    yaml::Located,
};
use crate::{Error, text::clip};

const BASELINE_READ: [&str; 7] = ["/usr", "/lib", "/etc", "/app", "/proc", "/var/log", "/dev/urandom"];
const BASELINE_WRITE: [&str; 2] = ["/tmp", "/dev/null"];

/// The files that the workload may use. Paths are absolute, and hold no `..`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filesystem {
    /// Readable and executable.
    pub read_only: Vec<PathBuf>,
    /// Writable too. Never `/`.
    pub read_write: Vec<PathBuf>,
    /// Whether the working directory is writable.
    pub include_workdir: bool,
}

impl Filesystem {
    /// What a policy without the section may write, beside the working directory, the home and writable mounts.
    pub const DEFAULT_WRITE: [&str; 10] = [
        "/tmp",
        "/var/tmp",
        "/dev/null",
        "/dev/zero",
        "/dev/full",
        "/dev/random",
        "/dev/urandom",
        "/dev/tty",
        "/dev/ptmx",
        "/dev/console",
    ];

    pub(super) fn compile(raw: schema::Filesystem, has_network_rules: bool) -> Result<Self, Error> {
        let mut filesystem = Self {
            read_only: raw.read_only.iter().map(absolute).collect::<Result<_, _>>()?,
            read_write: raw.read_write.iter().map(writable).collect::<Result<_, _>>()?,
            include_workdir: raw.include_workdir,
        };
        if has_network_rules {
            filesystem.read_only.extend(filesystem.unlisted(&BASELINE_READ));
            filesystem.read_write.extend(filesystem.unlisted(&BASELINE_WRITE));
        }
        Ok(filesystem)
    }

    /// A path that the file lists keeps the access that the file gives it.
    fn unlisted(&self, paths: &[&str]) -> Vec<PathBuf> {
        let paths = paths.iter().map(PathBuf::from);
        paths.filter(|path| !self.read_only.contains(path) && !self.read_write.contains(path)).collect()
    }
}

fn absolute(text: &Text) -> Result<PathBuf, Error> {
    let path = Path::new(&text.value);
    if !path.is_absolute() || text.value.contains('\0') || path.components().any(|c| c == Component::ParentDir) {
        return Err(text.error(format!("`{}` is not usable; write an absolute path without `..`", clip(&text.value))));
    }
    Ok(path.components().collect())
}

fn writable(text: &Text) -> Result<PathBuf, Error> {
    let path = absolute(text)?;
    if path.parent().is_none() {
        return Err(text.error("`/` is never writable; list the directories that the agent writes to"));
    }
    Ok(path)
}

/// The user or group that the workload runs as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunAs {
    /// The word `sandbox`.
    Sandbox,
    /// The word `root`.
    Root,
    /// A number, never 0.
    Id(u32),
}

impl RunAs {
    pub(super) fn compile(text: &Text) -> Result<Self, Error> {
        match (text.value.to_ascii_lowercase().as_str(), text.value.parse()) {
            ("sandbox", _) => Ok(Self::Sandbox),
            ("root", _) => Ok(Self::Root),
            (_, Ok(0)) => Err(text.error("0 is root; write the word `root` to opt in to it, or choose another id")),
            (_, Ok(id)) if id != u32::MAX => Ok(Self::Id(id)),
            _ => Err(text.error(format!(
                "cannot run as `{}`; write `sandbox`, `root` or a number from 1 to {}",
                clip(&text.value),
                u32::MAX - 1
            ))),
        }
    }
}
