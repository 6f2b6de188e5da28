//! The workload's freezer, which the engine's `pause` and the watchdog share: it runs only while neither holds it.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use libcgroups::common::{CgroupManager, FreezerState};

use crate::cgroup::Cgroup;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Engine,
    Watchdog,
}

impl Holder {
    const ALL: [Self; 2] = [Self::Engine, Self::Watchdog];

    /// The file in the container's folder that says so.
    fn mark(self) -> &'static str {
        match self {
            Self::Engine => "paused",
            Self::Watchdog => "frozen",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Freezer<'a> {
    /// The container's. It is locked during a change.
    pub folder: &'a Path,
    pub cgroup: &'a Cgroup,
}

impl Freezer<'_> {
    pub fn is_held_by(&self, holder: Holder) -> bool {
        self.folder.join(holder.mark()).exists()
    }

    pub fn hold(&self, holder: Holder) -> Result<()> {
        let _lock = self.lock()?;
        let mark = self.folder.join(holder.mark());
        // The mark comes first, so that a frozen container never lacks it.
        File::create(&mark)?;
        let frozen = self.set(FreezerState::Frozen);
        if frozen.is_err() {
            fs::remove_file(mark)?;
        }
        frozen.context("cannot freeze the container")
    }

    pub fn release(&self, holder: Holder) -> Result<()> {
        self.release_each(&[holder])
    }

    /// Follows a `SIGKILL`: on cgroup v1, a frozen process does not even die.
    pub fn release_all(&self) -> Result<()> {
        if !Holder::ALL.iter().any(|holder| self.is_held_by(*holder)) {
            return Ok(());
        }
        self.release_each(&Holder::ALL)
    }

    fn release_each(&self, leaving: &[Holder]) -> Result<()> {
        let _lock = self.lock()?;
        let (leaving, staying): (Vec<_>, Vec<_>) =
            Holder::ALL.into_iter().filter(|holder| self.is_held_by(*holder)).partition(|it| leaving.contains(it));
        if staying.is_empty() {
            self.set(FreezerState::Thawed).context("cannot thaw the container")?;
        }
        Ok(leaving.iter().try_for_each(|holder| fs::remove_file(self.folder.join(holder.mark())))?)
    }

    fn lock(&self) -> Result<File> {
        let folder = File::open(self.folder)?;
        folder.lock()?;
        Ok(folder)
    }

    fn set(&self, state: FreezerState) -> Result<()> {
        Ok(self.cgroup.manager()?.freeze(state)?)
    }
}
