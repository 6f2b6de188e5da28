//! From the keeper's first message to the end of the run.

use std::collections::BTreeMap;
use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::net::TcpListener;
use std::rc::Rc;

use config::{BoxConfig, Policy};
use records::{Journal, RunInfo};
use tokio::io::Interest;
use tokio::runtime;
use tokio::task::LocalSet;
use tokio::time::timeout;
use wire::{Channel, FromKeeper, FromNetfence, PolicySource, ToKeeper, ToNetfence};

use crate::credentials::Credentials;
use crate::recorder::Recorder;
use crate::reload::InForce;
use crate::signals::Signals;
use crate::upstream::{Dialler, Identity, Proxy, Resolver, Tls};
use crate::{Authority, Supervisor, calls, ingress, limits, readiness};

type Keeper = Channel<ToKeeper, FromKeeper>;

/// All that a supervisor is given before it is confined.
pub struct Setup {
    pub run: RunInfo,
    pub config: BoxConfig,
    /// The first policy, and its text.
    pub policy: (Policy, String),
    /// From a credential's name to its placeholder.
    pub placeholders: BTreeMap<String, String>,
    pub authority: Authority,
    pub netfence: Channel<ToNetfence, FromNetfence>,
    pub keeper: Channel<ToKeeper, FromKeeper>,
    /// The engine's files. They are read at first use, and again when they change.
    pub resolv_conf: Option<File>,
    pub hosts: Option<File>,
    /// From [`crate::listen`], one for each port of `[ingress]`.
    pub ingress: Vec<TcpListener>,
    /// In a box with targets, the pipe that takes the workload's own signals to the keeper.
    pub signals: Option<std::os::fd::OwnedFd>,
}

/// Serves until the netfence closes its channel. Any other end is an error, which the keeper is told if it still listens.
pub fn run(setup: Setup) -> io::Result<()> {
    let Setup {
        run,
        config,
        policy,
        placeholders,
        authority,
        netfence,
        mut keeper,
        resolv_conf,
        hosts,
        ingress,
        signals,
    } = setup;
    let result = runtime::Builder::new_current_thread().enable_io().enable_time().build().and_then(|runtime| {
        let resolver = Resolver::new(resolv_conf, hosts);
        let signals = signals.map(|pipe| Signals::new(&run, pipe));
        let supervisor = Rc::new(begin(&mut keeper, run, config, policy, &placeholders, authority, resolver)?);
        keeper.send(&ToKeeper::Ready, Vec::new())?;
        let served = LocalSet::new().block_on(&runtime, serve(&supervisor, netfence, ingress, signals, &mut keeper));
        // The tasks are gone by now, and their spans have ended.
        let told = supervisor.recorder.last_words().iter().try_for_each(|message| keeper.send(message, Vec::new()));
        let result = served.and(told.map_err(lost_keeper));
        if result.as_ref().is_err_and(wire::is_hang_up) {
            supervisor.recorder.mourn(supervisor.policy.get().hash());
        }
        result
    });
    if let Err(error) = &result {
        let _ = keeper.post(&ToKeeper::Failed(error.to_string()), Vec::new());
    }
    result
}

pub(crate) fn begin(
    keeper: &mut Keeper,
    run: RunInfo,
    config: BoxConfig,
    (policy, text): (Policy, String),
    placeholders: &BTreeMap<String, String>,
    authority: Authority,
    resolver: Resolver,
) -> io::Result<Supervisor> {
    let (mut secrets, mut identities, mut proxy_secret) = (BTreeMap::new(), BTreeMap::new(), None);
    let (links, roots, limits, journal) = loop {
        match keeper.receive().map_err(lost_keeper)? {
            (FromKeeper::Credential { name, value }, _) => drop(secrets.insert(name, value)),
            (FromKeeper::ProxySecret(secret), _) => proxy_secret = Some(secret),
            // Checked below: the keeper learns of a failure only once it has said everything.
            (FromKeeper::ClientCertificate { name, chain, key }, _) => drop(identities.insert(name, (chain, key))),
            (FromKeeper::Begin { links, roots, limits }, mut descriptors) => {
                break (links, roots, limits, descriptors.pop());
            }
            _ => return Err(out_of_turn()),
        };
    };
    let policy = InForce::new(policy, PolicySource { text, links });
    let journal = journal.ok_or_else(|| io::Error::other("the keeper sent no journal"))?;
    let journal = Journal::new(journal.into(), &run, &limits);
    let identify =
        |(name, (chain, key)): (String, (Vec<u8>, _))| Identity::new(&name, &chain, &key).map(|it| (name, it));
    let tls = Tls::new(roots, identities.into_iter().map(identify).collect::<io::Result<_>>()?);
    let proxy = config.upstream.proxy.clone().map(|proxy| Proxy::new(proxy, proxy_secret)).transpose()?;
    Ok(Supervisor {
        box_name: run.box_name,
        policy,
        digests: Default::default(),
        ledger: Rc::default(),
        netfence: Default::default(),
        names: Default::default(),
        local: Default::default(),
        credentials: Credentials::new(config.credentials.clone(), placeholders, secrets)?,
        config,
        recorder: Recorder::new(journal, placeholders).into(),
        authority,
        dialler: Dialler { resolver, tls, proxy },
        pool: Rc::default(),
        vigil: Rc::default(),
        memory: Default::default(),
        connections: Default::default(),
        sending: Default::default(),
    })
}

async fn serve(
    supervisor: &Rc<Supervisor>,
    netfence: Channel<ToNetfence, FromNetfence>,
    listeners: Vec<TcpListener>,
    signals: Option<Signals>,
    keeper: &mut Keeper,
) -> io::Result<()> {
    ingress::start(supervisor, listeners)?;
    supervisor.recorder.start();
    supervisor.vigil.start();
    // A task of its own is polled only when the netfence speaks, not on every turn.
    let calls = tokio::task::spawn_local(calls::answer(supervisor.clone(), netfence, signals));
    tokio::select! {
        biased;
        result = calls => result??,
        result = watch(supervisor, keeper) => return result,
    }
    let denials = supervisor.recorder.tally.take().0;
    if !denials.first.is_empty() {
        keeper.post(&ToKeeper::Denials(denials), Vec::new()).map_err(lost_keeper)?;
    }
    let _ = timeout(limits::DRAIN, poll_fn(|context| supervisor.sending.poll_zero(context))).await;
    Ok(())
}

/// Keeps the policy current, and the keeper informed. Fails when the keeper's channel closes.
async fn watch(supervisor: &Supervisor, keeper: &mut Keeper) -> io::Result<()> {
    let socket = readiness(keeper)?;
    loop {
        let is_backed_up = keeper.is_backed_up();
        tokio::select! {
            biased;
            received = socket.async_io(Interest::READABLE, || keeper.try_receive()) => {
                let (message, mut descriptors) = received.map_err(lost_keeper)?;
                match message {
                    FromKeeper::Segment(number) => supervisor.recorder.rotate(number, descriptors.pop()),
                    FromKeeper::JournalFull(is_full) => supervisor.recorder.set_full(is_full),
                    FromKeeper::Reload { policy, note } => supervisor.install(Some(policy), note.as_deref())?,
                    FromKeeper::Credential { name, value } => supervisor.credentials.rotate(&name, value)?,
                    FromKeeper::ProxySecret(secret) => supervisor.recorder.event(supervisor.dialler.renew_proxy(&secret)),
                    FromKeeper::ClientCertificate { name, chain, key } => {
                        supervisor.recorder.event(supervisor.dialler.renew_identity(&name, &chain, &key));
                    }
                    FromKeeper::Ping => keeper.post(&ToKeeper::Pong, Vec::new()).map_err(lost_keeper)?,
                    FromKeeper::Hosts => supervisor.dialler.resolver.use_hosts(descriptors.pop().map(Into::into)),
                    FromKeeper::Answer(number, answer) => supervisor.local.hear(number, answer),
                    FromKeeper::Declined(reason) => supervisor.decline(&reason),
                    _ => return Err(out_of_turn()),
                }
            }
            message = supervisor.recorder.next_message(), if !is_backed_up => {
                keeper.post(&message, Vec::new()).map_err(lost_keeper)?;
            }
            _ = socket.writable(), if is_backed_up => {
                let flushed = socket.try_io(Interest::WRITABLE, || match keeper.flush() {
                    Ok(()) if keeper.is_backed_up() => Err(io::ErrorKind::WouldBlock.into()),
                    flushed => Ok(flushed),
                });
                flushed.unwrap_or(Ok(())).map_err(lost_keeper)?;
            }
            () = supervisor.policy.expiry() => supervisor.install(None, Some("a rule has expired"))?,
        }
    }
}

fn out_of_turn() -> io::Error {
    io::Error::other("the keeper sent a message out of turn")
}

fn lost_keeper(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("the keeper is gone: {error}"))
}
