//! `exec`: one more process, with the first one's lockdown.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use oci_spec::runtime::{LinuxBuilder, LinuxNamespaceBuilder, LinuxNamespaceType, Process, Spec};

use super::{Runtime, become_plain_root};
use crate::launch::{Launch, Launched, ProcessOptions};
use crate::spec::{self, Profile};
use crate::state::{self, Container, PROFILE, Status};

/// The network namespace is here only so that the process is never seen in the host's. The lockdown enters the fenced
/// one by the netfence's descriptor.
const NAMESPACES: [(LinuxNamespaceType, &str); 8] = [
    (LinuxNamespaceType::User, "user"),
    (LinuxNamespaceType::Pid, "pid"),
    (LinuxNamespaceType::Mount, "mnt"),
    (LinuxNamespaceType::Ipc, "ipc"),
    (LinuxNamespaceType::Uts, "uts"),
    (LinuxNamespaceType::Cgroup, "cgroup"),
    (LinuxNamespaceType::Time, "time"),
    (LinuxNamespaceType::Network, "net"),
];

impl Runtime {
    /// `describe` is given the first process, and returns the one wanted. Only its command, directory, terminal and
    /// variables count.
    pub fn exec(
        &self,
        container: &Container,
        describe: impl FnOnce(Process) -> Result<Process>,
        options: &ProcessOptions,
    ) -> Result<Launched> {
        become_plain_root()?;
        let _primer = crate::cgroup::Primer::start();
        spec::refuse_descriptors(options.preserve_fds)?;
        container.refuse_if_frozen("exec in")?;
        let first = container.state.pids.context("the container was never created")?.workload;
        let mut files = Vec::new();
        let mut namespaces = Vec::new();
        for (kind, name) in NAMESPACES {
            // A kernel may lack a kind.
            let Ok(ours) = fs::metadata(format!("/proc/self/ns/{name}")) else { continue };
            let Ok(theirs) = File::open(format!("/proc/{}/ns/{name}", first.pid)) else { break };
            if theirs.metadata()?.ino() != ours.ino() {
                let path = format!("/proc/self/fd/{}", theirs.as_raw_fd());
                namespaces.push(LinuxNamespaceBuilder::default().typ(kind).path(path).build()?);
                files.push(theirs);
            }
        }
        // Checked after the namespaces are open, so that they are known to be this container's, and all of them.
        let is_whole = namespaces.last().is_some_and(|last| last.typ() == LinuxNamespaceType::Network);
        let status = container.status();
        ensure!(status == Status::Running, "cannot exec in container {}: it is {status}", container.id());
        ensure!(is_whole, "cannot exec in container {}: it has not finished starting, or is stopping", container.id());

        let profile: Profile =
            state::read(&container.folder.join(PROFILE)).context("cannot read the container's profile")?;
        let mut linux = LinuxBuilder::default().namespaces(namespaces).build()?;
        linux.set_resources(None).set_personality(profile.personality.clone());
        let mut spec = Spec::default();
        spec::expect_secrets()?;
        let process = spec::admit_exec(&profile, describe(profile.first.clone())?)?;
        spec.set_process(Some(process)).set_linux(Some(linux));
        spec.set_hostname(None).set_mounts(None);
        let launch = Launch { container, profile: &profile, compiler: &self.compiler()?, options };
        Ok(launch.run(spec, None, |_| Ok(()))?.0)
    }
}
