//! An engine makes a new volume or tmpfs for root, which the workload no longer is.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use anyhow::{Context, Result};
use netfence::confine::Identity;
use oci_spec::runtime::{Mount, Spec};

use super::mounts::{host_source, is_writable, options};
use super::user::Account;

/// Engines keep their volumes under a folder of this name. An image can ask for one at any path.
pub fn is_volume(source: &Path) -> bool {
    source.iter().any(|part| part == "volumes")
}

/// Not one of those that every container has.
pub fn is_chosen(mount: &Mount) -> bool {
    !["/dev", "/proc", "/sys"].iter().any(|tree| mount.destination().starts_with(tree))
}

/// Gives the user each tmpfs, and each empty, root-owned volume. A directory that the operator named stays as it is.
pub fn hand_over(spec: &mut Spec, account: &Account) -> Result<()> {
    let is_new = |path: &&Path| {
        path.ends_with("_data")
            && is_volume(path)
            && path.metadata().is_ok_and(|found| found.uid() == 0)
            && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
    };
    for mount in spec.mounts_mut().iter_mut().flatten().filter(|mount| is_writable(mount) && is_chosen(mount)) {
        if let Some(volume) = host_source(mount).filter(is_new) {
            let Identity { uid, gid } = account.on_host;
            chown(volume, Some(uid), Some(gid)).with_context(|| format!("cannot hand over {}", volume.display()))?;
        }
        if mount.typ().as_deref() == Some("tmpfs") && !options(mount).any(|option| option.starts_with("uid=")) {
            let Identity { uid, gid } = account.inside;
            let owned =
                [format!("uid={uid}"), format!("gid={gid}")].into_iter().chain(options(mount).map(String::from));
            mount.set_options(Some(owned.collect()));
        }
    }
    Ok(())
}
