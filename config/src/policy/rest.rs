//! An endpoint's request rules.

use serde_saphyr::Spanned;

use super::{
    matcher::{self, Effect, Kind, Matcher},
    protocol::{Options, Protocol},
    schema::{self, Text},
    yaml::{Located, entries, keyword},
};
use crate::{
    Error,
    action::{Action, GitKind, OperationKind, WEBSOCKET_TEXT},
    glob::{self, Glob, Syntax},
};

#[derive(Clone, Debug)]
pub struct Rest {
    pub protocol: Protocol,
    pub options: Options,
    pub path: Option<Scope>,
    pub audits: bool,
    pub allows_encoded_slash: bool,
    pub allows: Allows,
    pub denies: Vec<Matcher>,
    /// Whether the text of a WebSocket is read as GraphQL.
    pub reads_graphql: bool,
    /// Whether some allow names a tool.
    pub names_tools: bool,
}

/// An endpoint's own `path`.
#[derive(Clone, Debug)]
pub struct Scope {
    pub pattern: String,
    pub glob: Glob,
    /// For paths in lower case.
    pub lowered: Glob,
    rank: usize,
}

#[derive(Clone, Debug)]
pub enum Allows {
    Preset(Access),
    Rules(Vec<Matcher>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    ReadOnly,
    ReadWrite,
    Full,
}

impl Scope {
    fn compile(text: &Text) -> Result<Self, Error> {
        let glob = matcher::path_glob(text, Syntax::EndpointPath)?;
        Ok(Self { pattern: text.value.clone(), rank: glob.literal_chars(), lowered: glob.lowered(), glob })
    }
}

impl Access {
    /// From the narrowest to the widest.
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::ReadWrite, Self::Full];

    pub fn covers(self, method: &str) -> bool {
        let methods: &[&str] = match self {
            Self::ReadOnly => &["GET", "OPTIONS"],
            Self::ReadWrite => &["GET", "OPTIONS", "POST", "PUT", "PATCH"],
            Self::Full => return true,
        };
        methods.iter().any(|listed| matcher::covers(listed, method))
    }

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::ReadWrite => "read-write",
            Self::Full => "full",
        }
    }

    fn allows(self, protocol: Protocol, method: &str, action: &Action) -> bool {
        self >= match (protocol, action) {
            (Protocol::Rest, _) => return action.is_in_head() && self.covers(method),
            (Protocol::Websocket, Action::Http) if method == WEBSOCKET_TEXT => Self::ReadWrite,
            (Protocol::Websocket, Action::Http) => Self::ReadOnly,
            (Protocol::Graphql, Action::Graphql(operation)) => match operation.kind {
                OperationKind::Query => Self::ReadOnly,
                OperationKind::Mutation => Self::ReadWrite,
                OperationKind::Subscription => Self::Full,
            },
            (Protocol::Git, Action::Git(git)) => match git.kind {
                GitKind::Fetch => Self::ReadOnly,
                GitKind::Push => Self::ReadWrite,
                GitKind::Delete => Self::Full,
            },
            _ => return false,
        }
    }
}

impl Rest {
    /// `named` is the endpoint's `protocol`, unless that is absent or `tcp`.
    pub(super) fn compile(spanned: &Spanned<schema::Endpoint>, named: Option<Protocol>) -> Result<Option<Self>, Error> {
        let (raw, protocol) = (&spanned.value, named.unwrap_or(Protocol::Rest));
        let options = Options::compile(spanned, protocol)?;
        let audits = keyword("enforcement", &raw.enforcement, &[("enforce", false), ("audit", true)])? == Some(true);
        let access = keyword("access", &raw.access, &Access::ALL.map(|access| (access.as_str(), access)))?;
        let has_presets = !matches!(protocol, Protocol::JsonRpc | Protocol::Mcp);
        if let (Some(access), false) = (&raw.access, has_presets) {
            return Err(access.error(format!("`protocol: {}` has no presets; write `rules`", protocol.as_str())));
        }
        if let (Some(access), Some(_)) = (&raw.access, &raw.rules) {
            return Err(access.error("`access` and `rules` exclude each other; keep one of them"));
        }
        let compile = |raw, effect| Matcher::compile(raw, effect, protocol, &options);
        let rules = entries("rules", &raw.rules)?.iter().map(|rule| compile(&rule.allow, Effect::Allow));
        let rules = rules.collect::<Result<Vec<_>, _>>()?;
        let denies = entries("deny_rules", &raw.deny_rules)?.iter().map(|deny| compile(deny, Effect::Deny));
        let denies = denies.collect::<Result<Vec<_>, _>>()?;
        let path = raw.path.as_ref().filter(|path| !path.value.is_empty()).map(Scope::compile).transpose()?;
        let reads_graphql = raw.persisted_queries.is_some()
            || !raw.graphql_persisted_queries.is_empty()
            || rules.iter().chain(&denies).any(|matcher| matches!(matcher.kind, Kind::Graphql(_)));
        let names_tools = rules.iter().any(|rule| matches!(&rule.kind, Kind::Call(call) if call.tool.is_some()));
        let allows = match access {
            Some(access) => Allows::Preset(access),
            None if !rules.is_empty() || options.allows_all_methods => Allows::Rules(rules),
            None => {
                let key = match named {
                    Some(protocol) => format!("protocol: {}", protocol.as_str()),
                    None if !denies.is_empty() => "deny_rules".into(),
                    None if path.is_some() => "path".into(),
                    None => return Ok(None),
                };
                let needs = if has_presets { "`access` or `rules`; add one of them" } else { "`rules`; add them" };
                return Err(spanned.error(format!("`{key}` needs {needs}")));
            }
        };
        let allows_encoded_slash = raw.allow_encoded_slash;
        Ok(Some(Self {
            protocol,
            options,
            path,
            audits,
            allows_encoded_slash,
            allows,
            denies,
            reads_graphql,
            names_tools,
        }))
    }

    /// Among endpoints whose `path` holds a request, the highest rank is selected.
    pub fn rank(&self) -> usize {
        self.path.as_ref().map_or(0, |scope| scope.rank)
    }

    /// Whether the endpoint's own `path` holds this one.
    pub fn holds(&self, path: &str) -> bool {
        self.path.as_ref().is_none_or(|own| own.glob.matches(path))
    }

    /// The same for a server that routes without regard to case or a final slash.
    pub fn holds_loosely(&self, path: &str) -> bool {
        let Some(own) = self.path.as_ref().filter(|own| !own.glob.matches(path)) else { return true };
        let mut path: String = path.trim_end_matches('/').chars().map(glob::lower).collect();
        own.lowered.matches(&path) || {
            path.push('/');
            own.lowered.matches(&path)
        }
    }

    pub fn allow_rules(&self) -> &[Matcher] {
        match &self.allows {
            Allows::Preset(_) => &[],
            Allows::Rules(rules) => rules,
        }
    }

    /// Whether the endpoint can allow something apart from its `rules`.
    pub fn has_blanket(&self) -> bool {
        matches!(self.allows, Allows::Preset(_)) || self.protocol == Protocol::Mcp || self.reads_graphql
    }

    /// Whether its preset allows the action, or its protocol needs that to work at all.
    pub fn blanket_allows(&self, method: &str, action: &Action) -> bool {
        match (action, &self.allows) {
            (Action::GraphqlControl, _) => self.reads_graphql,
            (Action::McpAnswer | Action::McpStream, _) if self.protocol == Protocol::Mcp => true,
            (Action::Call(call), _) => self.options.allows_all_methods && !(call.tool.is_some() && self.names_tools),
            (_, Allows::Preset(access)) => access.allows(self.protocol, method, action),
            (_, Allows::Rules(_)) => false,
        }
    }
}
