//! `create` and `start`.

mod build;
mod users;

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use keeper::{Definition, Paths};
use libcontainer::container::ContainerStatus;
use libcontainer::validator::Validator;
use records::RunInfo;

use self::build::Order;
use super::{Runtime, become_plain_root};
use crate::cgroup::{self, Cgroup};
use crate::launch::{Launched, ProcessOptions, wait_for};
use crate::pod::Pod;
use crate::process::boot;
use crate::spec::{self, Role};
use crate::state::{BOOT, BUNDLE, Container, LINK, START, State, Status};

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
        let _primer = cgroup::Primer::start();
        crate::task::binary::end_with_shim()?;
        let folder = self.folder(&options.id)?;
        let bundle =
            fs::canonicalize(&options.bundle).with_context(|| format!("cannot find {}", options.bundle.display()))?;
        spec::refuse_descriptors(options.process.preserve_fds)?;
        spec::expect_secrets()?;
        let mut spec = spec::load(&bundle)?;
        let role = Role::of(&spec, &bundle);
        let pod = if let Role::Member(sandbox) = &role { Some(Pod::find(self, sandbox, &spec)?) } else { None };
        spec::refuse_rights(&spec, pod.as_ref().map_or(Ok(false), |pod| pod.shares_processes(&spec))?)?;
        if pod.is_none() {
            spec::refuse_joining_a_box(&spec, &self.paths)?;
        }
        Validator::validate_spec(&spec, self.paths.rootless)?;
        ensure!(
            !self.paths.rootless || cgroup::is_unified(),
            "rootless containers need cgroup v2: boot with it, or run as root"
        );
        let definition = match &pod {
            Some(pod) => Definition::restore(&self.paths, pod.sandbox.state.run.box_name.parse()?, &pod.charter.texts),
            None => {
                Definition::load(&self.paths, spec::choose_box(self.box_name.as_ref(), &spec, &bundle, &self.paths)?)
            }
        }?;
        let as_pod = (role == Role::Sandbox).then(|| spec::admit_pod(&spec, &definition, &self.paths)).transpose()?;
        if pod.is_some() && !definition.config.kubernetes.shows_token {
            spec::hide_tokens(&mut spec)?;
        }
        spec::withhold(&mut spec, &definition.config);
        let writable = spec::refuse_exposure(&spec, &definition, &self.paths, &self.root)?;

        let created = Utc::now();
        let fresh = format!("{}-{}", created.format("%Y%m%d-%H%M%S-%6f"), random_hex::<3>()?);
        let run = pod.as_ref().map_or(&fresh, |pod| &pod.sandbox.state.run.run).clone();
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
            run_folder: self.paths.running.join(&fresh),
            sandbox: pod.as_ref().map(|pod| pod.sandbox.folder.clone()),
            run: RunInfo {
                box_name: definition.name.to_string(),
                run,
                container: options.id.clone(),
                image,
                pod: as_pod,
            },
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
        let built = container.begin_making().map_err(Into::into).and_then(|making| {
            container.save()?;
            symlink(&container.state.bundle, container.folder.join(BUNDLE))?;
            Paths::create_private(&self.paths.data)?;
            passable.create(&container.state.run_folder)?;
            symlink(boot()?.to_string(), container.state.run_folder.join(BOOT))?;
            if pod.is_none() {
                symlink(std::path::absolute(&container.folder)?, container.state.run_folder.join(LINK))?;
            }
            let order = Order { definition: &definition, writable: &writable, pod: pod.as_ref(), options, making };
            let mut launched = self.build(&mut container, spec, order)?;
            launched.release().map(|()| launched)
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
}

impl Container {
    /// Returns once the workload is locked down and its command is running, or with the reason why not.
    pub fn start(&self) -> Result<()> {
        let status = self.status();
        ensure!(status == Status::Created, "cannot start container {}: it is {status}", self.id());
        self.refuse_if_frozen("start")?;
        let outcome = self.connect(START).context("the container's process has ended")?;
        fs::remove_file(self.folder.join(START))?;
        wait_for(&mut outcome.into())?;
        let hooks = self.run_hooks(ContainerStatus::Running, |hooks| hooks.poststart());
        // An engine that hears of a failed start believes that nothing runs.
        if hooks.is_err() {
            self.kill(rustix::process::Signal::KILL, true)?;
        }
        hooks.context("a poststart hook failed")
    }
}

fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    // The kernel fills a request this small whole.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
