//! The protocols that have request rules, and an endpoint's settings for them.

use std::collections::BTreeMap;

use serde_saphyr::Spanned;

use super::{
    budget::size,
    schema::{self, Text},
    yaml::{Located, entries, keyword, word},
};
use crate::{
    Error,
    action::{Operation, OperationKind},
};

const DEFAULT_BODY_BYTES: usize = 64 << 10;
/// A body is held in memory while it is judged.
const MAX_BODY_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Rest,
    Websocket,
    Graphql,
    JsonRpc,
    Mcp,
    Git,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub max_body_bytes: usize,
    /// The persisted queries that may be run by their hash or id.
    pub registry: BTreeMap<String, Operation>,
    pub strict_tool_names: bool,
    pub allows_all_methods: bool,
    /// Of MCP. Empty is any.
    pub versions: Vec<String>,
}

impl Protocol {
    pub const ALL: [Self; 6] = [Self::Rest, Self::Websocket, Self::Graphql, Self::JsonRpc, Self::Mcp, Self::Git];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Rest => "rest",
            Self::Websocket => "websocket",
            Self::Graphql => "graphql",
            Self::JsonRpc => "json-rpc",
            Self::Mcp => "mcp",
            Self::Git => "git",
        }
    }

    /// Whether its requests are JSON documents.
    pub fn is_json(self) -> bool {
        matches!(self, Self::Graphql | Self::JsonRpc | Self::Mcp)
    }
}

impl Options {
    pub(super) fn compile(spanned: &Spanned<schema::Endpoint>, protocol: Protocol) -> Result<Self, Error> {
        let raw = &spanned.value;
        let graphql = [Protocol::Graphql, Protocol::Websocket];
        for (key, is_present, protocols) in [
            ("persisted_queries", raw.persisted_queries.is_some(), &graphql[..]),
            ("graphql_persisted_queries", !raw.graphql_persisted_queries.is_empty(), &graphql),
            ("graphql_max_body_bytes", raw.graphql_max_body_bytes.is_some(), &graphql),
            ("json_rpc", raw.json_rpc.is_some(), &[Protocol::JsonRpc]),
            ("mcp", raw.mcp.is_some(), &[Protocol::Mcp]),
        ] {
            if is_present && !protocols.contains(&protocol) {
                let needed = protocols[0].as_str();
                return Err(spanned.error(format!("`{key}` needs `protocol: {needed}`; add that, or remove it")));
            }
        }
        let unset = schema::Mcp::default();
        let mcp = raw.mcp.as_ref().unwrap_or(&unset);
        let json_rpc = raw.json_rpc.as_ref().and_then(|json_rpc| json_rpc.max_body_bytes.as_ref());
        let limit = raw.graphql_max_body_bytes.as_ref().or(json_rpc).or(mcp.max_body_bytes.as_ref());
        let registry = raw.graphql_persisted_queries.iter().map(|(id, raw)| Ok((id.clone(), operation(raw)?)));
        let mut registry = registry.collect::<Result<BTreeMap<_, _>, Error>>()?;
        let choices = [("deny", false), ("allow_registered", true)];
        if keyword("persisted_queries", &raw.persisted_queries, &choices)? != Some(true) {
            registry.clear();
        }
        Ok(Self {
            max_body_bytes: limit.map_or(Ok(DEFAULT_BODY_BYTES), body_limit)?,
            registry,
            strict_tool_names: mcp.strict_tool_names != Some(false),
            allows_all_methods: mcp.allow_all_known_mcp_methods,
            versions: entries("versions", &mcp.versions)?.iter().map(version).collect::<Result<_, _>>()?,
        })
    }
}

fn body_limit(text: &Text) -> Result<usize, Error> {
    match size(text)? {
        bytes @ 1..=MAX_BODY_BYTES => Ok(bytes as usize),
        _ => Err(text.error(format!("a body's limit is from 1 to {MAX_BODY_BYTES} bytes"))),
    }
}

fn version(text: &Text) -> Result<String, Error> {
    match text.value.parse::<jiff::civil::Date>() {
        Ok(date) => Ok(date.to_string()),
        Err(_) => Err(text.error("a version of MCP is a date, such as `2025-11-25`")),
    }
}

fn operation(raw: &schema::Operation) -> Result<Operation, Error> {
    let kind = word("operation_type", &raw.operation_type, &OperationKind::ALL.map(|kind| (kind.as_str(), kind)))?;
    Ok(Operation { kind, name: raw.operation_name.clone(), fields: raw.fields.clone() })
}
