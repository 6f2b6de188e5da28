//! Finds room for the box's own mounts on a root whose file system is read-only, where no mount point can be made.

use std::path::Path;

use anyhow::{Result, ensure};
use netfence::confine::Identity;
use oci_spec::runtime::Mount;
use rustix::fs::{StatVfsMountFlags, fstatvfs};

use super::mounts::tmpfs;
use super::view::View;

/// Puts a directory in memory over the nearest that exists, if that hides nothing.
pub fn make(mounts: &mut Vec<Mount>, view: &View) -> Result<()> {
    if !fstatvfs(&view.root)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Ok(());
    }
    let own = mounts.iter().map(|mount| mount.destination().clone()).filter(|place| view.mount_of(place).is_none());
    for place in Vec::from_iter(own) {
        let nearest = place.ancestors().find(|path| view.metadata(path).is_some()).unwrap_or(Path::new("/"));
        if mounts.iter().all(|mount| mount.destination() != nearest) {
            ensure!(
                view.is_empty(nearest),
                "the root file system is read-only, and has no {} for the box to mount on: create it there",
                place.display()
            );
            mounts.insert(0, tmpfs(nearest, Identity { uid: 0, gid: 0 })?);
        }
    }
    Ok(())
}
