//! Decides a `connect()`, with no I/O but the journal's, and starts serving its connection.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::rc::Rc;

use config::{Grant, Host, Policy};
use http::uri::Authority;
use records::{Action, Decision, Event, Subject, attribute};
use rustix::io::Errno;
use tokio::net::TcpStream;
use tokio::task::spawn_local;

use crate::gauge::Held;
use crate::names::OVERFLOW;
use crate::pins::Caller;
use crate::recorder::{Permit, Staged, StagedPermit, Trace};
use crate::refusal::Refusal;
use crate::relay::reset_on_close;
use crate::standing::Standing;
use crate::upstream::Dialled;
use crate::{Supervisor, limits, tunnel, web};

pub const HTTP_PORT: u16 = 80;
pub const HTTPS_PORT: u16 = 443;

/// Who connects where.
pub struct Connection {
    pub supervisor: Rc<Supervisor>,
    /// The name that was looked up, or else the address.
    pub host: Host,
    pub port: u16,
    pub caller: Caller,
    pub standing: Standing,
    pub trace: Rc<Trace>,
    slot: Option<Held>,
    /// Its key among the open connections.
    key: u64,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.supervisor.policy.forget(self.key);
    }
}

/// A decision whose record may not be written yet.
pub struct Pending<'a> {
    connection: Rc<Connection>,
    decision: Result<(Grant, StagedPermit<'a>), (Refusal, Staged<'a>)>,
}

/// A connection that the netfence is to hand over.
pub struct Accepted {
    pub connection: Rc<Connection>,
    plan: Plan,
}

enum Plan {
    Tunnel(Grant, Permit),
    /// A signal ended the `connect()`'s wait for the server.
    Dialling(Grant, Pin<Box<dyn Future<Output = Result<Dialled, Refusal>>>>),
    /// The `connect()` has waited for the server.
    Dialled(Grant, Box<Result<Dialled, Refusal>>),
    /// Each request gets a permit of its own.
    Inspect,
    /// The refusal is already recorded.
    Explain(Refusal),
}

impl Supervisor {
    pub fn subject(&self, caller: &Caller, host: &Host, port: u16, policy: &Policy) -> Subject {
        let program = caller.programs.first().map_or("", String::as_str);
        let ancestors = caller.programs.get(1..).unwrap_or_default();
        let (host, policy) = (&host.to_string(), policy.hash());
        self.recorder.subject(records::Connection { pid: caller.pid, program, ancestors, host, port, policy })
    }

    pub fn grant(&self, caller: &Caller, host: &Host, port: u16, policy: &Policy) -> Result<Grant, Refusal> {
        let grant = policy.connect_with_digests(&caller.programs, &caller.digests, host, port)?;
        self.config.conflict(&grant, host, port).map_or(Ok(grant), |it| Err(Refusal::secret_unusable(it)))
    }
}

pub fn decide(supervisor: &Rc<Supervisor>, caller: Caller, destination: SocketAddr) -> Pending<'_> {
    let (policy, recorder) = (supervisor.policy.get(), &supervisor.recorder);
    let (host, port) = (supervisor.names.host_at(destination.ip()), destination.port());
    let subject = supervisor.subject(&caller, &host, port, &policy);
    let slot = supervisor.connections.hold_within(limits::CONNECTIONS);
    let grant = if slot.is_none() {
        Err(Refusal::too_many_connections())
    } else if host == Host::Ip(OVERFLOW.into()) {
        Err(Refusal::no_stand_in())
    } else {
        supervisor.grant(&caller, &host, port, &policy)
    };
    let mut decision = match grant {
        Ok(grant) => {
            let rule = Some(grant.rule());
            let decision = Decision { rule, other_rules: &grant.rules(), ..Decision::default() };
            let staged = recorder.allow(&subject, decision);
            Ok((grant, staged))
        }
        Err(refusal) => {
            let staged = recorder.refuse(&subject, None, &refusal);
            Err((refusal, staged))
        }
    };
    let standing = Standing::new(subject, decision.as_ref().ok().map(|(grant, _)| grant.clone()));
    let trace = decision.as_mut().map_or_else(|_| Trace::none(recorder), |(_, staged)| staged.trace(None));
    let connection = Rc::new_cyclic(|own| {
        let key = supervisor.policy.watch(own.clone());
        Connection { supervisor: supervisor.clone(), host, port, caller, standing, trace, slot, key }
    });
    Pending { connection, decision }
}

impl Pending<'_> {
    /// Writes the record. An error is for the `connect()` to fail with.
    pub fn settle(self) -> Result<Accepted, Errno> {
        let connection = self.connection;
        let plan = match self.decision {
            Ok((grant, staged)) => match (staged.write_now(), connection.needs_inspection(&grant)) {
                (Ok(_), true) => Plan::Inspect,
                (Ok(permit), false) => Plan::Tunnel(grant, permit),
                (Err(refusal), inspected) if inspected || connection.is_on_web_port() => Plan::Explain(refusal),
                (Err(_), _) => return Err(Errno::ACCESS),
            },
            Err(_) if connection.slot.is_none() => return Err(Errno::MFILE),
            Err((refusal, _)) if connection.is_on_web_port() => Plan::Explain(refusal),
            Err(_) => return Err(Errno::ACCESS),
        };
        connection.standing.is_inspected.set(matches!(plan, Plan::Inspect));
        Ok(Accepted { connection, plan })
    }
}

impl Accepted {
    pub fn is_tunnel(&self) -> bool {
        matches!(self.plan, Plan::Tunnel(..))
    }

    /// Connects a tunnel to its server first, so that a blocking `connect()` can fail as a direct one would.
    pub async fn dialled(self, interrupted: impl Future) -> Result<Self, Errno> {
        let Self { connection, plan: Plan::Tunnel(grant, permit) } = self else { return Ok(self) };
        let (own, granted) = (connection.clone(), grant.clone());
        let mut dialling = Box::pin(async move { tunnel::dial(&own, &granted, permit).await });
        let dialled = tokio::select! {
            biased;
            dialled = &mut dialling => dialled,
            _ = interrupted => return Ok(Self { connection, plan: Plan::Dialling(grant, dialling) }),
        };
        match dialled {
            Err(Refusal { errno: Some(errno), .. }) => Err(errno),
            // Where no error number tells the cause, a response can.
            Err(refusal) if !connection.is_on_web_port() || grant.is_raw_tcp() => {
                Err(if refusal.status.is_server_error() { Errno::HOSTUNREACH } else { Errno::ACCESS })
            }
            dialled => Ok(Self { connection, plan: Plan::Dialled(grant, Box::new(dialled)) }),
        }
    }

    /// `socket` is missing when the kernel dropped it at the descriptor limit.
    pub fn start(self, socket: Option<OwnedFd>) {
        let Self { connection, plan } = self;
        let client = match socket.ok_or_else(|| Errno::MFILE.into()).and_then(adopt) {
            Ok(client) => client,
            Err(_) if matches!(plan, Plan::Explain(_)) => return,
            Err(error) => return drop(connection.refuse(None, &Refusal::not_taken_over(&error))),
        };
        if connection.standing.is_revoked() {
            return reset_on_close(&client);
        }
        let (sending, own) = (connection.supervisor.sending.hold(), connection.clone());
        let task = match plan {
            Plan::Tunnel(grant, permit) => spawn_local(async move {
                let dialled = tunnel::dial(&connection, &grant, permit).await;
                tunnel::serve(connection, grant, dialled, client, sending).await;
            }),
            Plan::Dialling(grant, dialling) => {
                spawn_local(async move { tunnel::serve(connection, grant, dialling.await, client, sending).await })
            }
            Plan::Dialled(grant, dialled) => spawn_local(tunnel::serve(connection, grant, *dialled, client, sending)),
            Plan::Inspect => spawn_local(web::inspect(connection, client, sending)),
            Plan::Explain(refusal) => spawn_local(web::explain(connection, refusal, client, Vec::new())),
        };
        own.standing.task.get_or_init(|| task.abort_handle());
    }
}

fn adopt(socket: OwnedFd) -> io::Result<TcpStream> {
    let client = TcpStream::from_std(socket.into())?;
    client.set_nodelay(true)?;
    Ok(client)
}

impl Connection {
    pub fn is_on_web_port(&self) -> bool {
        matches!(self.port, HTTP_PORT | HTTPS_PORT)
    }

    /// `host:port`.
    pub fn place(&self) -> String {
        self.host.with_port(self.port)
    }

    pub fn is_named(&self, name: &str) -> bool {
        matches!(&self.host, Host::Name(own) if own.eq_ignore_ascii_case(name))
            || name.parse::<Host>().is_ok_and(|host| host == self.host)
    }

    /// Whether a `Host` header or a URL's authority means this very host and port.
    pub fn is_at(&self, authority: &[u8], default_port: u16) -> bool {
        if matches!(&self.host, Host::Name(own) if own.as_bytes() == authority) {
            return self.port == default_port;
        }
        let Ok(authority) = Authority::try_from(authority) else { return false };
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => Some(default_port),
            Some(rest) if rest.starts_with(':') && !rest.contains(['@', '+']) => rest[1..].parse().ok(),
            _ => None,
        };
        port == Some(self.port) && self.is_named(authority.host())
    }

    pub fn refuse(&self, request: Option<records::Request>, refusal: &Refusal) -> Staged<'_> {
        if refusal.is_finding() {
            self.finding(refusal);
        }
        self.trace.has_failed.update(|has_failed| has_failed || request.is_none());
        self.supervisor.recorder.refuse(&self.standing.subject.borrow(), request, refusal)
    }

    /// Raises a refusal to a Detection Finding, besides its own record.
    pub fn finding(&self, refusal: &Refusal) {
        let finding = Event::new(Action::Finding).refused(&refusal.message).with(attribute::CAUSE, refusal.cause);
        let finding = finding.with(attribute::HOST, self.host.to_string()).with(attribute::PORT, self.port);
        let program = self.caller.programs.first().map_or("", String::as_str);
        self.supervisor.recorder.event(finding.with(attribute::PROGRAM, program).with(attribute::PID, self.caller.pid));
    }

    pub fn needs_inspection(&self, grant: &Grant) -> bool {
        let Supervisor { config, dialler, .. } = &*self.supervisor;
        // Most proxies refuse a tunnel to this port, and take each request instead.
        let goes_by_requests = self.port == HTTP_PORT && !grant.is_raw_tcp() && dialler.proxy_for(&self.host).is_some();
        grant.inspects()
            || goes_by_requests
            || grant.signs()
            || (config.binds_secret(&self.host, self.port) && !grant.forgoes_credentials())
    }
}
