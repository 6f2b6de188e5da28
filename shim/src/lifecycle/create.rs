//! `create` and `start`.

mod users;

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use keeper::{Ceiling, Definition, Paths};
use libcontainer::container::ContainerStatus;
use libcontainer::validator::Validator;
use oci_spec::runtime::Spec;
use records::RunInfo;
use rustix::fs::XattrFlags;
use rustix::io::Errno;

use self::users::Users;
use super::{Runtime, become_plain_root};
use crate::cgroup::{self, Cgroup};
use crate::launch::{First, Launch, Launched, ProcessOptions, wait_for};
use crate::parts::{Parts, Plan};
use crate::process::{Process, boot};
use crate::spec::{self, Inputs};
use crate::state::{BOOT, Container, GATE, LINK, PROFILE, START, State, Status};

pub struct CreateOptions {
    pub id: String,
    pub bundle: PathBuf,
    pub no_pivot: bool,
    pub process: ProcessOptions,
}

impl Runtime {
    /// Makes all four parts. The workload's process waits, in the engine's network namespace, for `start`.
    pub fn create(&self, options: &CreateOptions) -> Result<(Container, Launched)> {
        become_plain_root()?;
        let folder = self.folder(&options.id)?;
        let bundle =
            fs::canonicalize(&options.bundle).with_context(|| format!("cannot find {}", options.bundle.display()))?;
        spec::refuse_descriptors(options.process.preserve_fds)?;
        spec::expect_secrets()?;
        let mut spec = spec::load(&bundle)?;
        spec::refuse_rights(&spec)?;
        spec::refuse_joining_a_box(&spec, &self.paths)?;
        Validator::validate_spec(&spec, self.paths.rootless)?;
        ensure!(
            !self.paths.rootless || cgroup::is_unified(),
            "rootless containers need cgroup v2: boot with it, or run as root"
        );
        let name = spec::choose_box(self.box_name.as_ref(), &spec, &bundle, &self.paths)?;
        let definition = Definition::load(&self.paths, name)?;
        spec::withhold(&mut spec, &definition.config);
        let writable = spec::refuse_exposure(&spec, &definition, &self.paths, &self.root)?;

        let created = Utc::now();
        let run = format!("{}-{}", created.format("%Y%m%d-%H%M%S-%6f"), random_hex::<3>()?);
        let image = spec::image_name(&spec, &bundle, &options.id);
        let cgroup = spec.linux().as_ref().and_then(|linux| linux.cgroups_path().as_ref());
        let resources = spec.linux().as_ref().and_then(|linux| linux.resources().as_ref());
        let state = State {
            policy: definition.policy.hash().to_owned(),
            rootfs: spec.root().as_ref().context("the spec has no root")?.path().clone(),
            annotations: spec.annotations().clone(),
            hooks: spec.hooks().clone(),
            cgroup: Cgroup::new(cgroup, &options.id, self.systemd_cgroup, self.paths.rootless),
            devices: resources.and_then(|resources| resources.devices().clone()).filter(|_| cgroup::is_unified()),
            run_folder: self.paths.running.join(&run),
            run: RunInfo { box_name: definition.name.to_string(), run, container: options.id.clone(), image },
            pids: None,
            bundle,
            created,
        };
        // Root of a user namespace has to pass through these on its way to the files that it mounts.
        let mut passable = DirBuilder::new();
        passable.recursive(true).mode(0o711);
        passable.create(&self.root).with_context(|| format!("cannot create {}", self.root.display()))?;
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("container {} already exists", options.id),
            result => result.with_context(|| format!("cannot create {}", folder.display()))?,
        }
        let mut container = Container { state, folder };
        // The state is saved first, so that `delete` finds everything even if this process is killed.
        let built = container.save().and_then(|()| {
            Paths::create_private(&self.paths.data)?;
            passable.create(&container.state.run_folder)?;
            symlink(boot()?.to_string(), container.state.run_folder.join(BOOT))?;
            symlink(std::path::absolute(&container.folder)?, container.state.run_folder.join(LINK))?;
            self.build(&mut container, spec, &definition, &writable, options)
        });
        match built {
            Ok(launched) => Ok((container, launched)),
            Err(error) => {
                // What could not be removed now, the engine's own `delete` reports.
                let _ = container.destroy();
                Err(error)
            }
        }
    }

    fn build(
        &self,
        container: &mut Container,
        mut spec: Spec,
        definition: &Definition,
        writable: &spec::WritableMounts,
        options: &CreateOptions,
    ) -> Result<Launched> {
        let credentials = definition.config.credentials.iter();
        let placeholders = credentials
            .map(|(name, credential)| {
                Ok((name.clone(), format!("{}agentbox{}", credential.prefix, random_hex::<16>()?)))
            })
            .collect::<Result<_>>()?;
        let extra_roots = keeper::trust::extra_roots(&definition.config.upstream.ca_files)?;
        let inputs = Inputs {
            definition,
            placeholders: &placeholders,
            extra_roots: &extra_roots,
            folder: &container.state.run_folder,
            rootless: self.paths.rootless,
            landlock_abi: netfence::sys::landlock_abi().min(self.landlock_abi.unwrap_or(i32::MAX)),
        };
        let boxed = spec::rewrite(&mut spec, &inputs)?;
        let (compiler, cgroup) = (self.compiler()?, &container.state.cgroup);
        let (tap, to_tap) = definition.config.activity.output.then(wire::Channel::pair).transpose()?.unzip();
        let parts = Parts::spawn(Plan {
            paths: &self.paths,
            definition,
            run: &container.state.run,
            placeholders: &placeholders,
            extra_roots: &extra_roots,
            compiler: &compiler,
            cgroup: cgroup.of_parts(),
            network: boxed.network,
            workload: boxed.host_identity,
            unix_guard: boxed.unix_guard,
            gate: container.listen(GATE)?,
            tap,
            writable,
            admit: &|| spec::admit(&spec, &container.state.bundle, definition),
            repositories: if definition.config.leaves_git_open { &[] } else { &boxed.shared },
        })?;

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
            let (pids, certificate) = parts.attach(Process::new(pid)?)?;
            boxed.bundles.complete(&certificate)?;
            Ok(pids)
        })?;
        container.state.pids = Some(pids);
        container.save()?;
        Ok(launched)
    }
}

impl Container {
    /// Returns once the workload is locked down and its command is running, or with the reason why not.
    pub fn start(&self) -> Result<()> {
        let status = self.status();
        ensure!(status == Status::Created, "cannot start container {}: it is {status}", self.id());
        self.refuse_if_frozen("start")?;
        let outcome = self.connect(START).context("the container's process has ended")?;
        fs::remove_file(self.folder.join(START))?;
        wait_for(outcome.into())?;
        let hooks = self.run_hooks(ContainerStatus::Running, |hooks| hooks.poststart());
        // An engine that hears of a failed start believes that nothing runs.
        if hooks.is_err() {
            self.kill(rustix::process::Signal::KILL, true)?;
        }
        hooks.context("a poststart hook failed")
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

fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    // The kernel fills a request this small whole.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
