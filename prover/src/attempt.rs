//! One concrete thing that a workload may try, and what a policy says to it. `policy test` and the prover share this.

use std::{net::IpAddr, sync::Arc, time::SystemTime};

use config::{
    Allowed, Budget, Denial, Digest, Grant, Host, Policy, Request, Target,
    model::{Caller, Network},
};
use http::HeaderMap;

pub const WEBSOCKET_BINARY: &str = "WEBSOCKET_BINARY";

/// A connection, and what is sent on it.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The real paths of the executable and its ancestors.
    pub programs: Vec<String>,
    /// Those of the first programs.
    pub digests: Vec<Option<Digest>>,
    pub host: Host,
    pub port: u16,
    /// What the name resolves to, if that matters.
    pub address: Option<IpAddr>,
    /// When, if not at the time as of which the policy was read.
    pub time: Option<SystemTime>,
    /// `None` is bytes that are not HTTP.
    pub sent: Option<Sent>,
}

/// A request, or a message on the WebSocket that it opens.
#[derive(Clone, Debug, Default)]
pub struct Sent {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub form: Form,
    pub body: Vec<u8>,
    /// Spaces follow the body, up to this length.
    pub padded_to: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Form {
    #[default]
    Request,
    Upgrade,
    Text,
    Binary,
}

/// Leave to go ahead.
#[derive(Clone, Debug)]
pub struct Passed {
    pub rule: String,
    /// Whether request rules judged it.
    pub is_inspected: bool,
    pub audited: Option<Denial>,
    /// Those that its bytes spend.
    pub budgets: Vec<Arc<Budget>>,
    /// How many requests it spends of them.
    pub requests: usize,
}

#[derive(Clone, Debug)]
pub enum Refused {
    Denied(Denial),
    /// The rule inspects the connection.
    OnlyHttp(String),
    /// The rule reads the request's body, so it is forwarded as no upgrade.
    NoSocket(String),
}

impl From<Denial> for Refused {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Denied(denial) => denial.fmt(f),
            Self::OnlyHttp(rule) => write!(f, "rule {} judges requests, so only HTTP passes", config::printable(rule)),
            Self::NoSocket(rule) => write!(f, "rule {} opens no WebSocket here", config::printable(rule)),
        }
    }
}

impl Attempt {
    pub fn judge(&self, policy: &Policy) -> Result<Passed, Refused> {
        let network = policy.parts().network;
        let all = network.rules.iter().flat_map(|rule| &rule.endpoints).map(|it| &**it);
        let later: Option<Network> = self.time.map(|time| network.part_at(all, time));
        let caller = Caller { programs: &self.programs, digests: &self.digests };
        let grant = later.as_ref().unwrap_or(network).connect(caller, &self.host, self.port)?;
        let literal = if let Host::Ip(address) = self.host { Some(address) } else { None };
        literal.or(self.address).map_or(Ok(()), |address| grant.check_address(address))?;
        judge(&grant, self.sent.as_ref())
    }
}

pub(crate) fn judge(grant: &Grant, sent: Option<&Sent>) -> Result<Passed, Refused> {
    let rule = || grant.rule().to_owned();
    if !grant.inspects() {
        return Ok(Passed { rule: rule(), is_inspected: false, audited: None, budgets: Vec::new(), requests: 0 });
    }
    let Sent { method, target, headers, form, body, padded_to } = sent.ok_or_else(|| Refused::OnlyHttp(rule()))?;
    let verbatim = |denial| Target::opaque(target).filter(|_| !grant.reads_paths()).ok_or(denial);
    let target = &Target::parse(target).or_else(verbatim)?;
    let mut body = body.clone();
    body.resize(body.len().max(*padded_to), b' ');
    let passed = |allowed: Allowed| Passed {
        rule: allowed.rule().into(),
        is_inspected: true,
        audited: allowed.audited().cloned(),
        budgets: allowed.budgets().into(),
        requests: allowed.requests(),
    };
    let request = Request { method, target, headers, upgrades: *form != Form::Request };
    let ruling = grant.ruling(request, if *form == Form::Request { &body } else { &[] });
    let opened = passed(ruling.verdict?);
    if !form.is_message() {
        return Ok(opened);
    }
    if !ruling.is_plain {
        return Err(Refused::NoSocket(opened.rule));
    }
    let Some(ruling) = grant.message_ruling(target, *form == Form::Text, &body) else {
        return Ok(Passed { requests: 0, ..opened });
    };
    let mut message = passed(ruling.verdict?);
    message.budgets.retain(|budget| !opened.budgets.contains(budget));
    message.budgets.extend(opened.budgets);
    Ok(message)
}

impl Form {
    /// Whether it is sent on an open WebSocket.
    pub fn is_message(self) -> bool {
        matches!(self, Self::Text | Self::Binary)
    }
}

/// Whether the rules look into what is sent, past its method and path.
pub(crate) fn reads(grant: &Grant, Sent { method, target, headers, form, body, .. }: &Sent) -> bool {
    Target::parse(target).is_ok_and(|target| match form {
        Form::Request | Form::Upgrade => {
            let upgrades = *form == Form::Upgrade;
            !grant.ruling(Request { method, target: &target, headers, upgrades }, body).is_plain
        }
        Form::Text | Form::Binary => grant.message_ruling(&target, *form == Form::Text, body).is_some(),
    })
}

impl Sent {
    /// Its method, or the word that `policy test` has for its kind of message.
    pub fn verb(&self) -> &str {
        match self.form {
            Form::Request | Form::Upgrade => &self.method,
            Form::Text => config::model::WEBSOCKET_TEXT,
            Form::Binary => WEBSOCKET_BINARY,
        }
    }
}
