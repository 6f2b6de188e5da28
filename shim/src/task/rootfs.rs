//! Mounts the snapshot that containerd prepared as the bundle's `rootfs`.

use std::path::Path;

use anyhow::{Context, Result};
use containerd_shim::mount::mount_rootfs;
use containerd_shim::protos::api::Mount;
use rustix::mount::UnmountFlags;

use super::reaper;

pub fn mount(bundle: &Path, mounts: &[Mount]) -> Result<()> {
    for Mount { type_, source, target, options, .. } in mounts {
        let target = bundle.join("rootfs").join(target.trim_start_matches('/'));
        let [kind, source] = [type_, source].map(|text| Some(text.as_str()).filter(|text| !text.is_empty()));
        reaper::with_monitor(|| mount_rootfs(kind, source, options, &target))
            .with_context(|| format!("cannot mount the image ({type_}) at {}", target.display()))?;
    }
    Ok(())
}

/// containerd tries again when it removes the bundle, and reports what stays.
pub fn unmount(bundle: &Path) {
    while rustix::mount::unmount(bundle.join("rootfs"), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_ok() {}
}
