//! What a process does between libcontainer's set-up and its command. It is inside the container, as its final user.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::fs;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use libcontainer::workload::{self, ExecutorError, ExecutorSetEnvsError, ExecutorValidationError};
use netfence::files::{FileRules, is_system};
use netfence::lockdown::{Landlock, Lockdown};
use netfence::sys;
use oci_spec::runtime::{Process, Spec};
use rustix::fs::{Access, FileType, access, fchown, fstat};
use rustix::io::Errno;
use rustix::net::{SocketFlags, accept_with};
use rustix::process::{Signal, getuid, set_parent_process_death_signal};
use wire::Channel;

use super::command::Command;
use super::interpose::Interposer;
use super::{Outcome, git};
use crate::has_ended;
use crate::process::pidfd;
use crate::tap::Streams;

/// What only a container's first process does.
pub struct First {
    /// It waits here for `start`.
    pub start: OwnedFd,
    pub files: Option<FileRules>,
    /// Writable directories of the host's; parents first.
    pub shared: Vec<PathBuf>,
    pub protects_git: bool,
    pub no_pivot: bool,
    /// If the box records its output.
    pub tap: Option<Channel<Streams, ()>>,
}

pub struct Steps {
    pub lockdown: Lockdown,
    pub report: Outcome,
    pub first: Option<First>,
    pub preserve_fds: i32,
    pub replaces_root: bool,
}

#[derive(Clone)]
pub struct Executor {
    steps: Rc<Cell<Option<Steps>>>,
    /// A pidfd.
    runtime: Rc<OwnedFd>,
}

impl Executor {
    pub fn new(steps: Steps) -> std::io::Result<Self> {
        Ok(Self { steps: Rc::new(Cell::new(Some(steps))), runtime: pidfd(std::process::id() as i32)?.into() })
    }
}

impl workload::Executor for Executor {
    /// libcontainer next waits for the runtime, and would not notice its death. An engine waits for this process's stdio.
    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        if set_parent_process_death_signal(Some(Signal::KILL)).is_err() || has_ended(&self.runtime, Duration::ZERO) {
            sys::exit(1);
        }
        Ok(())
    }

    /// The variables go straight to `execve`, so that none of the image's affects this program.
    fn setup_envs(&self, _: HashMap<String, String>) -> Result<(), ExecutorSetEnvsError> {
        Ok(())
    }

    fn exec(&self, spec: &Spec) -> Result<(), ExecutorError> {
        let (steps, process) = self.steps.take().zip(spec.process().as_ref()).ok_or(ExecutorError::InvalidArg)?;
        let Steps { lockdown, mut report, first, preserve_fds, replaces_root } = steps;
        let Err(error) = run(process, lockdown, &mut report, first, preserve_fds, replaces_root);
        let _ = report.send(&format!("{error:#}"), vec![]);
        sys::exit(1)
    }
}

fn run(
    process: &Process,
    mut lockdown: Lockdown,
    report: &mut Outcome,
    first: Option<First>,
    preserve_fds: i32,
    replaces_root: bool,
) -> Result<Infallible> {
    set_parent_process_death_signal(None)?;
    let command = Command::find(process, replaces_root)?;
    let has_terminal = process.terminal() == Some(true);
    // The tap's streams are made as the user, who must not be given a way round them.
    if first.as_ref().is_none_or(|first| first.tap.is_none()) {
        own_stdio(has_terminal);
    }
    if let Some(label) = process.selinux_label().as_deref().filter(|label| !label.is_empty()) {
        fs::write("/proc/thread-self/attr/exec", label)
            .with_context(|| format!("cannot take the SELinux label {label}"))?;
    }
    if let Some(First { start, files, shared, protects_git, tap, .. }) = first {
        if protects_git && !shared.is_empty() {
            git::protect(&shared).context("cannot protect a mounted repository")?;
            // A working directory entered before those mounts would still lie beneath them.
            std::env::set_current_dir(process.cwd()).context("cannot enter the working directory")?;
        }
        let mut keep = vec![start.as_raw_fd(), lockdown.gate.as_raw_fd(), report.as_raw_fd()];
        let tap = tap.map(|tap| Interposer::new(tap, has_terminal)).transpose().context("cannot make a terminal")?;
        keep.extend(tap.iter().flat_map(Interposer::descriptors));
        if let Some(files) = files {
            let ruleset = files.ruleset().context("cannot build the file rules")?;
            keep.push(ruleset.as_raw_fd());
            lockdown.landlock = Landlock::Build(ruleset);
        }
        // The parts must see the runtime's end of their channels close, should it die.
        sys::close_all_but(preserve_fds + 3, &keep)?;
        rustix::net::shutdown(&*report, rustix::net::Shutdown::Write)?;
        report.receive().context("the runtime has ended before the container was made")?;
        *report = accept_with(&start, SocketFlags::CLOEXEC)?.into();
        if let Some(tap) = tap {
            tap.install().context("cannot record the workload's output")?;
            own_stdio(has_terminal);
        }
        if replaces_root {
            explain_unwritable([process.cwd()].into_iter().filter(|cwd| !is_system(cwd)).chain(&shared));
        }
    }
    sys::reset_signals()?;
    lockdown.enter()?;
    command.execute()
}

/// Lets the user open `/dev/stdout` and its like, as runc does. It fails for a pipe whose owner is outside the user
/// namespace, which is no reason not to run.
fn own_stdio(has_terminal: bool) {
    for fd in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
        if has_terminal || fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo) {
            let _ = fchown(fd, Some(getuid()), None);
        }
    }
}

/// Says so once, for the first of them.
fn explain_unwritable<'a>(mut directories: impl Iterator<Item = &'a PathBuf>) {
    let Some(found) = directories.find(|path| access(*path, Access::WRITE_OK) == Err(Errno::ACCESS)) else { return };
    let (uid, path) = (getuid().as_raw(), config::printable(&found.to_string_lossy()));
    let fix = match found.starts_with("/root") {
        true => "mount it under that user's home, /home/agent,".to_owned(),
        false => format!("chown it to {uid}, pass --user with its owner,"),
    };
    let _ = writeln!(
        std::io::stderr(),
        "agent-box: the workload runs as user {uid}, who cannot write {path}: {fix} or set process.run_as_user to root in the policy"
    );
}
