//! Has libcontainer make a process of the workload's, and hands that process the rest of the way to its command.

mod command;
mod executor;
pub(crate) mod git;
mod interpose;

use std::fs::{self, File};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
pub(crate) use executor::First;
use libcontainer::container::ContainerStatus;
use libcontainer::notify_socket::{NotifyListener, NotifySocket};
use libcontainer::process::args::{ContainerArgs, ContainerType};
use libcontainer::process::container_main_process::container_main_process;
use libcontainer::syscall::syscall::SyscallType;
use libcontainer::user_ns::UserNamespaceConfig;
use netfence::filter::{self, Compiler};
use netfence::lockdown::{Landlock, Lockdown};
use oci_spec::runtime::Spec;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use wire::Channel;

use self::executor::{Executor, Steps};
use crate::spec::Profile;
use crate::state::{Container, GATE};

/// How the engine wants a process attached.
#[derive(Clone, Default)]
pub struct ProcessOptions {
    pub console_socket: Option<PathBuf>,
    pub pid_file: Option<PathBuf>,
    /// How many descriptors after stdio the process inherits.
    pub preserve_fds: i32,
    /// Whether the runtime returns at once, or stays with the process.
    pub detach: bool,
}

/// A child of this process.
pub struct Launched {
    pub pid: i32,
    /// The master side, if the process has a terminal and the runtime stays with it.
    pub terminal: Option<OwnedFd>,
    outcome: Outcome,
}

impl Launched {
    /// Until this is called, a container's first process ends with the runtime.
    pub(crate) fn release(&mut self) -> Result<()> {
        self.outcome.send(&String::new(), vec![]).context("the container's process has ended")
    }
}

/// Carries a process's error to the runtime. It closes without a word when the step has succeeded.
pub(crate) type Outcome = Channel<String, String>;

pub(crate) fn wait_for(outcome: &mut Outcome) -> Result<()> {
    match outcome.receive() {
        Ok((error, _)) => Err(anyhow!(error)),
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok(()),
        Err(error) => Err(error).context("the container's process has ended"),
    }
}

pub(crate) struct Launch<'a> {
    pub container: &'a Container,
    pub profile: &'a Profile,
    pub compiler: &'a Compiler,
    pub options: &'a ProcessOptions,
}

impl Launch<'_> {
    /// Makes the process that `spec` describes. The `first` then waits for `start`; any other runs its command.
    /// `meanwhile` is called once the process is in its namespaces and cgroup.
    pub fn run<T>(
        &self,
        spec: Spec,
        first: Option<First>,
        meanwhile: impl FnOnce(i32) -> Result<T>,
    ) -> Result<(Launched, T)> {
        let Self { container, profile, compiler, options } = self;
        let process = spec.process().as_ref().context("the spec has no process")?;
        let cwd = process.cwd().clone();
        let console = match (process.terminal() == Some(true) && options.detach, &options.console_socket) {
            (true, Some(path)) => {
                Some(UnixStream::connect(path).with_context(|| format!("cannot reach {}", path.display()))?)
            }
            (true, None) => bail!("a detached process with a terminal needs --console-socket"),
            (false, socket) => {
                ensure!(socket.is_none(), "--console-socket is only for a detached process with a terminal");
                None
            }
        };
        if let Some(score) = process.oom_score_adj() {
            fs::write("/proc/self/oom_score_adj", score.to_string()).context("cannot set oom_score_adj")?;
        }

        let datagrams = profile.guarded_by_netfence.then(|| compiler.own(filter::Profile::UnixDatagrams));
        let engine = profile.seccomp.as_ref().map(|seccomp| compiler.engine(seccomp));
        let lockdown = Lockdown {
            gate: container.connect(GATE).context("the netfence is gone")?.into(),
            run: container.state.run.run.clone(),
            landlock: if profile.has_landlock { Landlock::Inherit } else { Landlock::Absent },
            capabilities: profile.capabilities(),
            filter: compiler.own(if profile.records_programs {
                filter::Profile::WatchedWorkload
            } else {
                filter::Profile::Workload
            })?,
            more_filters: datagrams.into_iter().chain(engine).collect::<Result<_>>()?,
        };
        let (mut outcome, report) = Outcome::pair()?;
        let (is_first, no_pivot) = (first.is_some(), first.as_ref().is_some_and(|first| first.no_pivot));
        let steps =
            Steps { lockdown, report, first, preserve_fds: options.preserve_fds, replaces_root: profile.replaces_root };

        // libcontainer reports a later process's errors here too, and needs somewhere to put them.
        let unused = File::options().write(true).open("/dev/null")?;
        let notify = container.folder.join(format!("notify-{}.sock", std::process::id()));
        let arguments = ContainerArgs {
            container_type: if is_first {
                ContainerType::InitContainer
            } else {
                ContainerType::TenantContainer { exec_notify_fd: unused.as_raw_fd() }
            },
            syscall: SyscallType::Linux,
            rootfs: container.state.rootfs.clone(),
            console_socket: console.map(IntoRawFd::into_raw_fd),
            notify_listener: NotifyListener::new(&notify)?,
            preserve_fds: options.preserve_fds,
            container: is_first.then(|| container.for_hooks(ContainerStatus::Creating)),
            user_ns_config: UserNamespaceConfig::new(&spec)?,
            cgroup_config: container.state.cgroup.config(),
            detached: options.detach,
            executor: Box::new(Executor::new(steps)?),
            no_pivot,
            stdin: None,
            stdout: None,
            stderr: None,
            as_sibling: false,
            pid_file: None,
            spec: Rc::new(spec),
        };
        // The process is a copy of this one until its `execve`, and the workload must not reach the runtime through it.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let made = container_main_process(&arguments).map_err(anyhow::Error::from).and_then(|made| {
            NotifySocket::new(&notify).notify_container_start()?;
            Ok(made)
        });
        drop(arguments);
        fs::remove_file(&notify)?;
        let (pid, terminal) =
            made.with_context(|| format!("cannot start the container's process in {}", cwd.display()))?;

        let value = meanwhile(pid.as_raw());
        // A process that has failed is the cause of whatever went wrong meanwhile.
        wait_for(&mut outcome)?;
        let value = value?;
        if let Some(path) = &options.pid_file {
            // An engine may read the file the moment that it appears.
            let draft = path.with_added_extension("new");
            let written = fs::write(&draft, pid.to_string()).and_then(|()| fs::rename(&draft, path));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok((Launched { pid: pid.as_raw(), terminal, outcome }, value))
    }
}
