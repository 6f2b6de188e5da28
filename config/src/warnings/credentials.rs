//! Credentials that the policy never lets a request carry, and ones that it expects in vain.

use toml::de::DeTable;

use super::Warning;
use crate::{BoxConfig, Destination, Policy, policy::endpoint::Endpoint, text};

/// The warnings for `config`, which was parsed from `text`, in the order of the file.
pub fn of_credentials(text: &str, config: &BoxConfig, policy: &Policy) -> Vec<Warning> {
    let text = text::body(text).unwrap_or_default();
    let document = DeTable::parse(text).ok();
    let tables = document.as_ref().and_then(|root| root.get_ref().get("credentials")?.get_ref().as_table());
    let unusable = tables.into_iter().flat_map(|tables| tables.keys()).filter_map(|name| {
        let destinations = &config.credentials.get(name.get_ref().as_ref())?.destinations;
        let why: Vec<_> = destinations.iter().map(|place| obstacle(policy, place)).collect::<Option<_>>()?;
        let message = format!("no rule can use the credential {}: {}", name.get_ref(), why.join("; "));
        Some(Warning::at_offset(text, name.span().start, message))
    });
    let mut warnings: Vec<_> = unusable.collect();
    for endpoint in policy.network.rules.iter().flat_map(|rule| &rule.endpoints) {
        for (name, why) in unmet(config, policy, endpoint) {
            let table = tables.into_iter().flat_map(|tables| tables.keys()).find(|key| key.get_ref() == name);
            let message = format!("rule {} {why}", text::clip(&endpoint.rule));
            warnings.push(Warning::at_offset(text, table.map_or(0, |key| key.span().start), message));
        }
    }
    warnings.sort_by_key(|warning| (warning.line, warning.column));
    warnings.dedup();
    warnings
}

/// What an endpoint expects and does not get, each with the name of the credential.
fn unmet<'a>(config: &'a BoxConfig, policy: &Policy, endpoint: &'a Endpoint) -> Vec<(&'a str, String)> {
    let is_there = |Destination { host, port, .. }: &Destination| {
        endpoint.ports.contains(port) && policy.network.endpoints_of(host).any(|it| it.position == endpoint.position)
    };
    let named = endpoint.expects.credential.as_ref();
    let candidates = config.credentials.iter().filter(|(name, _)| named.is_none_or(|named| named == *name));
    let bound: Vec<_> = candidates.filter(|(_, own)| own.destinations.iter().any(is_there)).collect();
    let Some((first, _)) = bound.first() else {
        let fix = |name| format!("list its host in `destinations` of [credentials.{}]", text::clip(name));
        return named
            .map(|name| (name.as_str(), format!("has a `credential_binding`; {}", fix(name))))
            .into_iter()
            .collect();
    };
    let positions = endpoint.expects.positions.iter();
    let lacking = positions.filter(|(position, ..)| !bound.iter().any(|(_, own)| own.positions.contains(position)));
    let fix = |word| format!("add \"{word}\" to `positions` of [credentials.{first}]");
    lacking.map(|(_, word, key)| (first.as_str(), format!("says `{key}`; {}", fix(word)))).collect()
}

fn obstacle(policy: &Policy, Destination { host, port, .. }: &Destination) -> Option<String> {
    let grants = |endpoint: &&Endpoint| {
        endpoint.ports.contains(port)
            && endpoint.expired.is_none()
            && !policy.network.rules[endpoint.rule_index].binaries.is_empty()
    };
    let endpoints: Vec<_> = policy.network.endpoints_of(host).map(AsRef::as_ref).filter(grants).collect();
    let place = host.with_port(*port);
    if endpoints.is_empty() {
        return Some(format!("none allows {place}"));
    }
    let is_untouched = endpoints.iter().all(|endpoint| endpoint.skips_tls || endpoint.raw_tcp);
    is_untouched.then(|| format!("`tls: skip` or `protocol: tcp` hides the requests to {place}"))
}
