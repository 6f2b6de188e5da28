//! The task as a state machine. Every change of phase is made here, under one lock, together with its event.
//!
//! ```text
//! first process   Created ──► Running ◄──► Paused      any of them ──► Stopped
//! an exec         Created ──► Starting ──► Running     any of them ──► Stopped
//! ```

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use containerd_shim::api::CreateTaskRequest;
use containerd_shim::protos::events::task as event;
use rustix::io::Errno;
use rustix::process::{Signal, pidfd_send_signal};

use super::binary::Made;
use super::error::{Error, Result};
use super::events::Events;
use super::reaper::Exit;
use super::stdio::{Ends, Streams};
use crate::{Container, OomCounter};

/// The exec id of the first process.
pub const FIRST: &str = "";
/// The status of an exec that could not be made.
const NEVER_RAN: i32 = 126;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Created,
    /// `agent-box exec` is running, outside the lock. Its process may end before its pid is known.
    Starting,
    Running,
    Paused,
    Stopped,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What `agent-box exec` needs.
pub struct Pending {
    pub spec: Vec<u8>,
    pub ends: Ends,
}

pub struct Process {
    phase: Phase,
    /// Zero until it is made.
    pub pid: i32,
    pub streams: Streams,
    /// Set on entering `Stopped`. `Wait` waits on it outside the lock.
    pub exit: Arc<OnceLock<Exit>>,
    pending: Option<Pending>,
    /// Tells an exec from a later process with its pid.
    identity: Option<crate::Process>,
}

impl Process {
    fn new(pid: i32, streams: Streams, pending: Option<Pending>) -> Self {
        Self { phase: Phase::Created, pid, streams, exit: Arc::default(), pending, identity: None }
    }

    fn expect(&self, verb: &'static str, phases: &[Phase]) -> Result<()> {
        if phases.contains(&self.phase) { Ok(()) } else { Err(Error::Phase(verb, self.phase)) }
    }

    fn stop(&mut self, exit: Exit) -> Exit {
        self.phase = Phase::Stopped;
        *self.exit.get_or_init(|| exit)
    }
}

pub struct Task {
    pub container: Container,
    pub bundle: String,
    first: Process,
    execs: HashMap<String, Process>,
    /// Exits that must wait for an exec which is `Starting`.
    held: Vec<Exit>,
    oom: OomCounter,
    oom_kills: u64,
    events: Events,
}

impl Task {
    pub fn new(
        request: CreateTaskRequest,
        container: Container,
        pid: i32,
        streams: Streams,
        oom: OomCounter,
        events: Events,
    ) -> Self {
        let CreateTaskRequest { id: container_id, bundle, rootfs, .. } = request;
        let io = Some(streams.names.clone()).into();
        events.send(event::TaskCreate {
            container_id,
            bundle: bundle.clone(),
            rootfs,
            io,
            pid: pid as u32,
            ..Default::default()
        });
        let first = Process::new(pid, streams, None);
        Self { container, bundle, first, execs: HashMap::new(), held: Vec::new(), oom_kills: oom.read(), oom, events }
    }

    fn id(&self) -> String {
        self.container.id().into()
    }

    pub fn process(&mut self, exec_id: &str) -> Result<&mut Process> {
        match exec_id {
            FIRST => Ok(&mut self.first),
            _ => self.execs.get_mut(exec_id).ok_or_else(|| Error::Missing(format!("process {exec_id}"))),
        }
    }

    /// A running exec is frozen with the rest.
    pub fn phase(&mut self, exec_id: &str) -> Result<Phase> {
        let phase = self.process(exec_id)?.phase;
        Ok(if (phase, self.first.phase) == (Phase::Running, Phase::Paused) { Phase::Paused } else { phase })
    }

    pub fn exec_id_of(&self, pid: i32) -> Option<&String> {
        self.execs.iter().find(|(_, exec)| exec.phase == Phase::Running && exec.pid == pid).map(|(id, _)| id)
    }

    pub fn start(&mut self) -> Result<i32> {
        self.first.expect("start the task", &[Phase::Created])?;
        if let Err(error) = self.container.start() {
            // After a failed hook the command is running.
            self.container.kill(Signal::KILL, true)?;
            return Err(error.into());
        }
        self.first.phase = Phase::Running;
        self.events.send(event::TaskStart {
            container_id: self.id(),
            pid: self.first.pid as u32,
            ..Default::default()
        });
        Ok(self.first.pid)
    }

    pub fn pause(&mut self) -> Result<()> {
        self.first.expect("pause the task", &[Phase::Running])?;
        self.container.pause()?;
        self.first.phase = Phase::Paused;
        self.events.send(event::TaskPaused { container_id: self.id(), ..Default::default() });
        Ok(())
    }

    pub fn resume(&mut self) -> Result<()> {
        self.first.expect("resume the task", &[Phase::Paused])?;
        self.container.resume()?;
        self.first.phase = Phase::Running;
        self.events.send(event::TaskResumed { container_id: self.id(), ..Default::default() });
        Ok(())
    }

    pub fn kill(&mut self, exec_id: &str, signal: Signal, all: bool) -> Result<()> {
        if exec_id == FIRST {
            let killed = self.container.workload().map(|_| self.container.kill(signal, all));
            return match killed {
                Some(Ok(())) => Ok(()),
                Some(Err(error)) if self.container.workload().is_some() => Err(error.into()),
                _ => Err(Error::Finished),
            };
        }
        let exec = self.process(exec_id)?;
        exec.expect("signal the process", &[Phase::Running, Phase::Stopped])?;
        match pidfd_send_signal(exec.identity.and_then(|exec| exec.open()).ok_or(Error::Finished)?, signal) {
            Err(Errno::SRCH) => Err(Error::Finished),
            result => Ok(result.context("cannot signal the process")?),
        }
    }

    pub fn may_add(&mut self, exec_id: &str) -> Result<()> {
        self.first.expect("exec in the task", &[Phase::Created, Phase::Running])?;
        if self.process(exec_id).is_ok() { Err(Error::Exists(format!("process {exec_id}"))) } else { Ok(()) }
    }

    pub fn add(&mut self, exec_id: String, streams: Streams, pending: Pending) -> Result<()> {
        self.may_add(&exec_id)?;
        self.execs.insert(exec_id.clone(), Process::new(0, streams, Some(pending)));
        self.events.send(event::TaskExecAdded { container_id: self.id(), exec_id, ..Default::default() });
        Ok(())
    }

    /// [`Self::started`] must follow.
    pub fn starting(&mut self, exec_id: &str) -> Result<Pending> {
        let exec = self.process(exec_id)?;
        let pending = exec.pending.take().ok_or(Error::Phase("start the process", exec.phase))?;
        exec.phase = Phase::Starting;
        Ok(pending)
    }

    pub fn started(&mut self, exec_id: &str, made: anyhow::Result<Made>) -> Result<i32> {
        let (container_id, events) = (self.id(), self.events.clone());
        let exec = self.process(exec_id)?;
        let result = match made {
            Ok(Made { pid, terminal }) => {
                (exec.phase, exec.pid, exec.identity) = (Phase::Running, pid, crate::Process::new(pid).ok());
                let exec_id = exec_id.into();
                events.send(event::TaskExecStarted { container_id, exec_id, pid: pid as u32, ..Default::default() });
                exec.streams.connect(terminal).context("cannot copy the process's streams").map(|()| pid)
            }
            Err(error) => {
                exec.streams.abandon();
                exec.stop(Exit::now(0, NEVER_RAN));
                Err(error)
            }
        };
        std::mem::take(&mut self.held).into_iter().for_each(|exit| self.exited(exit));
        Ok(result?)
    }

    /// Takes the exit of any process that the shim has adopted. The first process's is the task's last.
    pub fn exited(&mut self, exit: Exit) {
        let (container_id, pid) = (self.id(), exit.pid);
        let exec_id = self.exec_id_of(pid as i32).cloned();
        if exec_id.is_none() && self.execs.values().any(|exec| exec.phase == Phase::Starting) {
            return self.held.push(exit);
        }
        let is_first = self.first.pid as u32 == pid && self.first.phase != Phase::Stopped;
        let Some(exec_id) = exec_id.or(is_first.then(|| FIRST.into())) else { return };
        self.check_oom();
        if let Ok(process) = self.process(&exec_id) {
            process.stop(exit);
        }
        let id = if exec_id == FIRST { container_id.clone() } else { exec_id };
        let (exit_status, exited_at) = (exit.status, exit.time());
        self.events.send(event::TaskExit { container_id, id, pid, exit_status, exited_at, ..Default::default() });
    }

    pub fn check_oom(&mut self) {
        let kills = self.oom.read();
        if kills > self.oom_kills {
            self.oom_kills = kills;
            self.events.send(event::TaskOOM { container_id: self.id(), ..Default::default() });
        }
    }

    pub fn remove_exec(&mut self, exec_id: &str) -> Result<(Exit, Streams)> {
        self.process(exec_id)?.expect("delete the process", &[Phase::Created, Phase::Stopped])?;
        let mut exec = self.execs.remove(exec_id).ok_or(Error::Finished)?;
        Ok((exec.stop(Exit::now(0, 0)), exec.streams))
    }

    /// Ends a task that was never started, and gives the exit to wait for before [`Self::remove`].
    pub fn prepare_removal(&mut self) -> Result<Arc<OnceLock<Exit>>> {
        if self.container.workload().is_some() {
            self.first.expect("delete the task", &[Phase::Created])?;
            self.container.kill(Signal::KILL, true)?;
        }
        Ok(self.first.exit.clone())
    }

    /// Once the container is gone.
    pub fn remove(self, exit: Exit) -> Vec<Streams> {
        let (container_id, pid, exit_status, exited_at) = (self.id(), exit.pid, exit.status, exit.time());
        self.events.send(event::TaskDelete { container_id, pid, exit_status, exited_at, ..Default::default() });
        let processes = self.execs.into_values().chain([self.first]);
        processes
            .map(|mut process| {
                process.stop(Exit::now(0, NEVER_RAN));
                process.streams
            })
            .collect()
    }
}
