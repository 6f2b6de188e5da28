//! Lets the keeper protect a mounted repository again, after the host's git has replaced one of its files.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use nix::sched::{CloneFlags, setns, unshare};
use rustix::thread::CapabilitySet;

use crate::launch::git;

pub struct Guard<'a> {
    /// The container's `mountinfo`, which reports a change to `poll`.
    pub table: File,
    namespace: File,
    directories: &'a [PathBuf],
}

impl<'a> Guard<'a> {
    /// To enter the container's mount namespace, and mount there.
    pub const RIGHTS: CapabilitySet = CapabilitySet::SYS_ADMIN.union(CapabilitySet::SYS_CHROOT);

    /// None, unless one of `directories` holds a repository. `workload` is a pidfd, and `root` its root directory.
    pub fn new(workload: &OwnedFd, root: &OwnedFd, directories: &'a [PathBuf]) -> io::Result<Option<Self>> {
        let is_repository =
            |path: &PathBuf| path.ends_with(".git") || keeper::open_in_root(root, &path.join(".git")).is_ok();
        if !directories.iter().any(is_repository) {
            return Ok(None);
        }
        let pid = crate::process::pid_of(workload)?;
        let open = |name| File::open(format!("/proc/{pid}/{name}"));
        Ok(Some(Self { table: open("mountinfo")?, namespace: open("ns/mnt")?, directories }))
    }

    pub fn repair(&self) -> io::Result<()> {
        // A thread with a root directory of its own may enter another mount namespace.
        let repair = || -> anyhow::Result<()> {
            unshare(CloneFlags::CLONE_FS)?;
            setns(&self.namespace, CloneFlags::CLONE_NEWNS)?;
            // A rename takes the mount away before the new file is in place. A mount on the old file waits for the
            // rename, and then fails.
            Ok(git::freeze_all(self.directories).or_else(|_| git::freeze_all(self.directories))?)
        };
        match std::thread::scope(|scope| scope.spawn(repair).join()) {
            Ok(Ok(())) => Ok(()),
            _ => Err(io::Error::other("a mounted repository could not be protected again")),
        }
    }
}
