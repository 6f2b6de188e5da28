//! What the policy in force says of an open connection, and what must be known to ask the next one.

use std::cell::{Cell, OnceCell, RefCell};
use std::net::IpAddr;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use config::{Allowed, Begun, Denial, Grant, Policy, Request, Target};
use http::{HeaderMap, Method, Uri};
use records::Subject;
use tokio::task::AbortHandle;

use crate::connection::Connection;
use crate::recorder::Trace;
use crate::refusal::Refusal;

/// A request, for as long as its exchange or what it switched to goes on.
pub struct Underway {
    pub method: Method,
    pub uri: Uri,
    /// Whether its target is forwarded as written, because nothing depended on the path.
    pub is_verbatim: bool,
    /// Whether it asks for a WebSocket.
    pub upgrades: bool,
    /// The headers as they came and what was read of the body, if the rules read more than method and target.
    pub evidence: OnceCell<Box<(HeaderMap, Bytes)>>,
    /// What the messages of its WebSocket have begun.
    pub begun: RefCell<Begun>,
    /// Once it is allowed.
    pub trace: OnceCell<Rc<Trace>>,
}

impl Underway {
    pub fn target(&self) -> Result<Target<'_>, Denial> {
        Target::parse(self.written())
            .or_else(|denial| Target::opaque(self.written()).filter(|_| self.is_verbatim).ok_or(denial))
    }

    fn written(&self) -> &str {
        self.uri.path_and_query().map_or("", |target| target.as_str())
    }

    /// Decides it again. Rules that read more than was kept deny it.
    pub fn judge(&self, grant: &Grant) -> Result<Allowed, Refusal> {
        if self.is_verbatim && grant.reads_paths() && Target::parse(self.written())?.as_str() != self.written() {
            return Err(Refusal::now_inspected(&grant.authority()));
        }
        let (target, none) = (&self.target()?, Default::default());
        let (headers, body) = self.evidence.get().map_or(&none, Box::as_ref);
        let request = Request { method: self.method.as_str(), target, headers, upgrades: self.upgrades };
        let ruling = grant.ruling(request, body);
        if self.evidence.get().is_none() && !ruling.is_plain {
            return Err(Refusal::now_inspected(&grant.authority()));
        }
        Ok(ruling.verdict?)
    }
}

pub struct Standing {
    pub subject: RefCell<Subject>,
    /// Absent from a connection that was denied.
    grant: RefCell<Option<Grant>>,
    /// Whether requests are judged. Otherwise bytes pass unseen.
    pub is_inspected: Cell<bool>,
    pub has_spoken_http: Cell<bool>,
    /// Whether it was denied, and a new connection would not be.
    pub is_outdated: Cell<bool>,
    addresses: RefCell<Vec<IpAddr>>,
    requests: RefCell<Vec<Weak<Underway>>>,
    revoked: OnceCell<Refusal>,
    pub task: OnceCell<AbortHandle>,
}

impl Standing {
    pub fn new(subject: Subject, grant: Option<Grant>) -> Self {
        Self {
            subject: subject.into(),
            grant: grant.into(),
            is_inspected: false.into(),
            has_spoken_http: false.into(),
            is_outdated: false.into(),
            addresses: RefCell::default(),
            requests: RefCell::default(),
            revoked: OnceCell::new(),
            task: OnceCell::new(),
        }
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.get().is_some()
    }
}

impl Connection {
    /// The grant of the policy now in force. Take it afresh for each request.
    pub fn grant(&self) -> Result<Grant, Refusal> {
        let grant = self.standing.grant.borrow().clone();
        grant.ok_or_else(|| self.standing.revoked.get().cloned().unwrap_or_else(|| Refusal::not_http(&self.place())))
    }

    /// Whether a rule or a credential's destination depends on the paths of its requests.
    pub fn reads_paths(&self) -> bool {
        self.standing.grant.borrow().as_ref().is_none_or(Grant::reads_paths)
            || self.supervisor.credentials.read_paths(&self.host, self.port)
    }

    /// Notes the address of a server, which the policy may have come to forbid while it was being dialled.
    pub fn reach(&self, address: IpAddr) -> Result<(), Refusal> {
        let grant = self.grant()?;
        let mut addresses = self.standing.addresses.borrow_mut();
        if !addresses.contains(&address) {
            grant.check_address(address)?;
            addresses.push(address);
        }
        Ok(())
    }

    /// Has an allowed request judged again by each policy that arrives while it lasts.
    pub fn follow(&self, request: &Rc<Underway>) {
        let mut requests = self.standing.requests.borrow_mut();
        requests.retain(|request| request.strong_count() > 0);
        requests.push(Rc::downgrade(request));
    }

    /// Takes the new policy's grant, or records why not and ends.
    pub fn judge_again(&self, policy: &Policy) {
        if self.standing.grant.borrow().is_none() {
            // It only repeats its denial, so a client that keeps it must be made to connect again. No client retries
            // a connection that is cut before its first answer, so that one ends after it.
            self.standing.is_outdated.set(self.supervisor.grant(&self.caller, &self.host, self.port, policy).is_ok());
            if self.standing.is_outdated.get() && self.standing.has_spoken_http.get() {
                self.standing.task.get().inspect(|task| task.abort());
            }
            return;
        }
        self.standing.subject.replace(self.supervisor.subject(&self.caller, &self.host, self.port, policy));
        match self.renewed(policy) {
            Ok(grant) => drop(self.standing.grant.replace(Some(grant))),
            Err(refusal) => self.end(refusal.of_open_connection()),
        }
    }

    /// Records why, and resets it.
    pub fn end(&self, refusal: Refusal) {
        self.standing.grant.take();
        self.refuse(None, self.standing.revoked.get_or_init(|| refusal));
        self.standing.task.get().inspect(|task| task.abort());
    }

    fn renewed(&self, policy: &Policy) -> Result<Grant, Refusal> {
        let grant = self.supervisor.grant(&self.caller, &self.host, self.port, policy)?;
        if !self.standing.is_inspected.get() && self.needs_inspection(&grant) {
            return Err(Refusal::now_inspected(&self.place()));
        }
        self.standing.addresses.borrow().iter().try_for_each(|address| grant.check_address(*address))?;
        for request in self.standing.requests.borrow().iter().filter_map(Weak::upgrade) {
            request.judge(&grant)?;
            grant.check_begun(&request.target()?, &request.begun.borrow())?;
        }
        Ok(grant)
    }
}
