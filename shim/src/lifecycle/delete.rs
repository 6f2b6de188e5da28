//! `delete`: nothing of a run is left but its journal.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use libcontainer::container::ContainerStatus;
use oci_spec::runtime::{Hook, Hooks};
use rustix::process::Signal;

use super::Runtime;
use crate::has_ended;
use crate::process::boot;
use crate::state::{BOOT, BUNDLE, Container, Status};

const EXIT_LIMIT: Duration = Duration::from_secs(10);

impl Runtime {
    /// With `force`, ends a running container, and does not mind one that does not exist.
    pub fn delete(&self, id: &str, force: bool) -> Result<()> {
        let folder = self.folder(id)?;
        if force && Container::load(folder.clone())?.is_none() {
            return remove(&folder);
        }
        let container = self.container(id)?;
        let status = container.status();
        ensure!(
            force || matches!(status, Status::Created | Status::Stopped),
            "cannot delete container {id}: it is {status}; stop it first, or use --force"
        );
        container.destroy()?;
        self.remove_forgotten();
        self.sweep()
    }

    /// After it or its shim was killed, an engine may remove a bundle without calling `delete`. A container that cannot
    /// be removed now is tried again, and is no fault of the container that was asked for.
    pub(crate) fn remove_forgotten(&self) {
        let folders = fs::read_dir(&self.root).into_iter().flatten().flatten().map(|entry| entry.path());
        let has_lost_bundle = |folder: &PathBuf| folder.join(BUNDLE).try_exists().is_ok_and(|is| !is);
        for container in folders.filter(has_lost_bundle).filter_map(|folder| Container::load(folder).ok()?) {
            let is_idle = matches!(container.status(), Status::Created | Status::Stopped);
            if is_idle && !container.state.bundle.exists() {
                let _ = container.destroy();
            }
        }
    }

    /// A rootless user's run folders outlast a restart of the machine, which their engine's state does not.
    fn sweep(&self) -> Result<()> {
        if !self.paths.rootless {
            return Ok(());
        }
        let now = boot()?.to_string();
        let is_stale = |folder: &PathBuf| fs::read_link(folder.join(BOOT)).is_ok_and(|then| then != Path::new(&now));
        let folders = fs::read_dir(&self.paths.running).into_iter().flatten().flatten().map(|entry| entry.path());
        folders.filter(is_stale).try_for_each(|folder| remove(&folder))
    }
}

impl Container {
    pub fn destroy(&self) -> Result<()> {
        if let Some(first) = self.workload() {
            self.kill(Signal::KILL, true)?;
            ensure!(has_ended(&first, EXIT_LIMIT), "container {} does not end; try again", self.id());
        }
        // What a killed `create` has left either ends, or joins a cgroup and is killed with it.
        let began = Instant::now();
        while self.is_being_made() && began.elapsed() < EXIT_LIMIT {
            let _ = self.remove_cgroups();
            std::thread::sleep(Duration::from_millis(5));
        }
        self.remove_cgroups().context("cannot remove the container's cgroups")?;
        remove(&self.state.run_folder)?;
        remove(&self.folder)?;
        self.run_hooks(ContainerStatus::Stopped, |hooks| hooks.poststop()).context("a poststop hook failed")
    }

    fn remove_cgroups(&self) -> Result<()> {
        let workload = self.state.cgroup.remove(EXIT_LIMIT);
        let parts = if self.state.sandbox.is_none() { self.remove_parts() } else { Ok(()) };
        parts.and(workload)
    }

    fn remove_parts(&self) -> Result<()> {
        // The parts end by themselves once the workload has, and the keeper goes last, after the final record.
        // Removing their cgroup kills any that do not.
        if let Some(keeper) = self.state.pids.and_then(|pids| pids.keeper.open()) {
            has_ended(&keeper, EXIT_LIMIT);
        }
        let _held = keeper::mint::hold_refreshes(&self.state.run_folder);
        self.state.cgroup.of_parts().remove(EXIT_LIMIT)
    }

    pub(super) fn run_hooks(&self, status: ContainerStatus, stage: fn(&Hooks) -> &Option<Vec<Hook>>) -> Result<()> {
        let hooks = self.state.hooks.as_ref().and_then(|hooks| stage(hooks).as_ref());
        let bundle = Some(self.state.bundle.as_path()).filter(|bundle| bundle.is_dir());
        Ok(libcontainer::hooks::run_hooks(hooks, Some(&self.for_hooks(status).state), bundle, None, None)?)
    }
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", folder.display())),
    }
}
