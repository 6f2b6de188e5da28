//! Signals, freezing, limits and figures of a container that exists.

use anyhow::{Context, Result, bail, ensure};
use libcgroups::common::CgroupManager;
use libcgroups::stats::Stats;
use oci_spec::runtime::LinuxResources;
use rustix::io::Errno;
use rustix::process::{Signal, pidfd_send_signal};

use crate::cgroup::OomCounter;
use crate::freezer::{Freezer, Holder};
use crate::process::pidfd;
use crate::state::{Container, Status};

impl Container {
    /// Signals the first process, or with `all`, every process of the workload.
    pub fn kill(&self, signal: Signal, all: bool) -> Result<()> {
        let Some(first) = self.workload() else {
            // Engines look for the words of this error. With the first process, all others have ended.
            return if all { Ok(()) } else { bail!("container not running") };
        };
        let mut targets = vec![first];
        // The first process takes the others with it, unless it shares a pod's PID namespace.
        if all && (signal != Signal::KILL || self.state.sandbox.is_some()) {
            targets = self.pids()?.into_iter().filter_map(|pid| pidfd(pid).ok()).collect();
        }
        for target in targets {
            match pidfd_send_signal(target, signal) {
                Err(Errno::SRCH) => {}
                result => result?,
            }
        }
        if signal == Signal::KILL {
            self.freezer().release_all()?;
            // A keeper that someone has stopped holds the workload's stderr, whose end an engine waits for.
            let _ = self.state.pids.and_then(|pids| pids.keeper.open()).map(|it| pidfd_send_signal(it, Signal::CONT));
        }
        Ok(())
    }

    /// The workload's processes, as the host numbers them.
    pub fn pids(&self) -> Result<Vec<i32>> {
        let pids = self.state.cgroup.manager()?.get_all_pids().context("cannot read the container's cgroup")?;
        Ok(pids.into_iter().map(|pid| pid.as_raw()).collect())
    }

    pub fn pause(&self) -> Result<()> {
        let status = self.status();
        ensure!(
            matches!(status, Status::Running | Status::Created),
            "cannot pause container {}: it is {status}",
            self.id()
        );
        self.freezer().hold(Holder::Engine)
    }

    pub fn resume(&self) -> Result<()> {
        let status = self.status();
        ensure!(status == Status::Paused, "cannot resume container {}: it is {status}", self.id());
        self.freezer().release(Holder::Engine)
    }

    /// Whether the watchdog holds the workload. Engines are not told, as they would take it for their own pause.
    pub fn is_frozen(&self) -> bool {
        let folder = self.state.sandbox.as_ref().unwrap_or(&self.folder);
        Freezer { folder, ..self.freezer() }.is_held_by(Holder::Watchdog) && self.workload().is_some()
    }

    /// Holds or releases every container of the run, for the watchdog.
    pub(crate) fn set_frozen(&self, is_frozen: bool) -> Result<()> {
        let change = |it: &Self| match is_frozen {
            true => it.freezer().hold(Holder::Watchdog),
            false => it.freezer().release(Holder::Watchdog),
        };
        change(self)?;
        for member in self.members()?.iter().filter(|member| member.workload().is_some()) {
            // It may have ended meanwhile.
            change(member).or_else(|error| member.workload().map_or(Ok(()), |_| Err(error)))?;
        }
        Ok(())
    }

    /// A process that joined a frozen workload would leave its engine waiting.
    pub(crate) fn refuse_if_frozen(&self, verb: &str) -> Result<()> {
        let cause = "it is frozen until its supervisor answers again; see `agent-box status`, or restart it";
        ensure!(!self.is_frozen(), "cannot {verb} container {}: {cause}", self.id());
        Ok(())
    }

    /// Changes the limits that `limits` names. Device rules stay as they are.
    pub fn update(&self, mut limits: LinuxResources) -> Result<()> {
        let first = self.state.pids.filter(|_| self.workload().is_some()).context("container not running")?.workload;
        limits.set_devices(self.state.devices.clone());
        let cgroup = &self.state.cgroup;
        cgroup.apply(&cgroup.manager()?, &limits, first.pid).context("cannot apply the container's limits")
    }

    pub fn oom_counter(&self) -> Result<OomCounter> {
        OomCounter::of(self.state.pids.context("container not running")?.workload.pid)
    }

    pub fn stats(&self) -> Result<Stats> {
        self.state.cgroup.manager()?.stats().context("cannot read the container's cgroup")
    }
}
