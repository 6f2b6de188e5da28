//! What a container with a user namespace needs, and libcontainer does not do as runc does.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use oci_spec::runtime::{LinuxIdMapping, LinuxNamespaceType, Mount, Spec};
use rustix::fs::{CWD, FileType, fstat};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_change, move_mount,
    open_tree, unmount,
};

use crate::spec::host_source;

/// The spec refers to these until the container's process has its root.
pub struct Users {
    _namespace: Option<OwnedFd>,
    _stage: Stage,
}

impl Users {
    /// Does nothing for a spec without a user namespace.
    pub fn prepare(spec: &mut Spec, run: &str) -> Result<Option<Self>> {
        let linux = spec.linux_mut().as_mut().context("the spec has no linux section")?;
        let [uids, gids] = [linux.uid_mappings(), linux.gid_mappings()].map(map_text);
        let mut namespaces = linux.namespaces_mut().iter_mut().flatten();
        let Some(asked) = namespaces.find(|asked| asked.typ() == LinuxNamespaceType::User) else { return Ok(None) };
        let mut namespace = None;
        // libcontainer would forbid a rootless engine's supplementary groups, and hand several ranges to `newuidmap`,
        // which refuses those of root.
        if asked.path().is_none() {
            ensure!(
                !uids.is_empty() && !gids.is_empty(),
                "a new user namespace needs linux.uidMappings and gidMappings"
            );
            let made = netfence::namespace::create_users(&uids, &gids).context("cannot create the user namespace")?;
            asked.set_path(Some(format!("/proc/self/fd/{}", made.as_raw_fd()).into()));
            namespace = Some(made);
        }
        let stage = Stage::new(spec.mounts_mut().get_or_insert_default(), run)?;
        Ok(Some(Self { _namespace: namespace, _stage: stage }))
    }
}

fn map_text(ranges: &Option<Vec<LinuxIdMapping>>) -> String {
    let line = |range: &LinuxIdMapping| format!("{} {} {}\n", range.container_id(), range.host_id(), range.size());
    ranges.iter().flatten().map(line).collect()
}

/// The container's root mounts its own volumes, and may have no right to pass through the directories above them. So
/// they are mounted here first, in a mount namespace that only this process and its children see.
struct Stage(PathBuf);

impl Stage {
    fn new(mounts: &mut [Mount], run: &str) -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNS).context("cannot create a mount namespace")?;
        mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        // All are taken before the stage exists, so that none contains it.
        let mut trees = Vec::new();
        for bind in mounts {
            let Some(source) = host_source(bind) else { continue };
            let mut flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
            flags.set(OpenTreeFlags::AT_RECURSIVE, bind.options().iter().flatten().any(|option| option == "rbind"));
            let tree = open_tree(CWD, source, flags).with_context(|| format!("cannot mount {}", source.display()))?;
            trees.push((bind, tree));
        }
        let folder = Path::new("/tmp").join(format!("agent-box-{run}"));
        fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let stage = Self(folder);
        mount("stage", &stage.0, "tmpfs", MountFlags::empty(), c"mode=0711")?;
        for (number, (bind, tree)) in trees.into_iter().enumerate() {
            let place = stage.0.join(number.to_string());
            if FileType::from_raw_mode(fstat(&tree)?.st_mode).is_dir() {
                fs::create_dir(&place)?;
            } else {
                File::create_new(&place)?;
            }
            move_mount(tree, "", CWD, &place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
            bind.set_source(Some(place));
        }
        Ok(stage)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // At worst an empty directory stays in /tmp.
        let _ = unmount(&self.0, UnmountFlags::DETACH);
        let _ = fs::remove_dir(&self.0);
    }
}
