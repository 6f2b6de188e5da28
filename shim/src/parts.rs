//! Starts the keeper, the netfence and the supervisor, each with only its own rights.
//!
//! All three are copies of the runtime, made before it has a container, so that they get ready while libcontainer
//! works. The keeper comes first, joins the parts' cgroup and makes the other two; only then does it read a secret.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use keeper::{Definition, Freeze, Keeper, MountWatch, Paths, Watched, Workload};
use netfence::broker::{self, Broker, UnixGuard};
use netfence::confine::{self, Identity};
use netfence::filter::{Compiler, Profile};
use netfence::namespace::Fence;
use netfence::sys;
use nix::sched::{CloneFlags, setns};
use records::RunInfo;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};
use supervisor::Authority;
use wire::{Channel, FromKeeper, FromNetfence, ToKeeper, ToNetfence, Ward};

use crate::cgroup::Cgroup;
use crate::guard::Guard;
use crate::observed::{self, Observed};
use crate::process::{Process, pidfd};
use crate::spec::{Network, WritableMounts};
use crate::state::Pids;
use crate::tap::Streams;

/// No distribution gives this number to a user.
const SUPERVISOR: Identity = Identity { uid: 65533, gid: 65533 };

/// From the runtime, once the workload's process exists. Descriptors: its root directory, then its [`Ward`].
#[derive(Serialize, Deserialize)]
struct Attach;

/// To the runtime. A part that ends only because another did says nothing.
#[derive(Serialize, Deserialize)]
enum Report {
    /// The keeper has the box's secrets, and will take `Attach` at once.
    Waiting,
    Keeper {
        netfence: i32,
        supervisor: i32,
    },
    Netfence,
    Supervisor {
        certificate: String,
    },
    Failed(String),
}

type ToRuntime = Channel<Report, Attach>;

pub struct Plan<'a> {
    pub paths: &'a Paths,
    pub definition: &'a Definition,
    pub run: &'a RunInfo,
    pub placeholders: &'a BTreeMap<String, String>,
    pub extra_roots: &'a [u8],
    pub compiler: &'a Compiler,
    pub cgroup: Cgroup,
    /// Makes `delete` wait until the keeper is in that cgroup.
    pub making: OwnedFd,
    pub network: Network,
    /// The workload's user, as the host numbers it.
    pub workload: Identity,
    pub unix_guard: Option<UnixGuard>,
    pub gate: OwnedFd,
    /// In a pod, listens for its further containers.
    pub door: Option<OwnedFd>,
    pub freeze: Freeze<'a>,
    /// From the first process, if the box records its output.
    pub tap: Option<Channel<(), Streams>>,
    pub writable: &'a WritableMounts,
    /// Directories of the container that may hold repositories to protect.
    pub repositories: &'a [PathBuf],
    /// Reads secrets, so only the keeper calls it. It may refuse the container.
    pub admit: &'a dyn Fn() -> Result<()>,
}

/// The parts, until they have a workload. Dropping this ends them.
pub struct Parts {
    keeper: Process,
    channels: [Channel<Attach, Report>; 3],
}

impl Parts {
    pub fn spawn(plan: Plan) -> Result<Self> {
        let [(a, keeper), (b, netfence), (c, supervisor)] = [Channel::pair()?, Channel::pair()?, Channel::pair()?];
        let pid = spawn(CloneFlags::empty(), keeper, |runtime| run_keeper(plan, runtime, netfence, supervisor))?;
        Ok(Self { keeper: Process::new(pid)?, channels: [a, b, c] })
    }

    /// Returns once all three are confined and serving, with the run's CA certificate.
    pub fn attach(mut self, workload: Process) -> Result<(Pids, String)> {
        let (root, ward) = workload.hand_over()?;
        let [keeper, netfence, supervisor] = &mut self.channels;
        // A part that is gone has left its reason to be read below.
        let send = |channel: &mut Channel<_, _>| ward.after(&[&root]).map(|all| drop(channel.send(&Attach, all)));
        send(netfence).and(send(supervisor))?;
        // Left unread in the keeper's socket, the workload's stderr would outlive a runtime that is killed.
        let of_keeper = match report(keeper) {
            Some(Report::Waiting) => send(keeper).map(|()| report(keeper))?,
            failure => failure,
        };
        match [of_keeper, report(netfence), report(supervisor)] {
            [
                Some(Report::Keeper { netfence, supervisor }),
                Some(Report::Netfence),
                Some(Report::Supervisor { certificate }),
            ] => Ok((Pids { workload, netfence, supervisor, keeper: self.keeper }, certificate)),
            reports => match reports.into_iter().flatten().find(|report| matches!(report, Report::Failed(_))) {
                Some(Report::Failed(reason)) => bail!(reason),
                _ => bail!("a part of the box was killed while it started"),
            },
        }
    }
}

/// A peer that exits with our message unread shows as a reset first, and only then as what it had said.
fn report(channel: &mut Channel<Attach, Report>) -> Option<Report> {
    channel.receive().or_else(|_| channel.receive()).ok().map(|(report, _)| report)
}

fn spawn(
    namespaces: CloneFlags,
    mut runtime: ToRuntime,
    part: impl FnOnce(&mut ToRuntime) -> Result<()>,
) -> io::Result<i32> {
    let pid = sys::fork(namespaces, move || match part(&mut runtime) {
        Ok(()) => 0,
        Err(error) => {
            observed::complain(&error);
            if !error.downcast_ref().is_some_and(wire::is_hang_up) {
                let _ = runtime.send(&Report::Failed(format!("{error:#}")), vec![]);
            }
            1
        }
    })?;
    Ok(pid.as_raw_nonzero().get())
}

fn attached(runtime: &mut ToRuntime) -> Result<([OwnedFd; 1], Ward)> {
    Ok(Ward::split(runtime.receive()?.1)?)
}

fn run_keeper(plan: Plan, runtime: &mut ToRuntime, for_netfence: ToRuntime, for_supervisor: ToRuntime) -> Result<()> {
    let Plan {
        paths,
        definition,
        run,
        placeholders,
        extra_roots,
        compiler,
        cgroup,
        making,
        network,
        workload,
        unix_guard,
        gate,
        door,
        freeze,
        tap,
        writable,
        repositories,
        admit,
    } = plan;
    let Network { resolv_conf, hosts, sysctls, own_namespace, own_users } = network;
    let engine_files: Vec<RawFd> = [&resolv_conf, &hosts].into_iter().flatten().map(AsRawFd::as_raw_fd).collect();
    let channels = [runtime.as_raw_fd(), for_netfence.as_raw_fd(), for_supervisor.as_raw_fd(), gate.as_raw_fd()];
    let optional = Vec::from_iter(tap.iter().map(AsRawFd::as_raw_fd).chain(door.iter().map(AsRawFd::as_raw_fd)));
    confine::detach(c"box-keeper", &[&channels[..], &engine_files, &optional, &[making.as_raw_fd()]].concat())?;
    cgroup.join_as_part()?;
    drop(making);

    let Observed { sources, activity, netfence_stderr, supervisor_stderr } =
        Observed::new(tap, (!paths.rootless).then_some(SUPERVISOR), placeholders)?;
    let (netfence_to_supervisor, supervisor_to_netfence) = Channel::<FromNetfence, ToNetfence>::pair()?;
    let (keeper_to_supervisor, supervisor_to_keeper) = Channel::<FromKeeper, ToKeeper>::pair()?;
    let keeper = pidfd(std::process::id() as i32)?;
    let has_targets = !definition.config.telemetry.is_empty();
    let (signals, signals_to_keeper) = has_targets.then(|| pipe_with(PipeFlags::CLOEXEC)).transpose()?.unzip();

    let netfence = spawn(CloneFlags::empty(), for_netfence, move |runtime| {
        let keep = [runtime.as_raw_fd(), gate.as_raw_fd(), netfence_to_supervisor.as_raw_fd(), keeper.as_raw_fd()];
        observed::detach(c"box-netfence", &[&keep[..], &[activity.as_raw_fd()]].concat(), netfence_stderr)?;
        // Podman passes on all that its user has exported.
        sys::wipe_variables(|_, _| true);
        let filter = compiler.own(Profile::Netfence)?;
        let early = (!own_users).then(|| Fence::enter_new(None, &sysctls)).transpose()?;
        let (_, ward) = attached(runtime)?;
        let mut fence = early.map_or_else(|| Fence::enter_new(Some(ward.process.as_fd()), &sysctls), Ok)?;
        if has_targets {
            fence.resolver.push(std::net::TcpListener::bind(config::RECEIVER)?.into());
        }
        let setup = broker::Setup {
            fence,
            gate,
            supervisor: netfence_to_supervisor,
            workload: ward,
            keeper,
            activity,
            unix_guard,
        };
        let broker = Broker::confine(setup, workload, &filter).context("cannot confine the netfence")?;
        runtime.send(&Report::Netfence, vec![])?;
        Ok(broker.run()?)
    })?;

    let namespaces =
        CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS;
    let supervisor = spawn(namespaces, for_supervisor, move |runtime| {
        let keep = [runtime.as_raw_fd(), supervisor_to_netfence.as_raw_fd(), supervisor_to_keeper.as_raw_fd()];
        let pipe = signals_to_keeper.as_ref().map(AsRawFd::as_raw_fd);
        observed::detach(c"box-supervisor", &[&keep[..], &engine_files, pipe.as_slice()].concat(), supervisor_stderr)?;
        sys::wipe_variables(|_, _| true);
        let filter = compiler.own(Profile::Supervisor)?;
        let authority = Authority::generate(&run.run)?;
        let policy = (definition.policy.clone(), definition.policy_text.clone());
        confine::empty_root().context("cannot give the supervisor an empty root")?;
        let (_, ward) = attached(runtime)?;
        // The workload's process is still in the engine's namespace: it leaves only at `start`.
        if own_namespace {
            setns(&ward.process, CloneFlags::CLONE_NEWNET).context("cannot enter the engine's network namespace")?;
        }
        drop(ward);
        let listen = |&port| {
            let fix = "stop what listens there, or change [ingress] in box.toml";
            supervisor::listen(port).map_err(|error| anyhow!("cannot listen on port {port}: {error}; {fix}"))
        };
        let ingress = definition.config.ingress.ports.iter().map(listen).collect::<Result<_>>()?;
        // Under a rootless engine, root is already the unprivileged user.
        confine::drop_to((!paths.rootless).then_some(SUPERVISOR), CapabilitySet::empty())?;
        confine::forbid_files()?;
        sys::load_filter(&filter)?;
        runtime.send(&Report::Supervisor { certificate: authority.certificate_pem().to_owned() }, vec![])?;
        Ok(supervisor::run(supervisor::Setup {
            run: run.clone(),
            config: definition.config.clone(),
            policy,
            placeholders: placeholders.clone(),
            authority,
            netfence: supervisor_to_netfence,
            keeper: supervisor_to_keeper,
            resolv_conf,
            hosts,
            ingress,
            signals: signals_to_keeper,
        })?)
    })?;

    admit()?;
    let mut keeper = Keeper::new(paths, definition, run, extra_roots, keeper_to_supervisor)?;
    runtime.send(&Report::Waiting, vec![])?;
    let ([root], ward) = attached(runtime)?;
    let guard = Guard::new(&ward.process, &root, repositories).context("cannot watch the container's mounts")?;
    let workload = Workload::new(ward, root, door, supervisor, freeze);
    keeper.begin(&workload)?;
    let watched = Watched { workload, netfence: pidfd(netfence)?, supervisor: pidfd(supervisor)?, signals, sources };
    // The lease tells whether a policy file, whoever owns it, is still being written.
    confine::drop_to(
        None,
        CapabilitySet::DAC_READ_SEARCH
            | CapabilitySet::KILL
            | CapabilitySet::LEASE
            | guard.as_ref().map_or(CapabilitySet::empty(), |_| Guard::RIGHTS),
    )?;
    runtime.send(&Report::Keeper { netfence, supervisor }, vec![])?;
    let mounts =
        guard.as_ref().map(|guard| MountWatch { table: guard.table.as_fd(), repair: Box::new(|| guard.repair()) });
    keeper.watch(watched, mounts, |path| writable.refuse(path))
}
