//! One entry of `rules` or `deny_rules`, in the terms of its endpoint's protocol.

mod arguments;
mod git;
mod graphql;
mod http;
mod rpc;

use serde_saphyr::Spanned;

pub use self::http::{HttpMatcher, covers};
pub(super) use self::http::{is_resolved, is_rooted, path_glob};
pub use self::{
    arguments::{Argument, BOOLEANS},
    git::GitMatcher,
    graphql::GraphqlMatcher,
    rpc::CallMatcher,
};
use super::{
    protocol::{Options, Protocol},
    schema::{self, Text},
    yaml::Located,
};
use crate::{
    Error,
    action::Action,
    glob::{Glob, Syntax},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Allow,
    Deny,
}

#[derive(Clone, Debug)]
pub struct Matcher {
    pub effect: Effect,
    pub kind: Kind,
    /// What it matches, for messages. Of a query or arguments, only the keys.
    pub summary: String,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Http(HttpMatcher),
    Graphql(GraphqlMatcher),
    Call(CallMatcher),
    Git(GitMatcher),
}

/// A request's head, under one reading of its path.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl Matcher {
    pub(super) fn compile(
        raw: &Spanned<schema::Matcher>,
        effect: Effect,
        protocol: Protocol,
        options: &Options,
    ) -> Result<Self, Error> {
        let is_graphql = protocol == Protocol::Websocket && raw.value.keys().any(|key| graphql::KEYS.contains(&key));
        let reads_as = if is_graphql { Protocol::Graphql } else { protocol };
        let keys: &[&str] = match reads_as {
            Protocol::Rest | Protocol::Websocket => &["method", "path", "query"],
            Protocol::Graphql => &graphql::KEYS,
            Protocol::JsonRpc => &["method"],
            Protocol::Mcp => &["method", "tool", "params", "arguments"],
            Protocol::Git => &["operation", "repository", "ref"],
        };
        if let Some(key) = raw.value.keys().find(|key| !keys.contains(key)) {
            let (protocol, keys) = (reads_as.as_str(), keys.join("`, `"));
            return Err(raw.error(format!(
                "`{key}` means nothing in a {protocol} rule; use `{keys}`, or change the endpoint's `protocol`"
            )));
        }
        let (kind, summary) = match reads_as {
            Protocol::Rest | Protocol::Websocket => http::compile(raw, effect, protocol),
            Protocol::Graphql => graphql::compile(raw, effect),
            Protocol::JsonRpc => rpc::compile_json_rpc(raw, effect),
            Protocol::Mcp => rpc::compile_mcp(raw, effect, options),
            Protocol::Git => git::compile(raw, effect),
        }?;
        Ok(Self { effect, kind, summary })
    }

    pub fn matches(&self, head: Head, action: &Action) -> bool {
        match (&self.kind, action) {
            (Kind::Http(matcher), _) => {
                (self.effect == Effect::Deny || action.is_in_head()) && matcher.matches(self.effect, head)
            }
            (Kind::Graphql(matcher), Action::Graphql(operation)) => matcher.matches(self.effect, operation),
            (Kind::Call(matcher), Action::Call(call)) => matcher.matches(self.effect, call),
            (Kind::Git(matcher), Action::Git(git)) => matcher.matches(self.effect, git),
            _ => false,
        }
    }

    /// What every path that it matches begins with.
    pub fn path_prefix(&self) -> &str {
        match &self.kind {
            Kind::Http(matcher) => matcher.path.prefix(),
            Kind::Git(matcher) => &matcher.path_prefix,
            _ => "",
        }
    }
}

/// Alternatives for a name. Some servers ignore the case of names, so a deny does too.
#[derive(Clone, Debug)]
pub struct Names {
    pub globs: Vec<Glob>,
    /// In a deny, the globs in lower case.
    pub lowered: Vec<Glob>,
}

impl Names {
    /// `syntax` is that of an allow. In a deny, `*` crosses its separator.
    fn compile(at: &impl Located, patterns: &[String], syntax: Syntax, effect: Effect) -> Result<Self, Error> {
        let syntax = if effect == Effect::Deny { syntax.in_deny() } else { syntax };
        let lowered = patterns.iter().filter(|_| effect == Effect::Deny);
        let lowered = lowered.filter_map(|pattern| Glob::parse(&pattern.to_lowercase(), syntax).ok()).collect();
        Ok(Self { globs: globs(at, patterns, syntax)?, lowered })
    }

    fn one(text: &Text, syntax: Syntax, effect: Effect) -> Result<Self, Error> {
        Self::compile(text, std::slice::from_ref(&text.value), syntax, effect)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.globs.iter().any(|glob| glob.matches(name))
            || self.lowered.iter().any(|glob| glob.matches(&name.to_lowercase()))
    }
}

fn globs(at: &impl Located, patterns: &[String], syntax: Syntax) -> Result<Vec<Glob>, Error> {
    if patterns.is_empty() {
        return Err(at.error("this list is empty; list at least one glob"));
    }
    patterns.iter().map(|pattern| Glob::parse(pattern, syntax).map_err(|why| at.error(why))).collect()
}

fn required<'a>(raw: &impl Located, key: &str, value: &'a Option<Text>) -> Result<&'a Text, Error> {
    value.as_ref().ok_or_else(|| raw.error(format!("`{key}` is missing; add it")))
}
