//! Makes a container's first process, and starts the parts for it or hands it to its pod's.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result};
use config::Credential;
use keeper::{Ceiling, Definition, Joining};
use oci_spec::runtime::Spec;
use rustix::fs::XattrFlags;
use rustix::io::Errno;

use super::users::Users;
use super::{CreateOptions, random_hex};
use crate::launch::{First, Launch, Launched};
use crate::parts::{Parts, Plan};
use crate::pod::{self, CHARTER, Charter, DOOR, Pod};
use crate::process::Process;
use crate::spec::{self, Inputs};
use crate::state::{Container, GATE, PROFILE, START};
use crate::{Runtime, cgroup};

/// The parts that will hold the process.
enum Holders<'a> {
    Own(Parts),
    /// With the container's gate and `hosts`.
    Pods(&'a Pod, OwnedFd, File, Joining),
}

/// What `create` has settled before anything is made.
pub(super) struct Order<'a> {
    pub definition: &'a Definition,
    pub writable: &'a spec::WritableMounts,
    pub pod: Option<&'a Pod>,
    pub options: &'a CreateOptions,
    /// From [`Container::begin_making`].
    pub making: OwnedFd,
}

impl Runtime {
    pub(super) fn build(&self, container: &mut Container, mut spec: Spec, order: Order) -> Result<Launched> {
        let Order { definition, writable, pod, options, making } = order;
        let fresh = |(name, credential): (&String, &Credential)| {
            Ok((name.clone(), format!("{}agentbox{}", credential.prefix, random_hex::<16>()?)))
        };
        let placeholders = match pod {
            Some(pod) => pod.charter.placeholders.clone(),
            None => definition.config.credentials.iter().map(fresh).collect::<Result<_>>()?,
        };
        let is_sandbox = container.state.run.pod.is_some();
        let extra_roots = keeper::trust::extra_roots(&definition.config.upstream.ca_files)?;
        let inputs = Inputs {
            definition,
            placeholders: &placeholders,
            extra_roots: &extra_roots,
            folder: &container.state.run_folder,
            rootless: self.paths.rootless,
            is_sandbox,
            landlock_abi: netfence::sys::landlock_abi().min(self.landlock_abi.unwrap_or(i32::MAX)),
        };
        let boxed = spec::rewrite(&mut spec, &inputs)?;
        let (compiler, cgroup) = (self.compiler()?, &container.state.cgroup);
        let (tap, to_tap) = definition.config.activity.output.then(wire::Channel::pair).transpose()?.unzip();
        let gate = container.listen(GATE)?;
        let holders = match pod {
            Some(pod) => {
                pod::admit(&spec, &container.state.bundle, definition)?;
                let (name, image) = (spec::container_name(&spec).to_owned(), container.state.run.image.clone());
                let hosts = boxed.network.hosts.map_or_else(|| File::open("/dev/null"), Ok)?;
                Holders::Pods(pod, gate, hosts, Joining { name, image: image.unwrap_or_default() })
            }
            None => Holders::Own(Parts::spawn(Plan {
                paths: &self.paths,
                definition,
                run: &container.state.run,
                placeholders: &placeholders,
                extra_roots: &extra_roots,
                compiler: &compiler,
                cgroup: cgroup.of_parts(),
                making: making.try_clone()?,
                network: boxed.network,
                workload: boxed.host_identity,
                unix_guard: boxed.unix_guard,
                gate,
                door: is_sandbox.then(|| container.listen(DOOR)).transpose()?,
                freeze: Box::new(|is_frozen| container.set_frozen(is_frozen)),
                tap,
                writable,
                admit: &|| spec::admit(&spec, &container.state.bundle, definition),
                repositories: if definition.config.leaves_git_open { &[] } else { &boxed.shared },
            })?),
        };

        let _users = Users::prepare(&mut spec, &container.state.run.run)?;
        let linux = spec.linux_mut().as_mut().context("the spec has no linux section")?;
        if let Some(label) = linux.mount_label().as_deref().filter(|label| !label.is_empty()) {
            label_files(&container.state.run_folder, label)
                .with_context(|| format!("cannot give the box's files the SELinux label {label}"))?;
        }
        linux.resources_mut().iter_mut().for_each(cgroup::normalize);
        let limits = linux.resources().clone().filter(|_| cgroup.needs_own_limits());
        if limits.is_some() {
            linux.set_resources(None);
        }
        let first = First {
            start: container.listen(START)?,
            files: boxed.files,
            shared: boxed.shared.clone(),
            protects_git: !definition.config.leaves_git_open,
            no_pivot: options.no_pivot,
            tap: to_tap,
        };
        let launch = Launch { container, profile: &boxed.profile, compiler: &compiler, options: &options.process };
        let (launched, pids) = launch.run(spec, Some(first), |pid| {
            if let Some(limits) = &limits {
                cgroup.apply(&cgroup.manager()?, limits, pid).context("cannot apply the container's limits")?;
            }
            container.write(PROFILE, &boxed.profile)?;
            Ceiling::load(&self.paths)?.check_container(definition, &format!("/proc/{pid}/root"))?;
            let (pids, certificate) = match holders {
                Holders::Own(parts) => parts.attach(Process::new(pid)?)?,
                Holders::Pods(pod, gate, hosts, joining) => {
                    (pod.join(Process::new(pid)?, gate, hosts, &joining)?, pod.charter.certificate.clone())
                }
            };
            boxed.bundles.complete(&certificate)?;
            if is_sandbox {
                container.write(CHARTER, &Charter { texts: definition.texts(), placeholders, certificate })?;
            }
            Ok(pids)
        })?;
        container.state.pids = Some(pids);
        container.save()?;
        Ok(launched)
    }
}

/// Under SELinux the workload can read the files that are mounted into it only if they have its label.
fn label_files(folder: &Path, label: &str) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            match rustix::fs::lsetxattr(entry.path(), "security.selinux", label.as_bytes(), XattrFlags::empty()) {
                // The file system has one label for all its files.
                Err(Errno::NOTSUP) => {}
                result => result?,
            }
        }
    }
    Ok(())
}
