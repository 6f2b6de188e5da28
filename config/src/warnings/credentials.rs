//! Credentials that the policy never lets a request carry.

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
    warnings.sort_by_key(|warning| (warning.line, warning.column));
    warnings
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
