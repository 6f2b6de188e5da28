//! Removes an empty cgroup of v1, for which libcgroups would read the mount table twelve times.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use libcgroups::common::DEFAULT_CGROUP_ROOT;
use libcgroups::v1::util::list_subsystem_mount_points;

/// True if all of it is gone. Anything unusual is left to libcgroups.
pub fn if_empty(path: &Path) -> bool {
    let (path, mounts) = (path.strip_prefix("/").unwrap_or(path), list_subsystem_mount_points().unwrap_or_default());
    let is_plain = path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)));
    let is_usual = |mount: &PathBuf| mount.parent() == Some(Path::new(DEFAULT_CGROUP_ROOT));
    let is_removed = |mount: &PathBuf| {
        fs::remove_dir(mount.join(path)).err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
    };
    is_plain && !mounts.is_empty() && mounts.iter().all(is_usual) && mounts.iter().all(is_removed)
}
