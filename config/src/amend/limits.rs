//! What a new rule takes over from the rules beside it, so that it is no way around them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Access, RULES, Refusal, Wish};
use crate::{
    Digest, Policy, Target,
    action::Action,
    policy::{binary::Binary, endpoint::Endpoint, matcher::Head, network::Rule, protocol::Protocol, rest::Rest},
    printable,
};

/// The endpoints for the wish's host and port, of whichever programs.
pub fn neighbours<'a>(policy: &'a Policy, wish: &'a Wish) -> impl Iterator<Item = &'a Endpoint> {
    policy.network.endpoints_of(&wish.host).map(AsRef::as_ref).filter(|endpoint| endpoint.ports.contains(&wish.port))
}

pub fn admits(policy: &Policy, endpoint: &Endpoint, wish: &Wish) -> bool {
    policy.network.rules[endpoint.rule_index].binaries.iter().any(|binary| binary.names(&wish.program))
}

/// Whether the program is known to be under the endpoint's rule.
pub fn is_own(policy: &Policy, endpoint: &Endpoint, wish: &Wish) -> bool {
    admits(policy, endpoint, wish) || wish.rule.as_deref() == Some(&endpoint.rule)
}

/// The program's own endpoints, or else all: it may yet be under one, through a link or an ancestor.
pub fn governing<'a>(policy: &'a Policy, wish: &'a Wish) -> impl Iterator<Item = &'a Endpoint> {
    let has_own = neighbours(policy, wish).any(|endpoint| is_own(policy, endpoint, wish));
    neighbours(policy, wish).filter(move |endpoint| !has_own || is_own(policy, endpoint, wish))
}

/// The governing endpoints whose limits would not hold wherever the new rule does.
fn foreign<'a>(policy: &'a Policy, wish: &'a Wish) -> impl Iterator<Item = &'a Endpoint> {
    governing(policy, wish).filter(|endpoint| !admits(policy, endpoint, wish))
}

fn recorded<'a>(policy: &'a Policy, wish: &Wish) -> Option<&'a Rule> {
    policy.network.rule(wish.rule.as_deref()?)
}

/// The digests to which the recorded rule pins the program, or else the host's rules, if they all do.
pub fn pins(policy: &Policy, wish: &Wish) -> Result<BTreeSet<Digest>, Refusal> {
    if let Some(rule) = recorded(policy, wish).filter(|rule| rule.binaries.iter().any(|it| it.pin.is_some())) {
        return pins_among(&rule.binaries.iter().collect::<Vec<_>>(), &wish.program).ok_or_else(|| {
            Refusal::Unwritable(format!(
                "rule {} has a `sha256`, and admits this program through a link or an ancestor, so a rule of its own \
                 could lose the pin; add the endpoint to that rule",
                printable(&rule.key)
            ))
        });
    }
    let binaries = neighbours(policy, wish).flat_map(|endpoint| &policy.network.rules[endpoint.rule_index].binaries);
    Ok(pins_among(&binaries.collect::<Vec<_>>(), &wish.program).unwrap_or_default())
}

/// `None` if no binary stands for the program. Links resolve only in the container, so its file name counts as one.
fn pins_among(binaries: &[&Binary], program: &str) -> Option<BTreeSet<Digest>> {
    let is_named = binaries.iter().any(|binary| binary.names(program));
    let stands_for = |binary: &&&Binary| match is_named {
        true => binary.names(program),
        false => binary.pattern.rsplit('/').next() == program.rsplit('/').next(),
    };
    let mut pins = binaries.iter().filter(stands_for).map(|binary| binary.pin).peekable();
    pins.peek()?;
    Some(pins.collect::<Option<_>>().unwrap_or_default())
}

/// When the recorded rule expires, or else the last of the governing ones, if they all do.
pub fn expiry<'a>(policy: &'a Policy, wish: &'a Wish) -> Option<(Timestamp, &'a str)> {
    let of = |rule: &'a Rule| Some((rule.expiry?.at, &*rule.key));
    if let Some(rule) = recorded(policy, wish) {
        return of(rule);
    }
    let live = governing(policy, wish).filter(|endpoint| endpoint.expired.is_none());
    live.map(|endpoint| of(&policy.network.rules[endpoint.rule_index])).collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub fn allowed_ips(policy: &Policy, wish: &Wish) -> BTreeSet<String> {
    foreign(policy, wish).flat_map(|endpoint| &endpoint.allowed_ips).map(ToString::to_string).collect()
}

fn denying(endpoint: &Endpoint) -> Option<(&Endpoint, &Rest)> {
    Some((endpoint, endpoint.rest.as_ref().filter(|rest| !rest.audits && !rest.denies.is_empty())?))
}

fn holds(rest: &Rest, target: &Target) -> bool {
    rest.holds(target.decoded_path()) || target.resplit_path().is_some_and(|path| rest.holds(path))
}

/// The deny rules to copy, as `document` spells them. Refuses what a copy could not keep denied.
pub fn deny_rules(policy: &Policy, document: &Value, wish: &Wish, access: &Access) -> Result<Vec<Value>, Refusal> {
    let stands = |endpoint: &Endpoint, what: &str| {
        let rule = printable(&endpoint.rule);
        Err(Refusal::Unwritable(format!("rule {rule} {}; add the program to that rule", printable(what))))
    };
    for (endpoint, rest) in neighbours(policy, wish).filter_map(denying).filter(|it| it.1.protocol != Protocol::Rest) {
        let is_exposed = match access {
            Access::Request(_, target) => holds(rest, target),
            Access::Operation(operation) => holds(rest, &operation.target),
            Access::Reading | Access::Tunnel => true,
        };
        if is_exposed && !admits(policy, endpoint, wish) {
            return stands(endpoint, &format!("has {} deny rules here that this would escape", rest.protocol.as_str()));
        }
    }
    let mut copies = Vec::new();
    for (endpoint, rest) in foreign(policy, wish).filter_map(denying).filter(|it| it.1.protocol == Protocol::Rest) {
        match access {
            Access::Tunnel => return stands(endpoint, "has deny rules here that a tunnel would escape"),
            Access::Operation(_) => return stands(endpoint, "has deny rules here that this would escape"),
            Access::Request(method, target) if holds(rest, target) => {
                let head = Head { method, path: target.decoded_path(), query: target.query().unwrap_or_default() };
                if let Some(deny) = rest.denies.iter().find(|deny| deny.matches(head, &Action::Http)) {
                    let why = format!("rule {} denies {} on this host; narrow that first", endpoint.rule, deny.summary);
                    return Err(Refusal::Unwritable(printable(&why)));
                }
            }
            Access::Request(..) | Access::Reading => {}
        }
        let written = &written(policy, document, endpoint)["deny_rules"];
        let Some(written) = written.as_array().filter(|_| is_text(written)) else {
            return stands(endpoint, "has deny rules with unquoted numbers, which a copy could change");
        };
        for deny in written {
            if !copies.contains(deny) {
                copies.push(deny.clone());
            }
        }
    }
    Ok(copies)
}

/// The endpoint as `document` spells it.
pub fn written<'a>(policy: &Policy, document: &'a Value, endpoint: &Endpoint) -> &'a Value {
    let index = endpoint.position - policy.network.rules[endpoint.rule_index].endpoints[0].position;
    &document[RULES][&*endpoint.rule]["endpoints"][index]
}

/// A number does not keep its spelling, as `1.10` shows.
fn is_text(value: &Value) -> bool {
    match value {
        Value::Array(list) => list.iter().all(is_text),
        Value::Object(map) => map.values().all(is_text),
        _ => !value.is_number(),
    }
}

/// Refuses a `path` that would have the requests of another protocol's endpoint read as `rest`.
pub fn check_rank(policy: &Policy, wish: &Wish, target: &Target) -> Result<(), Refusal> {
    // Git's requests are told by their shape, whatever the rank.
    let is_outranked = |rest: &&Rest| {
        !matches!(rest.protocol, Protocol::Rest | Protocol::Git)
            && holds(rest, target)
            && rest.rank() < target.path().chars().count()
    };
    let outranked = neighbours(policy, wish).find_map(|it| Some((&it.rule, it.rest.as_ref().filter(is_outranked)?)));
    outranked.map_or(Ok(()), |(rule, rest)| {
        Err(Refusal::Unwritable(format!(
            "beside an endpoint that audits it needs a `path`, which would switch off the {} rules of rule {} there; \
             give that rule's endpoint the exact `path` that it serves",
            rest.protocol.as_str(),
            printable(rule)
        )))
    })
}
