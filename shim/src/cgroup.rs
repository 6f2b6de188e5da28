//! The workload's cgroup, and the one beside it for the box's parts.

mod limits;
mod primer;
mod remove;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libcgroups::common::{
    self, AnyCgroupManager, AnyManagerError, CgroupConfig, CgroupManager, CgroupSetup, ControllerOpt,
    DEFAULT_CGROUP_ROOT,
};
use libcgroups::systemd::manager::SystemdManagerError;
use libcgroups::v2::devices::controller::DevicesControllerError;
use libcgroups::v2::devices::{bpf, emulator::Emulator, program::Program};
use libcgroups::v2::manager::V2ManagerError;
pub use limits::normalize;
use oci_spec::runtime::{
    LinuxDeviceCgroup, LinuxDeviceCgroupBuilder, LinuxDeviceType, LinuxMemoryBuilder, LinuxPidsBuilder, LinuxResources,
};
pub use primer::Primer;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

/// For the keeper, netfence and supervisor together.
const PARTS_MEMORY_BYTES: i64 = 1 << 30;
const PARTS_TASKS: i64 = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cgroup {
    /// With systemd, `slice:prefix:name`.
    path: PathBuf,
    systemd: bool,
    rootless: bool,
    container: String,
}

impl Cgroup {
    pub fn new(path: Option<&PathBuf>, container: &str, systemd: bool, rootless: bool) -> Self {
        let fallback = || if systemd { format!(":agent-box:{container}") } else { format!("agent-box-{container}") };
        let path = path.filter(|path| !path.as_os_str().is_empty()).cloned().unwrap_or_else(|| fallback().into());
        Self { path, systemd, rootless, container: container.to_owned() }
    }

    pub fn of_parts(&self) -> Self {
        let mut path = self.path.components().as_path().as_os_str().to_owned();
        path.push("-agent-box");
        Self { path: path.into(), ..self.clone() }
    }

    pub fn config(&self) -> CgroupConfig {
        CgroupConfig {
            cgroup_path: self.path.clone(),
            systemd_cgroup: self.systemd,
            container_name: self.container.clone(),
        }
    }

    pub fn manager(&self) -> Result<AnyCgroupManager> {
        let manager = common::create_cgroup_manager(self.config()).context("cannot find the cgroup")?;
        Ok(manager.with_rootless(self.rootless))
    }

    /// Moves this process into the parts' cgroup, under whichever of their limits this host can apply.
    pub fn join_as_part(&self) -> Result<()> {
        let (manager, pid) = (self.manager()?, nix::unistd::getpid());
        manager.add_task(pid).context("cannot create the cgroup of the box's parts")?;
        let controllers = if is_unified() {
            fs::read_to_string(own_folder(pid.as_raw())?.join("cgroup.controllers"))?
        } else {
            "memory pids".into()
        };
        // A rootless user who was handed no cgroup stays in the engine's.
        if self.rootless && !has_member(&manager, pid.as_raw()) {
            return Ok(());
        }
        let mut limits = LinuxResources::default();
        if controllers.contains("memory") {
            limits.set_memory(Some(LinuxMemoryBuilder::default().limit(PARTS_MEMORY_BYTES).build()?));
        }
        if controllers.contains("pids") {
            limits.set_pids(Some(LinuxPidsBuilder::default().limit(PARTS_TASKS).build()?));
        }
        self.apply(&manager, &limits, pid.as_raw()).context("cannot limit the box's parts")
    }

    /// Kills what is left in it. libcgroups gives that a few milliseconds to die, which a busy host exceeds.
    pub fn remove(&self, patience: Duration) -> Result<()> {
        if !self.systemd && !is_unified() && remove::if_empty(&self.path) {
            return Ok(());
        }
        let (manager, began) = (self.manager()?, Instant::now());
        loop {
            match manager.remove() {
                Err(_) if began.elapsed() < patience => std::thread::sleep(Duration::from_millis(20)),
                result => return Ok(result?),
            }
        }
    }

    /// Whether libcontainer's own attempt at the limits would fail: on cgroup v2 it insists on raising
    /// `RLIMIT_MEMLOCK` for the device filter, which no supported kernel counts against that limit.
    pub fn needs_own_limits(&self) -> bool {
        let may_raise =
            !self.rootless && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_RESOURCE));
        is_unified() && !may_raise && getrlimit(Resource::Memlock).maximum.is_some_and(|limit| limit < 128 << 20)
    }

    /// Sets limits. `member` is a process in the cgroup.
    pub fn apply(&self, manager: &AnyCgroupManager, limits: &LinuxResources, member: i32) -> Result<()> {
        let limits = &mut limits.clone();
        normalize(limits);
        if self.systemd && is_unified() {
            limits::keep_quota(limits, &fs::read_to_string(own_folder(member)?.join("cpu.max")).unwrap_or_default());
        }
        let options =
            ControllerOpt { resources: limits, disable_oom_killer: false, oom_score_adj: None, freezer_state: None };
        let error = match manager.apply(&options) {
            Err(AnyManagerError::V2(V2ManagerError::DevicesController(error)))
            | Err(AnyManagerError::Systemd(SystemdManagerError::EbpfDevices(error))) => error,
            result => return Ok(result?),
        };
        if !self.rootless && !matches!(error, DevicesControllerError::Bpf(bpf::BpfError::FailedToIncreaseRLimit)) {
            return Err(error.into());
        }
        // What libcgroups had left to do. A rootless user can load no filter, and opens only their own devices.
        let folder = own_folder(member)?;
        if let Some(rules) = limits.devices().as_ref().filter(|_| !self.rootless) {
            filter_devices(&folder, rules).context("cannot filter devices")?;
        }
        for (name, value) in limits.unified().iter().flatten() {
            anyhow::ensure!(!name.contains('/'), "{name} is not a cgroup file");
            anyhow::ensure!(has_member(manager, member), "cannot set {name}: this user was handed no cgroup");
            common::write_cgroup_file_str(folder.join(name), value)?;
        }
        Ok(())
    }
}

/// How many of a cgroup's processes the kernel has killed for want of memory.
pub struct OomCounter(pub(crate) PathBuf);

impl OomCounter {
    /// That of the cgroup which `member` is in.
    pub fn of(member: i32) -> Result<Self> {
        if is_unified() {
            return Ok(Self(own_folder(member)?.join("memory.events")));
        }
        Ok(Self(v1_folder(member, "memory")?.join("memory.oom_control")))
    }

    /// Zero without a memory controller, and once the cgroup is gone.
    pub fn read(&self) -> u64 {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
    }
}

pub fn is_unified() -> bool {
    matches!(common::get_cgroup_setup(), Ok(CgroupSetup::Unified))
}

fn has_member(manager: &AnyCgroupManager, member: i32) -> bool {
    manager.get_all_pids().is_ok_and(|pids| pids.iter().any(|pid| pid.as_raw() == member))
}

/// A process's cgroup v2 folder.
fn own_folder(pid: i32) -> Result<PathBuf> {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
    let path = cgroups.lines().find_map(|line| line.strip_prefix("0::/")).context("the process has no cgroup v2")?;
    Ok(Path::new(DEFAULT_CGROUP_ROOT).join(path))
}

/// A process's folder under one controller of cgroup v1.
fn v1_folder(pid: i32, controller: &str) -> io::Result<PathBuf> {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup"))?;
    let path = cgroups.lines().find_map(|line| line.split_once(&format!(":{controller}:/"))).unwrap_or_default().1;
    Ok(Path::new(DEFAULT_CGROUP_ROOT).join(controller).join(path))
}

/// The file that freezes and thaws `member`, on a host with cgroup v1's freezer.
pub fn v1_freezer(member: i32) -> Option<File> {
    File::options().write(true).open(v1_folder(member, "freezer").ok()?.join("freezer.state")).ok()
}

fn filter_devices(folder: &Path, rules: &[LinuxDeviceCgroup]) -> Result<()> {
    let mut emulator = Emulator::with_default_allow(false);
    emulator.add_rules(rules);
    // What the OCI specification gives every container: null, zero, full, random, urandom, tty, console, ptmx, ptys.
    let standard =
        [(1, 3), (1, 5), (1, 7), (1, 8), (1, 9), (5, 0), (5, 1), (5, 2)].map(|(major, minor)| (major, Some(minor)));
    for (major, minor) in standard.into_iter().chain([(136, None)]) {
        let mut rule = LinuxDeviceCgroupBuilder::default()
            .allow(true)
            .typ(LinuxDeviceType::C)
            .major(major)
            .access("rwm")
            .build()?;
        emulator.add_rule(rule.set_minor(minor));
    }
    let program = bpf::prog::load("Apache", Program::from_rules(&emulator.rules, emulator.default_allow)?.bytecodes())?;
    let folder = File::open(folder)?;
    let replaced = bpf::prog::query(folder.as_raw_fd())?;
    bpf::prog::attach(program, folder.as_raw_fd())?;
    replaced.iter().try_for_each(|old| bpf::prog::detach2(old.fd, folder.as_raw_fd()))?;
    Ok(())
}
