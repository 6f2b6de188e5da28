//! Decides again from a record, which has no query, header, body, address or digest.

mod change;
mod reading;
mod usage;

use std::collections::BTreeSet;

pub use change::{Change, Recorded};
pub(crate) use reading::PLACEHOLDER;
pub use usage::{Part, Unused, Usage};

use super::{Denial, Grant};
use crate::{
    Digest, Host, Policy,
    policy::{
        binary::Binary,
        endpoint::Hosts,
        matcher::Effect,
        protocol::{Options, Protocol},
        rest::{Access, Allows, Rest},
    },
};
use reading::{Fit, Reading};

/// What a record tells of a connection or a request.
#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    /// The executable, and then its ancestors.
    pub programs: &'a [String],
    /// Where it connected.
    pub host: &'a Host,
    /// On which port.
    pub port: u16,
    /// Absent from the decision on the connection itself.
    pub request: Option<Asked<'a>>,
}

/// What a record tells of a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Asked<'a> {
    /// As it came.
    pub method: &'a str,
    /// Without the query.
    pub path: &'a str,
    /// As [`Ruling::operation`](crate::Ruling::operation) spelt it.
    pub operation: Option<&'a str>,
    /// Whether there was a query.
    pub has_query: bool,
    /// Whether it asked for a WebSocket.
    pub upgrades: bool,
    /// Whether the record holds only the start of the method or path.
    pub is_cut: bool,
}

/// Conditions on what no record holds: each is what it reads, and its own spelling. Equal ones decide alike.
type Conditions = BTreeSet<(&'static str, String)>;

const TUNNEL: &str = "the requests inside the connection";

/// The real decision passes if `verdict` or one of the `chances` allows it, and none of the `limits` denies it.
struct Recalled {
    /// With the denial that is only audited.
    verdict: Result<Option<Denial>, Option<Denial>>,
    chances: Conditions,
    limits: Conditions,
    inspects: bool,
}

impl Policy {
    /// The pinned binaries that a program could be under, at this host.
    fn pins_at<'a>(&'a self, host: &'a Host, program: &'a str) -> impl Iterator<Item = Digest> {
        let binaries = self.network.endpoints_of(host).flat_map(|it| &self.network.rules[it.rule_index].binaries);
        binaries.filter_map(move |binary: &Binary| binary.pin.filter(|_| binary.names(program)))
    }

    /// The grant, if each pinned program had its digest.
    fn grant_of(&self, seen: Seen) -> Result<Grant, Denial> {
        let pins = seen.programs.iter().filter(|_| self.network.pinned().next().is_some());
        let digests: Vec<_> = pins.map(|program| self.pins_at(seen.host, program).next()).collect();
        let grant = self.connect_with_digests(seen.programs, &digests, seen.host, seen.port)?;
        if let Host::Ip(address) = seen.host {
            grant.check_address(*address)?;
        }
        Ok(grant)
    }

    /// Why the policy denies or audits this, as far as its record tells.
    pub fn objection(&self, seen: Seen) -> Option<Denial> {
        match (self.grant_of(seen), seen.request) {
            (Err(denial), _) => Some(denial),
            (Ok(grant), Some(asked)) if grant.inspects() => {
                Reading::of(&grant, asked).verdict().unwrap_or_else(|denial| denial)
            }
            _ => None,
        }
    }

    /// Whether the policy grants the connection and judges no request on it.
    pub fn tunnels(&self, seen: Seen) -> bool {
        self.grant_of(seen).is_ok_and(|grant| !grant.inspects())
    }

    fn recall(&self, seen: Seen) -> Recalled {
        let mut found =
            Recalled { verdict: Ok(None), chances: Conditions::new(), limits: Conditions::new(), inspects: false };
        let grant = match self.grant_of(seen) {
            Ok(grant) => grant,
            Err(denial) => return Recalled { verdict: Err(Some(denial)), ..found },
        };
        found.inspects = grant.inspects();
        for program in seen.programs {
            let pins: BTreeSet<_> = self.pins_at(seen.host, program).collect();
            found.limits.extend((!pins.is_empty()).then(|| ("the program's SHA-256", format!("{program}{pins:?}"))));
        }
        if let Host::Name(_) = seen.host {
            found.add_addresses(&grant);
        }
        match seen.request {
            _ if !grant.inspects() => {}
            Some(asked) => found.add_request(&grant, asked),
            None => {
                let is_open = |rest: &Rest| matches!(rest.allows, Allows::Preset(Access::Full));
                let mut rests = grant.prevailing().flat_map(|endpoint| &endpoint.rest);
                found.limits.extend((grant.reads_paths() || !rests.any(is_open)).then(|| (TUNNEL, String::new())));
            }
        }
        found
    }
}

impl Recalled {
    fn add_addresses(&mut self, grant: &Grant) {
        const ADDRESS: &str = "the address that the name had";
        let ranges = grant.prevailing().map(|endpoint| &endpoint.allowed_ips).filter(|ranges| !ranges.is_empty());
        self.limits.extend(ranges.map(|ranges| (ADDRESS, format!("{ranges:?}"))));
        if !grant.groups.iter().any(|it| matches!(it.hosts, Hosts::Exact(_)) || !it.allowed_ips.is_empty()) {
            self.limits.insert((ADDRESS, "public".into()));
        }
    }

    fn add_request(&mut self, grant: &Grant, asked: Asked) {
        let reading = Reading::of(grant, asked);
        self.verdict = reading.verdict();
        let is_barred = reading.is_barred();
        reading.clauses(|ruled, matcher, fit| {
            let (endpoint, rest) = (ruled.endpoint, ruled.rest);
            let is_deny = matcher.is_some_and(|matcher| matcher.effect == Effect::Deny);
            if let Some(budget) = endpoint.budget.as_ref().filter(|_| !is_deny) {
                self.limits.insert(("what was left of a budget", format!("{budget:?}")));
            }
            if rest.protocol.is_json() {
                let Options { max_body_bytes, registry, strict_tool_names, versions, .. } = &rest.options;
                let settings = (rest.protocol, max_body_bytes, registry, strict_tool_names, versions);
                self.limits.insert((reading::BODY, format!("{settings:?}")));
            }
            let Fit::Unknown(lacks) = fit else { return };
            let spelling = match (matcher, &rest.allows) {
                (Some(matcher), _) => format!("{:?}", matcher.kind),
                (None, Allows::Preset(access)) => format!("{:?} {access:?}", rest.protocol),
                (None, _) => format!("{:?} {}", rest.protocol, rest.options.allows_all_methods),
            };
            if is_deny && !rest.audits {
                self.limits.insert((lacks, spelling));
            } else if !is_deny && !is_barred && endpoint.expired.is_none() {
                self.chances.insert((lacks, spelling));
            }
        });
        let Some(target) = &reading.target else { return };
        let unread = grant.outranked(target, reading.protocol).flat_map(|(_, endpoints)| endpoints);
        let denies = unread.filter(|it| !it.rest.audits).flat_map(|it| &it.rest.denies);
        self.limits.extend(denies.map(|deny| (reading::BODY, format!("{:?}", deny.kind))));
        // Of a WebSocket's messages, only refusals and GraphQL's operations have records.
        for ruled in grant.near(target).filter(|it| asked.upgrades && it.rest.protocol == Protocol::Websocket) {
            self.limits.insert((reading::MESSAGES, format!("{:?}", (&ruled.rest.allows, &ruled.rest.denies))));
        }
    }
}
