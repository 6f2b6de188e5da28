//! Chooses what to take out of a policy: what nothing used, unless it also restricts what stays.

use serde_json::{Value, json};

use super::{
    RULES,
    cut::{self, Edit},
};
use crate::{
    Host, Policy,
    policy::{
        endpoint::{Endpoint, Hosts},
        protocol::Protocol,
        rest::Allows,
    },
    recall::{Part, Usage},
};

/// `text` without the grants that `usage` never saw, and with its presets narrowed. Grants for the hosts in `spared`
/// stay as they are. `policy` is `text`, parsed.
pub fn prune(text: &str, policy: &Policy, usage: &Usage, spared: &[Host]) -> String {
    let all = || policy.network.rules.iter().flat_map(|rule| &rule.endpoints).map(AsRef::as_ref);
    let mut kept = vec![false; all().count()];
    spared.iter().flat_map(|host| policy.network.endpoints_of(host)).for_each(|it| kept[it.position] = true);
    let is_spared = kept.clone();
    let used = usage.needed(policy);
    // What stays for its restrictions may be restricted in turn.
    let mut staying: Vec<&Endpoint> = all().filter(|it| used[it.position] || is_spared[it.position]).collect();
    let mut stays: Vec<bool> = used.iter().zip(&is_spared).map(|(used, spared)| *used || *spared).collect();
    let mut restricted = vec![Vec::new(); policy.network.rules.len()];
    while let Some(other) = staying.pop() {
        for endpoint in all().filter(|it| it.position != other.position && restricts(it, other)) {
            kept[endpoint.position] = true;
            restricted[endpoint.rule_index].push(other.rule_index);
            if !std::mem::replace(&mut stays[endpoint.position], true) {
                staying.push(endpoint);
            }
        }
    }

    let (unused, mut edits) = (usage.unused(policy, text), Vec::new());
    for grant in &unused {
        let Some(rule) = policy.network.rule(&grant.rule) else { continue };
        let is_kept = |index: usize| kept[rule.endpoints[index].position];
        let place = match grant.part {
            Part::Rule if (0..rule.endpoints.len()).any(is_kept) => continue,
            Part::Binary(_) if rule.endpoints.iter().any(|it| is_spared[it.position]) => continue,
            Part::Binary(_) if !may_lose_binaries(policy, usage, rule.endpoints[0].rule_index, &restricted) => continue,
            Part::Endpoint(index) | Part::Port(index, _) if is_kept(index) => continue,
            Part::Allow(index, _) if !may_lose_allows(&rule.endpoints[index], usage, &is_spared) => continue,
            Part::Rule => vec![],
            Part::Binary(index) => vec![json!("binaries"), json!(index)],
            Part::Endpoint(index) => vec![json!("endpoints"), json!(index)],
            Part::Port(index, at) => vec![json!("endpoints"), json!(index), json!("ports"), json!(at)],
            Part::Allow(index, at) => vec![json!("endpoints"), json!(index), json!("rules"), json!(at)],
        };
        edits.push(Edit { place: [vec![json!(RULES), json!(grant.rule)], place].concat(), entry: None });
    }
    for rule in &policy.network.rules {
        for (index, endpoint) in rule.endpoints.iter().enumerate().filter(|(_, it)| !is_spared[it.position]) {
            let place = vec![json!(RULES), json!(rule.key), json!("endpoints"), json!(index), json!("access")];
            edits.extend(narrowed(endpoint, usage).map(|entry| Edit { place, entry: Some(entry) }));
        }
    }
    // Without any rule, `filesystem_policy` would lose its baseline.
    cut::apply(text, edits, &|after| after.filesystem() == policy.filesystem())
}

/// Whether `other` could allow more without `endpoint`.
fn restricts(endpoint: &Endpoint, other: &Endpoint) -> bool {
    let narrows = endpoint.rest.as_ref().is_some_and(|rest| {
        let is_plain = rest.denies.is_empty() && rest.path.is_none() && rest.protocol == Protocol::Rest;
        !is_plain || endpoint.budget.is_some() || other.rest.as_ref().is_none_or(|other| other.audits)
    });
    let is_under = |host: &Host, wide: &Endpoint| !matches!(wide.hosts, Hosts::Exact(_)) && wide.names(host);
    (narrows || !endpoint.allowed_ips.is_empty())
        && endpoint.ports.iter().any(|port| other.ports.contains(port))
        && match (&endpoint.hosts, &other.hosts) {
            (Hosts::Exact(one), Hosts::Exact(two)) => one == two,
            (Hosts::Exact(host), _) => is_under(host, other),
            (_, Hosts::Exact(host)) => is_under(host, endpoint),
            (Hosts::Wildcard { suffix: one, .. }, Hosts::Wildcard { suffix: two, .. }) => {
                one.ends_with(two.as_str()) || two.ends_with(one.as_str())
            }
            (one, two) => matches!((one, two), (Hosts::Addresses, Hosts::Addresses)),
        }
}

/// Whether the rules that this one restricts admit only programs that stay under it.
fn may_lose_binaries(policy: &Policy, usage: &Usage, index: usize, restricted: &[Vec<usize>]) -> bool {
    let rules = &policy.network.rules;
    let staying = || rules[index].binaries.iter().enumerate().filter(|(at, _)| usage.binaries.contains(&(index, *at)));
    let mut others = restricted[index].iter().filter(|other| **other != index).flat_map(|it| &rules[*it].binaries);
    others.all(|other| staying().any(|(_, own)| own.pattern == other.pattern && own.pin == other.pin))
}

/// `rules` cannot be empty. And beside `allow_all_known_mcp_methods`, a rule that names a tool bars the others.
fn may_lose_allows(endpoint: &Endpoint, usage: &Usage, is_spared: &[bool]) -> bool {
    !is_spared[endpoint.position]
        && !usage.endpoints[endpoint.position].allows.is_empty()
        && endpoint.rest.as_ref().is_some_and(|rest| !rest.options.allows_all_methods)
}

/// In place of a `rest` endpoint's `access`: rules for what it allowed, or if that is much, the least preset.
fn narrowed(endpoint: &Endpoint, usage: &Usage) -> Option<(&'static str, Value)> {
    let rest = endpoint.rest.as_ref().filter(|rest| rest.protocol == Protocol::Rest)?;
    let (Allows::Preset(access), used) = (&rest.allows, &usage.endpoints[endpoint.position]) else { return None };
    let least = used.preset?;
    if used.is_incomplete || used.patterns.is_empty() {
        return (least < *access).then(|| ("access", least.as_str().into()));
    }
    let allow = |(method, path): &(String, String)| json!({ "allow": { "method": method, "path": path } });
    Some(("rules", used.patterns.iter().map(allow).collect()))
}
