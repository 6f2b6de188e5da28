//! The lab's cgroups: one beneath the caller's own in each hierarchy, which the lab sees as that hierarchy's root.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files::{mount_new, tmpfs};

const ROOT: &str = "/sys/fs/cgroup";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Version {
    V1,
    V2,
}

struct Hierarchy {
    mount_point: PathBuf,
    /// As in `/proc/self/cgroup`: `cpu,cpuacct` or `name=systemd`, and empty for v2.
    controllers: String,
    /// The lab's cgroup, as seen from outside the lab.
    dir: PathBuf,
}

pub struct Cgroups(Vec<Hierarchy>);

impl Cgroups {
    /// Finds where the cgroups called `name` belong.
    pub fn named(name: &str) -> Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mountinfo")?;
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let locate = |membership: &str| {
            let (controllers, own) = membership.split_once(':')?.1.split_once(':')?;
            let (root, mount_point) = mounts.lines().rev().find_map(|line| mount_of(controllers, line))?;
            let dir = Path::new(mount_point).join(Path::new(own).strip_prefix(root).ok()?).join(name);
            Some(Hierarchy { mount_point: mount_point.into(), controllers: controllers.into(), dir })
        };
        let hierarchies: Vec<_> = memberships.lines().filter_map(locate).collect();
        ensure!(!hierarchies.is_empty(), "no cgroups are mounted under {ROOT}");
        Ok(Self(hierarchies))
    }

    pub fn create(&self) -> Result<()> {
        for Hierarchy { dir, controllers, .. } in &self.0 {
            fs::create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
            if controllers.contains("cpuset") {
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    fs::write(dir.join(file), fs::read(dir.with_file_name(file))?)?;
                }
            }
        }
        Ok(())
    }

    pub fn join(&self) -> Result<()> {
        self.0.iter().try_for_each(|hierarchy| enter(&hierarchy.dir))
    }

    /// Mounts the hierarchies afresh, from within the lab's cgroup namespace.
    pub fn mount(&self, version: Option<Version>) -> Result<()> {
        let has_v1 = self.0.iter().any(|hierarchy| hierarchy.mount_point != Path::new(ROOT));
        ensure!(has_v1 || version != Some(Version::V1), "this machine has only cgroup v2");
        if has_v1 && version != Some(Version::V2) {
            tmpfs(ROOT, "mode=755")?;
            return self.0.iter().try_for_each(|Hierarchy { mount_point, controllers, .. }| {
                mount_new(if controllers.is_empty() { "cgroup2" } else { "cgroup" }, mount_point, controllers)
            });
        }
        let has_v2 = self.0.iter().any(|hierarchy| hierarchy.controllers.is_empty());
        ensure!(has_v2, "this machine has not mounted cgroup v2");
        mount_new("cgroup2", ROOT, "")?;
        // A v2 cgroup hands controllers down only while it has no processes of its own.
        fs::create_dir(format!("{ROOT}/init"))?;
        enter(&Path::new(ROOT).join("init"))?;
        for controller in fs::read_to_string(format!("{ROOT}/cgroup.controllers"))?.split_whitespace() {
            fs::write(format!("{ROOT}/cgroup.subtree_control"), format!("+{controller}"))?;
        }
        Ok(())
    }

    /// Thaws the lab from outside.
    pub fn thaw(&self) {
        self.0.iter().filter(|hierarchy| hierarchy.controllers == "freezer").for_each(|freezer| thaw(&freezer.dir));
    }

    pub fn remove(&self) -> Result<()> {
        let mut dirs = self.0.iter().flat_map(|hierarchy| deepest_first(&hierarchy.dir));
        dirs.try_for_each(|dir| fs::remove_dir(&dir).with_context(|| format!("cannot remove {}", dir.display())))
    }
}

/// Thaws the lab from inside.
pub fn thaw_own() {
    thaw(&Path::new(ROOT).join("freezer"));
}

/// A process that cgroup v1 has frozen cannot die, and would keep the lab from ending.
fn thaw(freezer: &Path) {
    for dir in deepest_first(freezer) {
        // This fails only for a cgroup that has just been removed.
        let _ = fs::write(dir.join("freezer.state"), "THAWED");
    }
}

/// The root and the mount point in a line of `mountinfo`, if that line mounts the hierarchy with these controllers.
fn mount_of<'a>(controllers: &str, line: &'a str) -> Option<(&'a str, &'a str)> {
    let fields: Vec<_> = line.split(' ').collect();
    let [_, _, _, root, mount_point, .., kind, _, options] = fields[..] else { return None };
    let matches = match controllers.split(',').next()? {
        "" => kind == "cgroup2",
        first => kind == "cgroup" && options.split(',').any(|option| option == first),
    };
    (matches && mount_point.starts_with(ROOT)).then_some((root, mount_point))
}

fn enter(dir: &Path) -> Result<()> {
    fs::write(dir.join("cgroup.procs"), "0").with_context(|| format!("cannot join {}", dir.display()))
}

fn deepest_first(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
    entries.flatten().flat_map(|entry| deepest_first(&entry.path())).chain([dir.into()]).collect()
}
