//! The risks in what a change adds.

use std::collections::{BTreeMap, BTreeSet};

use config::{
    Host, Policy,
    model::{Access, Allows, Endpoint, Glob, Hosts, Kind as Matches, Protocol, Reach},
    printable,
};
use foldhash::HashSet;

use crate::{
    Attempt, Finding, FindingKind, addresses,
    diff::{place, rule_of},
    search::{Gap, Kind, Obstacle},
    work::Work,
};

const METADATA_NAMES: [&str; 4] =
    ["metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"];

fn endpoints(policy: &Policy) -> impl Iterator<Item = &Endpoint> {
    policy.parts().network.rules.iter().flat_map(|rule| &rule.endpoints).map(|endpoint| &**endpoint)
}

pub fn of(old: &Policy, new: &Policy, gaps: &[Gap], work: &Work) -> Vec<Finding> {
    let mut found = BTreeSet::new();
    let mut note = |kind, text: String| found.insert(Finding { kind, text: printable(&text) });
    let mut methods = BTreeMap::<_, BTreeSet<String>>::new();
    let mut reach = BTreeMap::new();
    let known: HashSet<_> =
        endpoints(old).flat_map(|it| wildcards(old, it, it.rest.iter().flat_map(|rest| rest.allow_rules()))).collect();
    for gap in gaps {
        let Gap { endpoint, attempt, kind, .. } = gap;
        let (rule, place) = (&endpoint.rule, place(endpoint));
        for credential in &gap.credentials {
            reach.entry((credential, rule)).or_insert(attempt);
        }
        if *kind == Kind::Credential {
            continue;
        }
        if let Some(address) = private_address(gap, work) {
            note(FindingKind::PrivateAddress, format!("rule {rule} reaches {address} as {place}"));
        }
        if *kind == Kind::Address {
            continue;
        }
        for (what, _) in wildcards(new, endpoint, gap.matcher.into_iter()).filter(|it| !known.contains(it)) {
            note(FindingKind::NewWildcard, format!("rule {rule} has a wildcard in {what}"));
        }
        match (&endpoint.rest, &attempt.sent) {
            (None, _) if gap.obstacle == Obstacle::Inspection => {
                note(FindingKind::LostInspection, format!("rule {rule} lets {place} go uninspected"));
            }
            (None, _) => methods.entry((rule, place)).or_default().extend(["any".into()]),
            (Some(rest), _) if rest.audits && gap.matcher.is_none() => {
                note(
                    FindingKind::LostInspection,
                    format!("rule {rule} only audits {place}, so its rules stop nothing"),
                );
            }
            (Some(rest), Some(sent)) => {
                if gap.obstacle == Obstacle::Protocol {
                    let text = format!("rule {rule} lets operations or messages on {place} go unread");
                    note(FindingKind::LostInspection, text);
                }
                let verb = match (gap.matcher, &rest.allows) {
                    (Some(matcher), _) if !matches!(matcher.kind, Matches::Http(_)) => matcher.summary.clone(),
                    _ if rest.protocol == Protocol::Rest || rest.protocol == Protocol::Websocket => sent.verb().into(),
                    (_, Allows::Preset(access)) => format!("{} {}", access.as_str(), rest.protocol.as_str()),
                    _ => rest.protocol.as_str().into(),
                };
                let is_new = gap.obstacle == Obstacle::DenyRule || !had_method(old, attempt, &verb);
                let is_http = gap.matcher.is_none_or(|matcher| matches!(matcher.kind, Matches::Http(_)));
                if is_new && !(is_http && Access::ReadOnly.covers(&verb)) {
                    methods.entry((rule, place)).or_default().insert(if verb == "OTHER" {
                        "any other".into()
                    } else {
                        verb
                    });
                }
            }
            (Some(_), None) => {}
        }
    }
    for ((credential, rule), attempt) in reach {
        note(
            FindingKind::CredentialReach,
            format!("{credential} now goes with requests of rule {rule}, such as: {attempt}"),
        );
    }
    for ((rule, place), methods) in methods {
        note(FindingKind::NewMethod, format!("rule {rule} adds on {place}: {}", Vec::from_iter(methods).join(", ")));
    }
    // No rule reaches these, but one that tries is worth a look.
    let named = |endpoint: &Endpoint| {
        let names = |it: &std::net::IpAddr| match &endpoint.hosts {
            Hosts::Exact(Host::Ip(address)) => address == it,
            _ => endpoint.allowed_ips.iter().any(|range| range.contains(it)),
        };
        let by_name = matches!(&endpoint.hosts, Hosts::Exact(Host::Name(name)) if METADATA_NAMES.contains(&&**name));
        Reach::metadata()
            .enumerate()
            .find(|(at, it)| names(it) || (by_name && *at == 0))
            .map(|(_, it)| (it, place(endpoint)))
    };
    let known: HashSet<_> = endpoints(old).filter_map(named).collect();
    for (endpoint, (address, place)) in
        endpoints(new).filter_map(|it| Some((it, named(it).filter(|it| !known.contains(it))?)))
    {
        note(
            FindingKind::MetadataAddress,
            format!("rule {} covers {address} as {place}, which stays refused", endpoint.rule),
        );
    }
    found.into_iter().collect()
}

/// One that the file spells out. Any exact name may resolve to one, which alone is no finding.
fn private_address(Gap { endpoint, attempt, kind, .. }: &Gap, work: &Work) -> Option<std::net::IpAddr> {
    let is_private = |address: &_| Reach::of(*address) == Reach::Private;
    match attempt.host {
        Host::Ip(address) => Some(address).filter(is_private),
        _ if *kind == Kind::Address => attempt.address.filter(is_private),
        _ if endpoint.allowed_ips.is_empty() => None,
        _ => addresses::classes(&endpoint.allowed_ips, work)
            .ok()?
            .into_iter()
            .find(|it| is_private(it) && endpoint.fits(*it)),
    }
}

/// Where the allows have wildcards: each in words, and as it is compiled.
fn wildcards<'a>(
    policy: &'a Policy,
    endpoint: &'a Endpoint,
    allows: impl Iterator<Item = &'a config::model::Matcher>,
) -> impl Iterator<Item = (String, &'a Glob)> {
    let place = place(endpoint);
    let mut all = Vec::from_iter(
        rule_of(policy, endpoint)
            .binaries
            .iter()
            .map(|it| (format!("the program {} for {place}", it.pattern), &it.glob)),
    );
    if let Hosts::Wildcard { glob, .. } = &endpoint.hosts {
        all.push((format!("the host {place}"), glob));
    }
    all.extend(
        endpoint
            .rest
            .iter()
            .flat_map(|rest| &rest.path)
            .map(|it| (format!("the path {place}{}", it.pattern), &it.glob)),
    );
    for allow in allows {
        let values: Vec<&Glob> = match &allow.kind {
            Matches::Http(http) => http.query.iter().flat_map(|(_, globs)| globs).collect(),
            Matches::Call(call) => call.arguments.iter().flat_map(|it| &it.values.globs).collect(),
            Matches::Graphql(it) => it.name.iter().flat_map(|it| &it.globs).collect(),
            Matches::Git(_) => Vec::new(),
        };
        all.extend(values.into_iter().map(|it| (format!("a value of {} on {place}", allow.summary), it)));
        let names = match &allow.kind {
            Matches::Http(http) => {
                all.push((format!("{} on {place}", allow.summary), &http.path));
                continue;
            }
            Matches::Graphql(it) => [it.fields.as_ref(), None],
            Matches::Call(it) => [it.method.as_ref(), it.tool.as_ref()],
            Matches::Git(it) => [Some(&it.repository), it.refs.as_ref()],
        };
        all.extend(
            names
                .into_iter()
                .flatten()
                .flat_map(|it| &it.globs)
                .map(|it| (format!("{} on {place}", allow.summary), it)),
        );
    }
    all.into_iter().filter(|(_, glob)| !glob.steps().is_empty())
}

/// Whether the old policy gave this caller that method, or that operation, on some path of the host.
fn had_method(old: &Policy, attempt: &Attempt, verb: &str) -> bool {
    let network = old.parts().network;
    let caller = config::model::Caller { programs: &attempt.programs, digests: &attempt.digests };
    let own = network.endpoints_of(&attempt.host).filter(|it| it.ports.contains(&attempt.port) && it.expired.is_none());
    own.filter(|it| network.rules[it.rule_index].admits(caller)).flat_map(|it| &it.rest).any(|rest| {
        let lists = |allow: &config::model::Matcher| match &allow.kind {
            Matches::Http(http) => http.method.as_deref().is_none_or(|listed| config::model::covers(listed, verb)),
            _ => allow.summary == verb,
        };
        let is_method = !verb.contains(|c: char| c.is_lowercase());
        let is_http = rest.protocol == Protocol::Rest;
        rest.allow_rules().iter().any(|it| matches!(it.kind, Matches::Http(_)) == is_method && lists(it))
            || (is_method && is_http && rest.blanket_allows(verb, &config::model::Action::Http))
    })
}
