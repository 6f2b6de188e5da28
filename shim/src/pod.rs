//! A Kubernetes pod is one box. Its sandbox has the run and the parts, and each further container joins those.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use keeper::{Definition, Joining, Texts, Welcome};
use netfence::lockdown::{Entering, Gate};
use nix::sched::CloneFlags;
use oci_spec::runtime::{LinuxNamespaceType, Spec};
use rustix::process::{WaitOptions, waitpid};
use serde::{Deserialize, Serialize};
use wire::Channel;

use crate::process::Process;
use crate::state::{self, Container, GATE, Pids, Status};
use crate::{Runtime, spec};

/// In the sandbox's folder: a [`Charter`], and the keeper's socket for [`Joining`].
pub const CHARTER: &str = "pod.json";
pub const DOOR: &str = "pod.sock";

/// What every container of a pod is given alike.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    pub texts: Texts,
    pub placeholders: BTreeMap<String, String>,
    pub certificate: String,
}

/// The pod that a container is about to join.
pub struct Pod {
    pub sandbox: Container,
    pub charter: Charter,
    pids: Pids,
}

impl Pod {
    pub fn find(runtime: &Runtime, sandbox: &str, spec: &Spec) -> Result<Self> {
        let sandbox = runtime.container(sandbox).context("the pod's sandbox is not a box")?;
        let pids = sandbox.state.pids.filter(|_| sandbox.status() == Status::Running);
        let pids = pids.context("the pod's sandbox is not running")?;
        sandbox.refuse_if_frozen("add to")?;
        let charter = state::read(&sandbox.folder.join(CHARTER)).context("the pod's sandbox is not a pod's")?;
        ensure!(
            spec::joins(spec, LinuxNamespaceType::Network, "net", pids.workload.pid),
            "a pod's container must be in its sandbox's network namespace"
        );
        Ok(Self { sandbox, charter, pids })
    }

    /// Whether the spec joins the PID namespace of one of the pod's containers.
    pub fn shares_processes(&self, spec: &Spec) -> Result<bool> {
        let members = self.sandbox.members()?;
        let mut running = members.iter().chain([&self.sandbox]).filter(|it| it.workload().is_some());
        let is_joined = |pids: Pids| spec::joins(spec, LinuxNamespaceType::Pid, "pid", pids.workload.pid);
        Ok(running.any(|container| container.state.pids.is_some_and(is_joined)))
    }

    /// Hands a container to the netfence and the keeper. `gate` is the container's own.
    pub fn join(&self, workload: Process, gate: OwnedFd, hosts: File, joining: &Joining) -> Result<Pids> {
        let (root, ward) = workload.hand_over()?;
        let mut netfence = Gate::from(self.sandbox.connect(GATE).context("the pod's netfence is gone")?);
        netfence.receive().context("the pod's netfence is gone")?;
        netfence.send(&Entering::Container, ward.after(&[&gate])?)?;
        let mut keeper =
            Channel::<Joining, Welcome>::from(self.sandbox.connect(DOOR).context("the pod's keeper is gone")?);
        keeper.send(joining, ward.after(&[&root, &hosts.into()])?)?;
        keeper.receive().context("the pod's keeper did not take the container in")?.0.map_err(|why| anyhow!(why))?;
        Ok(Pids { workload, ..self.pids })
    }
}

/// [`spec::admit`], in a child: the container's process will be a copy of this one, which must hold no secret.
pub fn admit(spec: &Spec, bundle: &Path, definition: &Definition) -> Result<()> {
    let (mut verdict, mut report) = Channel::<(), Result<(), String>>::pair()?;
    let child = netfence::sys::fork(CloneFlags::empty(), move || {
        let admitted = spec::admit(spec, bundle, definition).map_err(|error| format!("{error:#}"));
        report.send(&admitted, vec![]).is_err().into()
    })?;
    let admitted = verdict.receive();
    waitpid(Some(child), WaitOptions::empty())?;
    admitted?.0.map_err(|error| anyhow!(error))
}
