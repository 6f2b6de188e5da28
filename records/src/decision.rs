//! What is recorded of a network decision. No field here takes a query, a header or a body.

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::attribute;
use crate::otlp::Json;
use crate::render::Parent;

/// What every record of a run has in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    pub box_name: String,
    pub run: String,
    pub container: String,
    pub image: Option<String>,
    pub pod: Option<Pod>,
}

/// The Kubernetes pod whose containers share a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub node: String,
}

impl RunInfo {
    /// Writes the attributes of the run's resource.
    pub(crate) fn describe(&self, json: &mut Json) {
        json.text(attribute::BOX, &self.box_name);
        json.text(attribute::RUN, &self.run);
        json.text(attribute::CONTAINER, &self.container);
        json.optional_text(attribute::IMAGE, self.image.as_deref());
        if let Some(Pod { namespace, name, node }) = &self.pod {
            attribute::POD.iter().zip([namespace, name, node]).for_each(|(key, value)| json.text(key, value));
        }
    }
}

/// What every decision on one connection has in common.
#[derive(Clone, Copy, Debug)]
pub struct Connection<'a> {
    pub pid: u32,
    pub program: &'a str,
    /// Nearest first.
    pub ancestors: &'a [String],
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
#[derive(Clone, Copy, Debug, Default)]
pub struct Decision<'a> {
    pub verdict: Verdict,
    pub request: Option<Request<'a>>,
    pub rule: Option<&'a str>,
    /// Any further rules that had a say in the verdict.
    pub other_rules: &'a [Arc<str>],
    /// The names of the credentials that were put in, joined by commas.
    pub credential: Option<&'a str>,
    pub reason: Option<Reason<'a>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub method: &'a str,
    pub scheme: &'static str,
    /// Without the query.
    pub path: &'a str,
    /// The GraphQL operations, RPC methods, tools or refs that it names. Never a value.
    pub operation: Option<&'a str>,
    pub has_query: bool,
    /// Whether it asks for a WebSocket.
    pub upgrades: bool,
    pub parent: Option<Parent>,
}

/// Why something was not plainly allowed.
#[derive(Clone, Copy, Debug)]
pub struct Reason<'a> {
    /// A stable word to group by.
    pub cause: &'a str,
    pub message: &'a str,
    pub fix: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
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
