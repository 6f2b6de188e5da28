//! A writable home for a user whom the image does not know.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::Result;
use keeper::open_in_root;
use netfence::confine::Identity;
use oci_spec::runtime::Spec;
use rustix::fs::{AtFlags, Gid, Mode, OFlags, ResolveFlags, Uid, chownat, mkdirat, openat2};
use rustix::io::Errno;

use super::mounts::{host_source, tmpfs};
use super::view::View;

/// The usual place, unless that would be inside a directory of the host's.
pub fn choose(view: &View) -> &'static str {
    const USUAL: &str = "/home/agent";
    let is_shared = view
        .mount_of(Path::new(USUAL))
        .is_some_and(|mount| host_source(mount).is_some() && mount.destination() != Path::new(USUAL));
    if is_shared { "/var/agent" } else { USUAL }
}

/// In the container's own layer, so that it outlasts a restart; in memory where that cannot be written.
pub fn make(spec: &mut Spec, view: &View, home: &Path, inside: Identity, on_host: Identity) -> Result<()> {
    let covering = view.mount_of(home).map(|mount| mount.destination().as_path());
    if covering == Some(home) {
        return Ok(());
    }
    let read_only = spec.root().as_ref().is_some_and(|root| root.readonly() == Some(true));
    let mounts = spec.mounts_mut().get_or_insert_default();
    let in_layer = || -> io::Result<()> {
        let parent = home.parent().ok_or(io::ErrorKind::InvalidInput)?;
        directory(&open_in_root(&view.root, Path::new("/"))?, parent.strip_prefix("/").unwrap_or(parent), None).ok();
        let own = directory(&open_in_root(&view.root, parent)?, Path::new("agent"), Some(on_host))?;
        // Otherwise the way to a mount such as ~/.cache/pip would be made for root.
        for way in mounts.iter().filter_map(|mount| mount.destination().parent()?.strip_prefix(home).ok()) {
            way.iter().try_fold(own.try_clone()?, |parent, name| directory(&parent, name.as_ref(), Some(on_host)))?;
        }
        Ok(())
    };
    if covering.is_none() && !read_only && in_layer().is_ok() {
        return Ok(());
    }
    let first_beneath = mounts.iter().position(|mount| mount.destination().starts_with(home));
    mounts.insert(first_beneath.unwrap_or(mounts.len()), tmpfs(home, inside)?);
    Ok(())
}

/// Makes or finds a directory, never through a link.
fn directory(parent: &OwnedFd, name: &Path, owner: Option<Identity>) -> io::Result<OwnedFd> {
    match mkdirat(parent, name, Mode::from_raw_mode(0o755)) {
        Err(Errno::EXIST) => {}
        result => result?,
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let found = openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH)?;
    if let Some(Identity { uid, gid }) = owner {
        chownat(&found, "", Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)), AtFlags::EMPTY_PATH)?;
    }
    Ok(found)
}
