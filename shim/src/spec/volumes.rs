//! An engine makes a new volume for root, which the workload no longer is.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use anyhow::{Context, Result};
use netfence::confine::Identity;
use oci_spec::runtime::Spec;

use super::mounts::{host_source, is_writable};

/// Gives each empty, root-owned volume of the engine's to `owner`. A directory that the user named stays as it is.
pub fn hand_over(spec: &Spec, owner: Identity) -> Result<()> {
    // Docker, Podman and nerdctl all keep a volume in a `_data` folder, under one called `volumes`.
    let is_volume = |path: &&Path| path.ends_with("_data") && path.iter().any(|part| part == "volumes");
    let is_new = |path: &&Path| {
        path.metadata().is_ok_and(|found| found.uid() == 0)
            && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
    };
    let writable = spec.mounts().iter().flatten().filter(|mount| is_writable(mount));
    for volume in writable.filter_map(host_source).filter(is_volume).filter(is_new) {
        chown(volume, Some(owner.uid), Some(owner.gid))
            .with_context(|| format!("cannot hand over {}", volume.display()))?;
    }
    Ok(())
}
