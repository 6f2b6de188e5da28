//! Finds the actions in a body, and refuses whatever a server could read in another way.
//!
//! A [`Fault`] never repeats a value from the body.

pub mod envelope;
pub mod git;
pub mod graphql;
mod json;
mod rpc;
mod sniff;

use smallvec::SmallVec;

use super::{Cause, Dialect, Request};
use crate::{
    action::Action,
    policy::{protocol::Protocol, rest::Rest},
};

/// How much of a body must be read before it can be judged.
#[derive(Debug)]
pub struct Appetite {
    limit: usize,
    /// For a push, how many bytes are whole commands. What follows the commands is not needed.
    commands: Option<usize>,
}

impl Appetite {
    pub(super) fn whole(limit: usize) -> Self {
        Self { limit, commands: None }
    }

    pub(super) fn commands() -> Self {
        Self { limit: git::MAX_COMMAND_BYTES, commands: Some(0) }
    }

    /// A longer body is refused.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Whether to stop reading before the body's end. `read` is all that has come so far.
    pub fn is_sated(&mut self, read: &[u8]) -> bool {
        read.len() > self.limit || self.commands.as_mut().is_some_and(|scanned| git::has_all_commands(read, scanned))
    }
}

/// Why a request cannot be judged.
pub struct Fault {
    pub cause: Cause,
    pub why: String,
    pub fix: String,
}

impl Fault {
    pub fn ambiguous(why: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: Cause::Ambiguous, why: why.into(), fix: fix.into() }
    }

    fn malformed(why: impl Into<String>) -> Self {
        let fix = "no rule in policy.yaml can allow this; have the client send what the endpoint's `protocol` defines";
        Self { cause: Cause::MalformedBody, why: why.into(), fix: fix.into() }
    }

    /// For what a setting of the endpoint keeps out.
    fn unlisted(why: &str, setting: &str) -> Self {
        let fix = format!("in policy.yaml, on this endpoint, {setting}");
        Self { cause: Cause::OperationNotAllowed, why: why.into(), fix }
    }
}

pub struct Reader<'a> {
    pub protocol: Protocol,
    /// Those of that protocol whose `path` holds the request.
    endpoints: SmallVec<[&'a Rest; 2]>,
    /// As far as reading has shown it.
    pub dialect: Dialect,
    /// Of a batch; else one.
    pub members: usize,
}

impl<'a> Reader<'a> {
    pub fn new(protocol: Protocol, endpoints: SmallVec<[&'a Rest; 2]>) -> Self {
        Self { protocol, endpoints, dialect: Dialect::default(), members: 1 }
    }

    pub fn limit(&self) -> usize {
        self.endpoints.iter().map(|rest| rest.options.max_body_bytes).max().unwrap_or_default()
    }

    pub fn reads_graphql(&self) -> bool {
        self.endpoints.iter().any(|rest| rest.reads_graphql)
    }

    pub fn request(&mut self, request: Request, body: &[u8]) -> Result<Vec<Action>, Fault> {
        match self.protocol {
            Protocol::Rest | Protocol::Websocket => Ok(vec![Action::Http]),
            Protocol::Graphql => self.graphql(request, body),
            Protocol::JsonRpc | Protocol::Mcp => self.rpc(request, body),
            Protocol::Git => self.git(request, body),
        }
    }

    fn parse(&self, body: &[u8]) -> Result<serde_json::Value, Fault> {
        if body.len() <= self.limit() {
            return json::parse(body);
        }
        let key = match self.protocol {
            Protocol::JsonRpc => "json_rpc.max_body_bytes",
            Protocol::Mcp => "mcp.max_body_bytes",
            _ => "graphql_max_body_bytes",
        };
        let why = format!("its body is over the {} bytes that are judged", self.limit());
        Err(Fault { cause: Cause::BodyTooLarge, ..Fault::unlisted(&why, &format!("raise `{key}`")) })
    }
}
