//! What a request or a WebSocket message asks a server to do, in the terms that rules match.

#![allow(missing_docs)]

use std::fmt;

use serde_json::Value;

pub const WEBSOCKET_TEXT: &str = "WEBSOCKET_TEXT";
pub const CALL_TOOL: &str = "tools/call";
pub const LIST_TOOLS: &str = "tools/list";

/// A request is forwarded if each of its actions is allowed, and none is denied.
#[derive(Clone, Debug)]
pub enum Action {
    /// The request as its method and path describe it.
    Http,
    Graphql(Operation),
    /// A message of GraphQL over WebSocket that runs nothing.
    GraphqlControl,
    Call(Call),
    /// A client's answer to a request of an MCP server.
    McpAnswer,
    /// The `GET` on which an MCP server sends its events.
    McpStream,
    Git(Git),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub kind: OperationKind,
    pub name: Option<String>,
    /// The root fields by their real names, sorted.
    pub fields: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperationKind {
    Query,
    Mutation,
    Subscription,
}

/// A request or notification of JSON-RPC.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// The tool of an MCP `tools/call`.
    pub tool: Option<String>,
    /// `None` asks whether some arguments could be allowed.
    pub arguments: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Git {
    pub kind: GitKind,
    /// The path without its first `/` and its `.git`.
    pub repository: String,
    /// `None` for a fetch, and for the requests that lead up to a push.
    pub reference: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitKind {
    Fetch,
    Push,
    Delete,
}

impl OperationKind {
    pub const ALL: [Self; 3] = [Self::Query, Self::Mutation, Self::Subscription];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Mutation => "mutation",
            Self::Subscription => "subscription",
        }
    }
}

impl GitKind {
    pub const ALL: [Self; 3] = [Self::Fetch, Self::Push, Self::Delete];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Fetch => "fetch",
            Self::Push => "push",
            Self::Delete => "delete",
        }
    }
}

impl Action {
    /// Whether the head says it all, so that a rule on methods and paths may allow it.
    pub fn is_in_head(&self) -> bool {
        matches!(self, Self::Http | Self::McpStream | Self::Git(Git { kind: GitKind::Fetch, .. }))
    }

    /// Whether it has a name beyond its method and path.
    pub fn is_named(&self) -> bool {
        matches!(self, Self::Graphql(_) | Self::Call(_) | Self::Git(_))
    }
}

/// Names only: no variable, argument or other value.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, object) = match self {
            Self::Graphql(Operation { kind, name, .. }) => (kind.as_str(), name),
            Self::Call(Call { method, tool, .. }) => (method.as_str(), tool),
            Self::Git(Git { kind, reference, .. }) => (kind.as_str(), reference),
            _ => return Ok(()),
        };
        f.write_str(verb)?;
        object.iter().try_for_each(|object| write!(f, " {object}"))?;
        match self {
            Self::Graphql(Operation { fields, .. }) if !fields.is_empty() => write!(f, " {{{}}}", fields.join(" ")),
            _ => Ok(()),
        }
    }
}
