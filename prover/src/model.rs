//! Every key of a network rule, and where the prover deals with it. A new field does not compile until it is named here.

use std::time::SystemTime;

use config::model::{Endpoint, Hosts, Matcher, Options, Protocol, Rest, Rule};
use ipnet::IpNet;

pub fn coming_expiry(rule: &Rule) -> Option<SystemTime> {
    // `programs` splits on the binaries, and `budgets` weighs those that the enforcer charges.
    let Rule { key: _, name: _, binaries: _, endpoints: _, budget: _, expiry } = rule;
    expiry.filter(|expiry| !expiry.has_passed).map(|expiry| expiry.time)
}

/// All that an endpoint adds to a connection that it matches. Two with the same bearing can stand in for each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bearing<'a> {
    is_exact: bool,
    allowed_ips: &'a [IpNet],
    handling: [bool; 3],
    audits: Option<bool>,
}

pub fn bearing(endpoint: &Endpoint) -> Bearing<'_> {
    let Endpoint {
        rule_index: _,
        position: _,
        rule: _,
        // Its rule's.
        budget: _,
        expired: _,
        hosts,
        // Each is a site of its own.
        ports: _,
        allowed_ips,
        // Only `policy check` reads it.
        expects: _,
        raw_tcp,
        skips_tls,
        forgoes_credentials,
        // It signs nothing that the placeholder would not.
        signing: _,
        rest,
    } = endpoint;
    let (handling, audits) = ([*raw_tcp, *skips_tls, *forgoes_credentials], rest.as_ref().map(|rest| rest.audits));
    Bearing { is_exact: matches!(hosts, Hosts::Exact(_)), allowed_ips, handling, audits }
}

/// All that an endpoint adds to a request on its path, apart from its clauses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape<'a> {
    protocol: Protocol,
    rank: usize,
    options: &'a Options,
    flags: [bool; 4],
}

pub fn shape(rest: &Rest) -> Shape<'_> {
    // `search::paths` splits on the path. The rest of what is ignored here makes up its clauses.
    let Rest {
        protocol,
        options,
        path: _,
        audits,
        allows_encoded_slash,
        allows: _,
        denies,
        reads_graphql,
        names_tools: _,
    } = rest;
    // `search::envelopes` tries the limit and the versions, and `search::payloads` the registry and the names.
    let Options { max_body_bytes: _, registry: _, strict_tool_names: _, allows_all_methods: _, versions: _ } = options;
    let reads_when_outranked = *protocol != Protocol::Rest && !denies.is_empty();
    let flags = [*audits, *allows_encoded_slash, reads_when_outranked, *reads_graphql];
    Shape { protocol: *protocol, rank: rest.rank(), options, flags }
}

/// `None` is what it lets through apart from its `rules`.
pub fn clauses(rest: &Rest) -> impl Iterator<Item = Option<&Matcher>> {
    let blanket = (rest.has_blanket() || rest.audits).then_some(None);
    blanket.into_iter().chain(rest.allow_rules().iter().chain(&rest.denies).map(Some))
}
