//! The operations on containers, in the order of a container's life.

mod control;
mod create;
mod delete;
mod exec;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use config::BoxName;
pub use create::CreateOptions;
use keeper::Paths;
use netfence::filter::Compiler;

use crate::state::{Container, LINK};

/// What holds for every container of one engine.
pub struct Runtime {
    /// Holds a folder for each container.
    pub root: PathBuf,
    pub paths: Paths,
    pub systemd_cgroup: bool,
    /// Wins over the annotation.
    pub box_name: Option<BoxName>,
    /// The newest Landlock to use, whatever the kernel has.
    pub landlock_abi: Option<i32>,
}

impl Runtime {
    /// Engines look for the words of this error.
    pub fn container(&self, id: &str) -> Result<Container> {
        Container::load(self.folder(id)?)?.with_context(|| format!("container {id} does not exist"))
    }

    /// Those under `root`.
    pub fn containers(&self) -> Result<Vec<Container>> {
        load_all(&self.root, |folder| folder)
    }

    /// Those of every engine, one for each run.
    pub fn all_containers(paths: &Paths) -> Result<Vec<Container>> {
        load_all(&paths.running, |folder| folder.join(LINK))
    }

    fn folder(&self, id: &str) -> Result<PathBuf> {
        libcontainer::container::validate_id(id).with_context(|| format!("{id:?} cannot be a container's id"))?;
        Ok(self.root.join(id))
    }

    fn compiler(&self) -> Result<Compiler> {
        let cache = self.paths.data.join("filters");
        Paths::create_private(&cache)?;
        Ok(Compiler { cache })
    }
}

impl Container {
    /// The containers that have joined this one's pod.
    pub(crate) fn members(&self) -> Result<Vec<Self>> {
        let root = self.folder.parent().filter(|_| self.state.run.pod.is_some());
        let mut all = root.map_or(Ok(Vec::new()), |root| load_all(root, |folder| folder))?;
        all.retain(|other| other.state.sandbox.as_ref() == Some(&self.folder));
        Ok(all)
    }
}

fn load_all(parent: &Path, locate: fn(PathBuf) -> PathBuf) -> Result<Vec<Container>> {
    let entries = match fs::read_dir(parent) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.with_context(|| format!("cannot read {}", parent.display()))?,
    };
    let mut containers = Vec::new();
    for entry in entries {
        containers.extend(Container::load(locate(entry?.path()))?);
    }
    containers.sort_by_key(|container| container.state.created);
    Ok(containers)
}

/// Makes sure that this process can build namespaces, and passes none of its groups on.
fn become_plain_root() -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "only root, or a rootless engine such as Podman, can run containers");
    match rustix::thread::set_thread_groups(&[]) {
        // A rootless user with a single id may not change groups.
        Err(rustix::io::Errno::PERM) => Ok(()),
        result => Ok(result?),
    }
}
