//! Keeps the workload from planting commands that the host's git would run.
//!
//! This happens inside the container, so a link in a repository can lead to nothing of the host's.

use std::fs::{self, File};
use std::io::{ErrorKind, Result, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, statvfs};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount_remount, move_mount, open_tree};

/// `directories` come parents first.
pub fn protect(directories: &[PathBuf]) -> Result<()> {
    let repositories: Vec<&PathBuf> =
        directories.iter().filter(|path| path.join(".git").symlink_metadata().is_ok()).collect();
    for directory in directories {
        // Otherwise it could be moved aside, and another put in its place.
        let is_inner = directories.iter().any(|parent| Some(parent.as_path()) == directory.parent());
        if is_inner && repositories.iter().any(|repository| repository.starts_with(directory)) {
            pin(directory)?;
        }
    }
    for git in repositories.iter().map(|repository| repository.join(".git")) {
        if !git.is_dir() {
            freeze(&git)?;
            continue;
        }
        pin(&git)?;
        ensure(fs::create_dir(git.join("hooks")))?;
        ensure(File::create_new(git.join("config")).map(drop))?;
        // This file, if the workload could make it, would send git to other hooks and another config.
        ensure(File::create_new(git.join("commondir")).and_then(|mut file| file.write_all(b".\n")))?;
        for name in ["hooks", "config", "config.worktree", "commondir"] {
            freeze(&git.join(name))?;
        }
    }
    Ok(())
}

/// What this user cannot create, the workload cannot either.
fn ensure(created: Result<()>) -> Result<()> {
    match created {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::AlreadyExists | ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// Makes a path, even a link, a mount point, which cannot be renamed or removed.
fn pin(path: &Path) -> Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, path, flags | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?;
    Ok(move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Pins a path, if it exists, and makes what it leads to read-only.
fn freeze(path: &Path) -> Result<()> {
    if path.is_symlink() {
        pin(path)?;
    }
    let Ok(real) = fs::canonicalize(path) else { return Ok(()) };
    pin(&real)?;
    // A user namespace may not clear the flags that the mount came with.
    let kept = MountFlags::from_bits_truncate(statvfs(&real)?.f_flag.bits() as u32)
        & (MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
    Ok(mount_remount(&real, kept | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
