//! containerd's task API. Waiting for an exit, for an exec to start or for output to be read is done outside the task's
//! lock, since a workload or a client can stall those.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, anyhow};
use containerd_shim::api::*;
use containerd_shim::protos::events::task::TaskIO;
use containerd_shim::protos::shim::oci::ProcessDetails;
use containerd_shim::protos::types::task::ProcessInfo;
use containerd_shim::util::convert_to_any;
use containerd_shim::{TtrpcContext, TtrpcResult};

use super::binary::{self, Made, Verb};
use super::error::{Error, Result};
use super::events::Events;
use super::machine::{FIRST, Pending, Phase, Task};
use super::options::Options;
use super::reaper::Exit;
use super::stdio::Streams;
use super::{metrics, oom, rootfs};
use crate::Runtime;

pub struct Service {
    pub runtime: Runtime,
    pub namespace: String,
    pub socket: PathBuf,
    pub events: Events,
    /// Absent before `Create` and after `Delete`.
    pub task: Arc<Mutex<Option<Task>>>,
}

fn lock(task: &Mutex<Option<Task>>) -> MutexGuard<'_, Option<Task>> {
    task.lock().unwrap_or_else(PoisonError::into_inner)
}

fn done(result: Result<()>) -> TtrpcResult<Empty> {
    Ok(result.map(|()| Empty::new())?)
}

impl Service {
    pub fn reaped(&self, exit: Exit) {
        lock(&self.task).iter_mut().for_each(|task| task.exited(exit));
    }

    fn with<T>(&self, id: &str, call: impl FnOnce(&mut Task) -> Result<T>) -> Result<T> {
        let mut task = lock(&self.task);
        call(
            task.as_mut()
                .filter(|task| task.container.id() == id)
                .ok_or_else(|| Error::Missing(format!("task {id}")))?,
        )
    }

    fn build(&self, request: CreateTaskRequest, options: &Options) -> anyhow::Result<(Task, i32)> {
        let CreateTaskRequest { id, bundle, terminal, stdin, stdout, stderr, rootfs, .. } = request.clone();
        if !options.shim_cgroup.is_empty() {
            containerd_shim::cgroup::add_task_to_cgroup(&options.shim_cgroup, std::process::id())?;
        }
        rootfs::mount(bundle.as_ref(), &rootfs)?;
        let names = TaskIO { stdin, stdout, stderr, terminal, ..Default::default() };
        let (mut streams, ends) = Streams::open(names, &self.namespace, &id)?;
        let Made { pid, terminal } =
            binary::make(&self.runtime.root, &id, Verb::Create { bundle: &bundle, options }, ends)?;
        // Should any of this fail, containerd has the shim's `delete` action remove the container.
        let container = self.runtime.container(&id)?;
        streams.connect(terminal).context("cannot copy the process's streams")?;
        let (counter, task) = (container.oom_counter()?, self.task.clone());
        if let Err(error) = oom::watch(&counter, move || lock(&task).iter_mut().for_each(Task::check_oom)) {
            log::warn!("out-of-memory kills will be reported only when a process ends: {error}");
        }
        Ok((Task::new(request, container, pid, streams, counter, self.events.clone()), pid))
    }

    fn remove(&self, id: &str) -> Result<(Exit, Vec<Streams>)> {
        let exit = *self.with(id, Task::prepare_removal)?.wait();
        let mut slot = lock(&self.task);
        let task = slot.take().ok_or_else(|| Error::Missing(format!("task {id}")))?;
        match task.container.destroy() {
            Ok(()) => {}
            // A poststop hook has failed, which the OCI specification makes a warning.
            Err(error) if !task.container.folder.exists() => log::warn!("{error:#}"),
            Err(error) => {
                *slot = Some(task);
                return Err(error.into());
            }
        }
        rootfs::unmount(task.bundle.as_ref());
        Ok((exit, task.remove(exit)))
    }
}

impl containerd_shim::Task for Service {
    fn create(&self, _: &TtrpcContext, request: CreateTaskRequest) -> TtrpcResult<CreateTaskResponse> {
        // Held throughout, so that no exit is taken before the task is there.
        let mut slot = lock(&self.task);
        if let Some(task) = &*slot {
            return Err(Error::Exists(format!("task {}", task.container.id())).into());
        }
        if !request.checkpoint.is_empty() {
            return Err(Error::Checkpoint.into());
        }
        let bundle = PathBuf::from(&request.bundle);
        let options = Options::new(&request.options, Path::new(&bundle)).map_err(Error::Invalid)?;
        let (task, pid) =
            self.build(request, &options).inspect_err(|_| rootfs::unmount(&bundle)).map_err(Error::Failed)?;
        *slot = Some(task);
        Ok(CreateTaskResponse { pid: pid as u32, ..Default::default() })
    }

    fn start(&self, _: &TtrpcContext, StartRequest { id, exec_id, .. }: StartRequest) -> TtrpcResult<StartResponse> {
        let pid = if exec_id == FIRST {
            self.with(&id, Task::start)?
        } else {
            let Pending { spec, ends } = self.with(&id, |task| task.starting(&exec_id))?;
            let made = binary::make(&self.runtime.root, &id, Verb::Exec(&spec), ends);
            self.with(&id, |task| task.started(&exec_id, made))?
        };
        Ok(StartResponse { pid: pid as u32, ..Default::default() })
    }

    fn exec(&self, _: &TtrpcContext, request: ExecProcessRequest) -> TtrpcResult<Empty> {
        let ExecProcessRequest { id, exec_id, terminal, stdin, stdout, stderr, spec, .. } = request;
        self.with(&id, |task| task.may_add(&exec_id))?;
        let names = TaskIO { stdin, stdout, stderr, terminal, ..Default::default() };
        let (streams, ends) = Streams::open(names, &self.namespace, &exec_id).map_err(Error::Failed)?;
        let mut process: oci_spec::runtime::Process = parse(&spec.value, "the process")?;
        let spec =
            serde_json::to_vec(process.set_terminal(Some(terminal))).map_err(|error| Error::Failed(error.into()))?;
        done(self.with(&id, |task| task.add(exec_id, streams, Pending { spec, ends })))
    }

    fn state(&self, _: &TtrpcContext, StateRequest { id, exec_id, .. }: StateRequest) -> TtrpcResult<StateResponse> {
        Ok(self.with(&id, |task| {
            let status = match task.phase(&exec_id)? {
                Phase::Created | Phase::Starting => Status::CREATED,
                Phase::Running => Status::RUNNING,
                Phase::Paused => Status::PAUSED,
                Phase::Stopped => Status::STOPPED,
            };
            let bundle = task.bundle.clone();
            let process = task.process(&exec_id)?;
            let TaskIO { stdin, stdout, stderr, terminal, .. } = process.streams.names.clone();
            let (exit_status, exited_at) =
                process.exit.get().map(|exit| (exit.status, exit.time())).unwrap_or_default();
            let (id, pid, status) =
                (if exec_id == FIRST { &id } else { &exec_id }.clone(), process.pid as u32, status.into());
            let streams = StateResponse { stdin, stdout, stderr, terminal, ..Default::default() };
            Ok(StateResponse { id, exec_id, bundle, pid, status, exit_status, exited_at, ..streams })
        })?)
    }

    fn wait(&self, _: &TtrpcContext, request: WaitRequest) -> TtrpcResult<WaitResponse> {
        let exit = *self.with(&request.id, |task| Ok(task.process(&request.exec_id)?.exit.clone()))?.wait();
        if let Ok(backlog) = self.with(&request.id, |task| Ok(task.process(&request.exec_id)?.streams.backlog.clone()))
        {
            backlog.wait();
        }
        Ok(WaitResponse { exit_status: exit.status, exited_at: exit.time(), ..Default::default() })
    }

    fn kill(&self, _: &TtrpcContext, KillRequest { id, exec_id, signal, all, .. }: KillRequest) -> TtrpcResult<Empty> {
        let signal = crate::signal(signal as i32).ok_or_else(|| Error::Invalid(anyhow!("{signal} is not a signal")))?;
        done(self.with(&id, |task| task.kill(&exec_id, signal, all)))
    }

    fn pause(&self, _: &TtrpcContext, request: PauseRequest) -> TtrpcResult<Empty> {
        done(self.with(&request.id, Task::pause))
    }

    fn resume(&self, _: &TtrpcContext, request: ResumeRequest) -> TtrpcResult<Empty> {
        done(self.with(&request.id, Task::resume))
    }

    fn resize_pty(&self, _: &TtrpcContext, request: ResizePtyRequest) -> TtrpcResult<Empty> {
        let [width, height] = [request.width, request.height].map(|cells| cells.try_into().unwrap_or(u16::MAX));
        done(self.with(&request.id, |task| {
            Ok(task.process(&request.exec_id)?.streams.resize(width, height).context("cannot resize the terminal")?)
        }))
    }

    fn close_io(&self, _: &TtrpcContext, request: CloseIORequest) -> TtrpcResult<Empty> {
        done(self.with(&request.id, |task| {
            let process = task.process(&request.exec_id)?;
            if request.stdin {
                process.streams.close_stdin();
            }
            Ok(())
        }))
    }

    fn pids(&self, _: &TtrpcContext, request: PidsRequest) -> TtrpcResult<PidsResponse> {
        Ok(self.with(&request.id, |task| {
            let describe = |pid| {
                let details =
                    task.exec_id_of(pid).map(|id| ProcessDetails { exec_id: id.clone(), ..Default::default() });
                let info = details.and_then(|details| convert_to_any(Box::new(details)).ok()).into();
                ProcessInfo { pid: pid as u32, info, ..Default::default() }
            };
            Ok(PidsResponse {
                processes: task.container.pids()?.into_iter().map(describe).collect(),
                ..Default::default()
            })
        })?)
    }

    fn stats(&self, _: &TtrpcContext, request: StatsRequest) -> TtrpcResult<StatsResponse> {
        let stats = self.with(&request.id, |task| Ok(task.container.stats()?))?;
        Ok(StatsResponse { stats: Some(convert_to_any(metrics::describe(&stats))?).into(), ..Default::default() })
    }

    fn update(&self, _: &TtrpcContext, request: UpdateTaskRequest) -> TtrpcResult<Empty> {
        let limits = parse(&request.resources.value, "the limits")?;
        done(self.with(&request.id, |task| Ok(task.container.update(limits)?)))
    }

    fn checkpoint(&self, _: &TtrpcContext, _: CheckpointTaskRequest) -> TtrpcResult<Empty> {
        Err(Error::Checkpoint.into())
    }

    fn delete(
        &self,
        _: &TtrpcContext,
        DeleteRequest { id, exec_id, .. }: DeleteRequest,
    ) -> TtrpcResult<DeleteResponse> {
        let (exit, streams) = match exec_id.as_str() {
            FIRST => self.remove(&id)?,
            _ => self.with(&id, |task| task.remove_exec(&exec_id)).map(|(exit, streams)| (exit, vec![streams]))?,
        };
        streams.into_iter().for_each(Streams::finish);
        Ok(exit.deleted())
    }

    fn connect(&self, _: &TtrpcContext, request: ConnectRequest) -> TtrpcResult<ConnectResponse> {
        let task_pid = self.with(&request.id, |task| Ok(task.process(FIRST)?.pid as u32)).unwrap_or(0);
        Ok(ConnectResponse { shim_pid: std::process::id(), task_pid, ..Default::default() })
    }

    /// containerd takes the closed connection for the reply.
    fn shutdown(&self, _: &TtrpcContext, _: ShutdownRequest) -> TtrpcResult<Empty> {
        let slot = lock(&self.task);
        if slot.is_some() {
            return Ok(Empty::new());
        }
        self.events.flush();
        let _ = std::fs::remove_file(&self.socket);
        std::process::exit(0)
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(json).with_context(|| format!("cannot read {what}")).map_err(Error::Invalid)
}
