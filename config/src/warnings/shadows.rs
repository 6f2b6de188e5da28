//! Endpoints and allows that another rule overrides or contains.

use std::ptr;

use super::{Step, Warn};
use crate::{
    Host,
    glob::{Glob, Syntax},
    policy::{
        binary::Binary,
        endpoint::{Endpoint, Hosts},
        matcher::{self, HttpMatcher, Kind, Matcher},
        network::Network,
        protocol::Protocol,
        rest::{Access, Allows, Rest},
    },
    text::clip,
};

/// One entry of `rules`, or an endpoint's `access`.
#[derive(Clone, Copy)]
struct Allow<'a> {
    endpoint: &'a Endpoint,
    rest: &'a Rest,
    index: usize,
    requests: Requests<'a>,
}

#[derive(Clone, Copy)]
enum Requests<'a> {
    Preset(Access),
    /// With its summary.
    Matching(&'a HttpMatcher, &'a str),
}

impl<'a> Requests<'a> {
    fn of(matcher: &'a Matcher) -> Option<Self> {
        if let Kind::Http(http) = &matcher.kind { Some(Self::Matching(http, &matcher.summary)) } else { None }
    }

    fn summary(self) -> String {
        match self {
            Self::Preset(access) => format!("access: {}", access.as_str()),
            Self::Matching(_, summary) => clip(summary).into(),
        }
    }
}

pub fn check(network: &Network, endpoint: &Endpoint, warn: &mut impl Warn) {
    let sample = match &endpoint.hosts {
        Hosts::Exact(host) => Some(host.clone()),
        Hosts::Wildcard { suffix, .. } => format!("a.{suffix}").parse::<Host>().ok(),
        Hosts::Addresses => None,
    };
    let near = sample.iter().flat_map(|host| network.endpoints_of(host)).map(AsRef::as_ref);
    let wider = near.filter(|other| !ptr::eq(*other, endpoint) && applies_wherever(network, other, endpoint));
    let inspecting: Vec<_> = wider.chain([endpoint]).filter(|other| other.rest.is_some()).collect();
    if let (None, Some(other)) = (&endpoint.rest, inspecting.first()) {
        let rule = clip(&other.rule);
        warn(&[], format!("this endpoint adds no requests: rule {rule} has request rules for the same connections"));
    }
    for allow in allows(endpoint) {
        let place = match allow.requests {
            Requests::Preset(_) => vec![Step::Key("access")],
            Requests::Matching(..) => vec![Step::Key("rules"), Step::Index(allow.index)],
        };
        let what = allow.requests.summary();
        let mut others = inspecting.iter().flat_map(|other| allows(other));
        if let Some((rule, deny)) = inspecting.iter().find_map(|other| Some((&other.rule, denying(other, allow)?))) {
            warn(&place, format!("`{what}` allows nothing: rule {} denies {}", clip(rule), clip(&deny.summary)));
        } else if let Some(other) = others.find(|other| supersedes(network, *other, allow)) {
            let (rule, by) = (clip(&other.endpoint.rule), other.requests.summary());
            warn(&place, format!("`{what}` neither adds nor limits anything: `{by}` in rule {rule} includes it"));
        }
    }
}

/// Only `protocol: rest` is compared.
fn allows(endpoint: &Endpoint) -> impl Iterator<Item = Allow<'_>> {
    endpoint.rest.iter().filter(|rest| rest.protocol == Protocol::Rest).flat_map(move |rest| {
        let requests = match &rest.allows {
            Allows::Preset(access) => vec![Requests::Preset(*access)],
            Allows::Rules(rules) => rules.iter().filter_map(Requests::of).collect(),
        };
        requests.into_iter().enumerate().map(move |(index, requests)| Allow { endpoint, rest, index, requests })
    })
}

/// Whether `wide` matches every connection that `narrow` does, for as long.
fn applies_wherever(network: &Network, wide: &Endpoint, narrow: &Endpoint) -> bool {
    let (wide_rule, narrow_rule) = (&network.rules[wide.rule_index], &network.rules[narrow.rule_index]);
    let covered = |binary| wide_rule.binaries.iter().any(|wide| covers_binary(wide, binary));
    narrow.ports.iter().all(|port| wide.ports.contains(port))
        && covers_hosts(&wide.hosts, &narrow.hosts)
        && (wide.rule_index == narrow.rule_index
            || (wide_rule.expiry.is_none() && narrow_rule.binaries.iter().all(covered)))
}

fn covers_hosts(wide: &Hosts, narrow: &Hosts) -> bool {
    match (wide, narrow) {
        (Hosts::Exact(wide), Hosts::Exact(narrow)) => wide == narrow,
        (Hosts::Wildcard { glob, .. }, Hosts::Exact(Host::Name(name))) => glob.matches(name),
        (Hosts::Wildcard { glob, suffix, .. }, Hosts::Wildcard { glob: narrow, suffix: below, .. }) => {
            let is_whole_tree = || Glob::parse(&format!("**.{suffix}"), Syntax::Host).is_ok_and(|tree| tree == *glob);
            glob == narrow || (format!(".{below}").ends_with(&format!(".{suffix}")) && is_whole_tree())
        }
        _ => false,
    }
}

/// A path may be a link to anywhere, so only itself or every path is sure to include it.
fn covers_binary(wide: &Binary, narrow: &Binary) -> bool {
    (wide.pattern == narrow.pattern || ["/**", "**"].contains(&wide.pattern.as_str()))
        && (wide.pin.is_none() || wide.pin == narrow.pin)
}

/// The enforced deny rule of `other` that matches all that `allow` does.
fn denying<'a>(other: &'a Endpoint, allow: Allow) -> Option<&'a Matcher> {
    let rest =
        other.rest.as_ref().filter(|rest| !rest.audits && (rest.path.is_none() || ptr::eq(*rest, allow.rest)))?;
    let matches_all =
        |deny| matches!(deny, Requests::Matching(http, _) if http.query.is_empty()) && covers(deny, allow.requests);
    rest.denies.iter().find(|deny| rest.protocol == Protocol::Rest && Requests::of(deny).is_some_and(matches_all))
}

/// Of two that include each other, the earlier stands.
fn supersedes(network: &Network, wide: Allow, narrow: Allow) -> bool {
    let position = |allow: Allow| {
        let siblings = &network.rules[allow.endpoint.rule_index].endpoints;
        (allow.endpoint.rule_index, siblings.iter().position(|e| ptr::eq(&**e, allow.endpoint)), allow.index)
    };
    includes(network, wide, narrow) && (position(wide) < position(narrow) || !includes(network, narrow, wide))
}

fn includes(network: &Network, wide: Allow, narrow: Allow) -> bool {
    // An endpoint may be there for its denies, its budget, its addresses, its exact name or its way of reading requests.
    let has_other_effects = || {
        !narrow.rest.denies.is_empty()
            || narrow.endpoint.budget.is_some()
            || !narrow.endpoint.allowed_ips.is_empty()
            || !covers_hosts(&narrow.endpoint.hosts, &wide.endpoint.hosts)
            || (narrow.rest.audits, narrow.rest.allows_encoded_slash)
                != (wide.rest.audits, wide.rest.allows_encoded_slash)
    };
    // Within a rule, an endpoint with a `path` overrides the others.
    let is_scoped = |allow: Allow| {
        let siblings = &network.rules[allow.endpoint.rule_index].endpoints;
        siblings.iter().any(|sibling| sibling.rest.as_ref().is_some_and(|rest| rest.path.is_some()))
    };
    covers(wide.requests, narrow.requests)
        && (ptr::eq(wide.endpoint, narrow.endpoint)
            || (applies_wherever(network, wide.endpoint, narrow.endpoint)
                && !has_other_effects()
                && !is_scoped(wide)
                && !is_scoped(narrow)))
}

fn covers(wide: Requests, narrow: Requests) -> bool {
    match (wide, narrow) {
        (Requests::Preset(wide), Requests::Preset(narrow)) => wide >= narrow,
        (Requests::Preset(access), Requests::Matching(narrow, _)) => {
            narrow.method.as_ref().map_or(matches!(access, Access::Full), |method| access.covers(method))
        }
        (Requests::Matching(wide, _), Requests::Preset(_)) => {
            let every_path = Glob::parse("/**", Syntax::Path);
            wide.method.is_none() && wide.query.is_empty() && every_path.is_ok_and(|all| wide.path.covers(&all))
        }
        (Requests::Matching(wide, _), Requests::Matching(narrow, _)) => {
            let covers_method = |listed| narrow.method.as_ref().is_some_and(|method| matcher::covers(listed, method));
            wide.method.as_deref().is_none_or(covers_method)
                && wide.path.covers(&narrow.path)
                && (wide.query.is_empty() || wide.query == narrow.query)
        }
    }
}
