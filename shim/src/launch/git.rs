//! Keeps the workload from planting commands that the host's git would run.
//!
//! This happens inside the container, so a link in a repository can lead to nothing of the host's.

use std::fs::{self, File};
use std::io::{ErrorKind, Result, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statvfs, statx};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount_remount, move_mount, open_tree};

/// Each takes a few mounts.
const MAX_WORKTREES: usize = 256;

/// `directories` come parents first.
pub fn protect(directories: &[PathBuf]) -> Result<()> {
    let found = git_entries(directories);
    for directory in directories {
        // Otherwise it could be moved aside, and another put in its place.
        let is_inner = directories.iter().any(|parent| Some(parent.as_path()) == directory.parent());
        if is_inner && found.iter().any(|git| git.starts_with(directory)) {
            pin(directory)?;
        }
    }
    for git in found.iter().filter(|git| git.is_dir()) {
        let worktrees = linked_worktrees(git);
        let holder = worktrees.first().map(|_| git.join("worktrees"));
        [git].into_iter().chain(&holder).chain(&worktrees).try_for_each(|directory| pin(directory))?;
        ensure(fs::create_dir(git.join("hooks")))?;
        ensure(File::create_new(git.join("config")).map(drop))?;
        // This file, if the workload could make it, would send git to other hooks and another config.
        ensure(File::create_new(git.join("commondir")).and_then(|mut file| file.write_all(b".\n")))?;
    }
    freeze_all(directories)
}

/// Makes the files that decide what git runs read-only. The host's git replaces its config by renaming, which takes
/// our mount away with the old file, so the keeper calls this again whenever a mount goes.
pub fn freeze_all(directories: &[PathBuf]) -> Result<()> {
    for git in git_entries(directories) {
        if !git.is_dir() {
            freeze(&git)?;
            continue;
        }
        for directory in linked_worktrees(&git).into_iter().chain([git]) {
            ["hooks", "config", "config.worktree", "commondir"]
                .iter()
                .try_for_each(|name| freeze(&directory.join(name)))?;
        }
    }
    Ok(())
}

/// Each `.git` in `directories`, or mounted by itself as a linked worktree needs.
fn git_entries(directories: &[PathBuf]) -> Vec<PathBuf> {
    let entry = |path: &PathBuf| if path.ends_with(".git") { path.clone() } else { path.join(".git") };
    directories.iter().map(entry).filter(|git| git.symlink_metadata().is_ok()).collect()
}

fn linked_worktrees(git: &Path) -> Vec<PathBuf> {
    fs::read_dir(git.join("worktrees"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .take(MAX_WORKTREES)
        .collect()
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
    let found = fs::canonicalize(path).ok();
    let flags = found
        .as_ref()
        .map(statvfs)
        .transpose()?
        .map(|system| MountFlags::from_bits_truncate(system.f_flag.bits() as u32));
    let is_pinned = || {
        statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
            .is_ok_and(|own| own.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    };
    if path.is_symlink() && !is_pinned() {
        pin(path)?;
    }
    let Some((real, flags)) = found.zip(flags).filter(|(_, flags)| !flags.contains(MountFlags::RDONLY)) else {
        return Ok(());
    };
    pin(&real)?;
    // A user namespace may not clear the flags that the mount came with.
    let kept = flags & (MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
    Ok(mount_remount(&real, kept | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
