//! What can be recorded. No field here takes a query, a header or a body.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// What every record of a run has in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    pub box_name: String,
    pub run: String,
    pub container: String,
    pub image: Option<String>,
}

/// What every decision on one connection has in common.
#[derive(Clone, Copy, Debug)]
pub struct Connection<'a> {
    pub pid: u32,
    pub program: &'a str,
    /// A name or an address.
    pub host: &'a str,
    pub port: u16,
    /// The hash of the policy that decides.
    pub policy: &'a str,
}

/// A connection from the engine's network to a port of the workload.
#[derive(Clone, Copy, Debug)]
pub struct Visitor<'a> {
    pub peer: SocketAddr,
    pub port: u16,
    /// The hash of the policy in force.
    pub policy: &'a str,
}

/// A decision on a connection or, with `request`, on one request.
#[derive(Clone, Copy, Debug)]
pub struct Decision<'a> {
    pub verdict: Verdict,
    pub request: Option<Request<'a>>,
    pub rule: Option<&'a str>,
    /// The names of the credentials that were put in, joined by commas.
    pub credential: Option<&'a str>,
    pub reason: Option<Reason<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub method: &'a str,
    pub scheme: &'static str,
    /// Without the query.
    pub path: &'a str,
    /// The GraphQL operations, RPC methods, tools or refs that it names. Never a value.
    pub operation: Option<&'a str>,
}

/// A change of the policy in a running box, or a change to its files that is not taken up.
#[derive(Clone, Copy, Debug)]
pub struct Reload<'a> {
    /// The hash of the policy in force afterwards.
    pub policy: &'a str,
    pub is_refused: bool,
    pub note: Option<&'a str>,
}

/// Why something was not plainly allowed.
#[derive(Clone, Copy, Debug)]
pub struct Reason<'a> {
    /// A stable word to group by.
    pub cause: &'a str,
    pub message: &'a str,
    pub fix: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allowed,
    Denied,
    /// The rules deny it, and `enforcement: audit` let it through.
    Audited,
    /// It was allowed, and then did not work.
    Failed,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Audited => "audited",
            Self::Failed => "failed",
        }
    }
}

/// What a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Connect,
    Request,
    /// A [`Visitor`]. The record's host is the peer's address, and its port the workload's.
    Ingress,
    RunStart,
    RunEnd,
    Reload,
    ReloadRefused,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Request => "request",
            Self::Ingress => "ingress",
            Self::RunStart => "run_start",
            Self::RunEnd => "run_end",
            Self::Reload => "reload",
            Self::ReloadRefused => "reload_refused",
        }
    }
}
