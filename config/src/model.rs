//! A policy as it is compiled, for the prover, which reasons over the very matchers that decide.

pub use crate::{
    action::{Action, CALL_TOOL, Call, Git, GitKind, LIST_TOOLS, Operation, OperationKind, WEBSOCKET_TEXT},
    decide::{
        address::Reach,
        read::{
            git::{dumb_fetches, is_git},
            graphql::KEYS as GRAPHQL_KEYS,
        },
    },
    glob::{Glob, Set, Step, Syntax, escape, lower},
    policy::{
        Parts,
        binary::{Binary, Caller},
        endpoint::{Endpoint, Hosts},
        matcher::{
            Argument, BOOLEANS, CallMatcher, Effect, GitMatcher, GraphqlMatcher, Head, HttpMatcher, Kind, Matcher,
            Names, covers,
        },
        network::{Network, Rule},
        protocol::{Options, Protocol},
        rest::{Access, Allows, Rest, Scope},
    },
};

/// A target's path as rules see it, and as a server that decodes before it splits reads it, if that differs.
pub fn readings<'a>(target: &'a crate::Target) -> (&'a str, Option<&'a str>) {
    (target.decoded_path(), target.resplit_path())
}
