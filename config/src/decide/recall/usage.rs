//! Which parts of a policy recorded traffic has used. A part that may have been used counts as used.

use std::collections::{BTreeSet, HashSet};

use super::{Seen, reading::Reading};
use crate::{
    Policy,
    amend::{self, pattern},
    decide::denial::list,
    policy::{
        endpoint::Endpoint,
        matcher::Effect,
        network::Rule,
        protocol::Protocol,
        rest::{Access, Allows},
    },
};

/// How many methods and paths are kept of what a preset has allowed.
const MAX_PATTERNS: usize = 24;

/// What is known of one policy. Its size follows the policy's, not the traffic's.
#[derive(Clone, Debug)]
pub struct Usage {
    /// By position.
    pub(crate) endpoints: Vec<Used>,
    /// By the index of the rule and of the binary.
    pub(crate) binaries: HashSet<(usize, usize)>,
    /// The sets of endpoints, by position, that have granted a connection together.
    granting: HashSet<Vec<usize>>,
    keeps_patterns: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Used {
    ports: BTreeSet<u16>,
    /// Indices in `rules`.
    pub allows: BTreeSet<usize>,
    /// The narrowest preset that covers the methods, once the endpoint's own has allowed something.
    pub preset: Option<Access>,
    /// Methods and globs. Past the limit, or with a path that no rule can name, it is incomplete.
    pub patterns: BTreeSet<(String, String)>,
    pub is_incomplete: bool,
}

/// A grant that nothing has used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unused {
    /// Its rule's key.
    pub rule: String,
    /// Where in the rule it is.
    pub part: Part,
    /// In words.
    pub what: String,
}

/// A place in a rule, by the indices of the file's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// All of it.
    Rule,
    /// An entry of `binaries`.
    Binary(usize),
    /// An entry of `endpoints`.
    Endpoint(usize),
    /// An entry of an endpoint's `ports`.
    Port(usize, usize),
    /// An entry of an endpoint's `rules`.
    Allow(usize, usize),
}

impl Usage {
    /// Nothing is used yet.
    pub fn new(policy: &Policy) -> Self {
        let endpoints = policy.network.rules.iter().flat_map(|rule| &rule.endpoints).map(|_| Used::default()).collect();
        Self { endpoints, binaries: HashSet::new(), granting: HashSet::new(), keeps_patterns: false }
    }

    /// Also keeps what each `access` preset has allowed, so that [`prune`](crate::amend::prune) can narrow it, and
    /// passes over requests that a deny rule bars.
    pub fn with_patterns(self) -> Self {
        Self { keeps_patterns: true, ..self }
    }

    /// Notes what allows this, if anything does. `policy` is the one of [`new`](Self::new), with any links.
    pub fn note(&mut self, policy: &Policy, seen: Seen) {
        let Ok(grant) = policy.grant_of(seen) else { return };
        let rule_of = |endpoint: &Endpoint| &policy.network.rules[endpoint.rule_index];
        let mut mark = |endpoint: &Endpoint| {
            self.endpoints[endpoint.position].ports.insert(seen.port);
            let binaries = rule_of(endpoint).binaries.iter().enumerate();
            let named = binaries.filter(|(_, binary)| seen.programs.iter().any(|program| binary.names(program)));
            self.binaries.extend(named.map(|(index, _)| (endpoint.rule_index, index)));
        };
        let Some(asked) = seen.request.filter(|_| grant.inspects()) else {
            let endpoints = grant.groups.iter().flat_map(|group| group.endpoints());
            self.granting.insert(endpoints.inspect(|endpoint| mark(endpoint)).map(|it| it.position).collect());
            return;
        };
        let reading = Reading::of(&grant, asked);
        if self.keeps_patterns && reading.is_barred() {
            return;
        }
        let mut allowing = smallvec::SmallVec::<[_; 4]>::new();
        reading.clauses(|ruled, matcher, _| {
            if matcher.is_none_or(|matcher| matcher.effect == Effect::Allow) {
                let index = matcher.and_then(|matcher| ruled.rest.allow_rules().element_offset(matcher));
                mark(ruled.endpoint);
                allowing.push((ruled.endpoint.position, index));
            }
        });
        for (position, index) in allowing {
            let used = &mut self.endpoints[position];
            used.allows.extend(index);
            if index.is_some() {
                continue;
            }
            used.preset = used.preset.max(Access::ALL.into_iter().find(|access| access.covers(asked.method)));
            if self.keeps_patterns && !used.is_incomplete {
                let target = asked.target().ok().filter(|it| !asked.is_cut && it.resplit_path().is_none());
                let found = target.and_then(|target| pattern(asked.method, &target));
                used.is_incomplete = found.is_none() || asked.upgrades;
                used.patterns.extend(found);
                used.is_incomplete |= used.patterns.len() > MAX_PATTERNS;
            }
        }
    }

    /// Adds what another reader has noted of the same policy.
    pub fn merge(&mut self, other: Self) {
        self.binaries.extend(other.binaries);
        self.granting.extend(other.granting);
        for (own, other) in self.endpoints.iter_mut().zip(other.endpoints) {
            own.ports.extend(other.ports);
            own.allows.extend(other.allows);
            own.patterns.extend(other.patterns);
            own.preset = own.preset.max(other.preset);
            own.is_incomplete |= other.is_incomplete || own.patterns.len() > MAX_PATTERNS;
        }
    }

    /// By position: whether an endpoint opened a tunnel, allowed or audited a request, or alone granted a connection.
    pub(crate) fn needed(&self, policy: &Policy) -> Vec<bool> {
        let endpoints = policy.network.rules.iter().flat_map(|rule| &rule.endpoints).zip(&self.endpoints);
        let has_used = |(endpoint, used): (&std::sync::Arc<Endpoint>, &Used)| {
            let needs_no_clause = endpoint.rest.as_ref().is_none_or(|rest| rest.audits);
            !used.ports.is_empty() && (needs_no_clause || used.preset.is_some() || !used.allows.is_empty())
        };
        let mut needed: Vec<bool> = endpoints.map(has_used).collect();
        for together in self.granting.iter().collect::<BTreeSet<_>>() {
            needed[together[0]] |= !together.iter().any(|position| needed[*position]);
        }
        needed
    }

    /// The largest parts that nothing has used, by rule. `policy` is `text`, parsed.
    pub fn unused(&self, policy: &Policy, text: &str) -> Vec<Unused> {
        let (needed, document) = (self.needed(policy), amend::document(text).unwrap_or_default());
        let describe = |endpoint: &Endpoint| describe(endpoint, amend::written(policy, &document, endpoint));
        let mut all = Vec::new();
        // An expired rule grants nothing, and is what says why its traffic is denied.
        let is_live = |rule: &Rule| rule.expiry.is_none_or(|expiry| !expiry.has_passed);
        for (at, rule) in policy.network.rules.iter().enumerate().filter(|(_, rule)| is_live(rule)) {
            let mut add = |part, what| all.push(Unused { rule: rule.key.to_string(), part, what });
            if !rule.endpoints.iter().any(|endpoint| needed[endpoint.position]) {
                let places = rule.endpoints.iter().map(|endpoint| describe(endpoint));
                add(Part::Rule, format!("the whole rule ({})", list(places)));
                continue;
            }
            for (index, binary) in rule.binaries.iter().enumerate().filter(|it| !self.binaries.contains(&(at, it.0))) {
                add(Part::Binary(index), format!("program {}", binary.pattern));
            }
            for (index, endpoint) in rule.endpoints.iter().enumerate() {
                let used = &self.endpoints[endpoint.position];
                if !needed[endpoint.position] {
                    add(Part::Endpoint(index), format!("endpoint {}", describe(endpoint)));
                    continue;
                }
                for (at, port) in endpoint.ports.iter().enumerate().filter(|(_, port)| !used.ports.contains(port)) {
                    add(Part::Port(index, at), format!("port {port} of {}", describe(endpoint)));
                }
                // A WebSocket's allowed messages have no records.
                let rest = endpoint.rest.as_ref().filter(|rest| rest.protocol != Protocol::Websocket);
                if let Some(Allows::Rules(allows)) = rest.map(|rest| &rest.allows) {
                    for (at, allow) in allows.iter().enumerate().filter(|(at, _)| !used.allows.contains(at)) {
                        add(Part::Allow(index, at), format!("{} on {}", allow.summary, describe(endpoint)));
                    }
                }
            }
        }
        all
    }
}

fn describe(endpoint: &Endpoint, written: &serde_json::Value) -> String {
    let host = written["host"].as_str().map_or_else(|| list(endpoint.allowed_ips.iter()), String::from);
    let ports: Vec<_> = endpoint.ports.iter().map(u16::to_string).collect();
    let path = endpoint.rest.as_ref().and_then(|rest| rest.path.as_ref()).map_or("", |scope| &scope.pattern);
    format!("{host}:{}{path}", ports.join(","))
}
