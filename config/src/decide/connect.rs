//! Whether a program may connect to a host and port.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Cause, Denial, Grant, Handling, address,
    denial::{list, literal},
};
use crate::{
    Host,
    policy::{binary::Caller, endpoint::Endpoint, group::Group, network::Network},
    text::clip,
};

/// etcd, the Kubernetes API and the kubelet.
const FORBIDDEN_PORTS: [u16; 5] = [2379, 2380, 6443, 10250, 10255];

pub fn connect(network: &Network, caller: Caller, host: &Host, port: u16) -> Result<Grant, Denial> {
    let host = match host {
        Host::Ip(address) => Host::from(*address),
        Host::Name(_) => host.clone(),
    };
    if FORBIDDEN_PORTS.contains(&port) {
        let message = format!("{} is denied: port {port} belongs to a cluster's control plane", host.with_port(port));
        let fix = "no rule in policy.yaml can allow this port; serve it on another";
        return Err(Denial::new(Cause::ForbiddenPort, None, message, fix));
    }
    if host.is_policy_local() {
        let message = format!("{} is denied: that name is the box's own, and leads to no server", host.with_port(port));
        return Err(Denial::new(Cause::ForbiddenAddress, None, message, "use http://policy.local, on port 80"));
    }
    if let Host::Ip(address) = host {
        address::check_reachable(&host, port, address)?;
    }
    let groups = network.groups_of(caller, &host, port).filter(|group| group.expired.is_none() || group.rest.is_some());
    let mut groups: SmallVec<[Arc<Group>; 4]> = groups.cloned().collect();
    if groups.iter().all(|group| group.expired.is_some()) {
        return Err(explain(network, caller, &host, port));
    }
    groups.sort_unstable_by_key(|group| (Handling::of(group), group.expired.is_some(), group.position));
    groups.dedup_by_key(|group| group.position);
    let (has_paths, is_mixed) = (groups.iter().any(|it| it.has_paths), groups.iter().any(|it| it.is_mixed));
    Ok(Grant { host, port, groups, has_paths, is_mixed })
}

/// Says how near the policy comes to allowing a connection that it denies.
fn explain(network: &Network, caller: Caller, host: &Host, port: u16) -> Denial {
    let programs = caller.programs;
    let program = programs.first().map_or("an unknown program".into(), |program| clip(program));
    let denied = format!("{} is denied to {program}", host.with_port(port));
    let binary = format!("{{path: {}}}", literal(programs.first().map_or("/path/to/program", String::as_str)));
    let access = if crate::amend::WEB_PORTS.contains(&port) { ", access: read-only" } else { "" };
    let endpoint = format!("{{host: '{host}', port: {port}{access}}}");
    let add_rule = format!(
        "in policy.yaml, add under network_policies: '{host}-{port}': {{endpoints: [{endpoint}], binaries: [{binary}]}}"
    );
    let rule_of = |endpoint: &&Arc<Endpoint>| &network.rules[endpoint.rule_index];
    let mut named: Vec<_> = network.endpoints_of(host).collect();
    named.sort_by_key(|endpoint| endpoint.rule_index);
    let on_port: Vec<_> = named.iter().copied().filter(|endpoint| endpoint.ports.contains(&port)).collect();

    if let Some((rule, at)) =
        on_port.iter().filter(|e| rule_of(e).admits(caller)).find_map(|e| Some((&e.rule, e.expired?)))
    {
        return Denial::expired(&denied, rule, at);
    }
    let mut binaries = on_port.iter().flat_map(|e| rule_of(e).binaries.iter().map(|binary| (&e.rule, binary)));
    let pinned = binaries.find_map(|(rule, binary)| Some((rule, programs.iter().position(|path| binary.names(path))?)));
    if let Some((rule, index)) = pinned {
        let found = caller.digests.get(index).copied().flatten().map_or("unknown".into(), hex::encode);
        let message = format!("{denied}: rule {rule} pins {}, whose SHA-256 here is {found}", clip(&programs[index]));
        let fix =
            format!("if you trust that file, set its `sha256` in network_policies.{rule}.binaries of policy.yaml");
        return Denial::new(Cause::DigestMismatch, Some(rule), message, fix);
    }
    if let Some(nearest) = on_port.first() {
        let rule = &nearest.rule;
        let allowed = list(on_port.iter().flat_map(|e| &rule_of(e).binaries).map(|binary| &binary.pattern));
        let why = match allowed.is_empty() {
            true => format!("rule {rule} lists no binaries"),
            false => format!("the host is allowed only for {allowed}"),
        };
        let named = on_port.iter().flat_map(|e| &rule_of(e).binaries);
        let why = why + &crate::warnings::script_run_by(named, programs).unwrap_or_default();
        let fix = format!("in policy.yaml, add to network_policies.{rule}.binaries: {binary}");
        return Denial::new(Cause::ProgramNotAllowed, Some(rule), format!("{denied}: {why}"), fix);
    }
    if named.is_empty() {
        return Denial::new(Cause::HostNotAllowed, None, format!("{denied}: no rule names this host"), add_rule);
    }
    let ports = list(named.iter().flat_map(|endpoint| &endpoint.ports));
    let rule = named.iter().find(|endpoint| rule_of(endpoint).admits(caller)).map(|endpoint| &endpoint.rule);
    let fix =
        rule.map_or(add_rule, |rule| format!("in policy.yaml, add to network_policies.{rule}.endpoints: {endpoint}"));
    Denial::new(Cause::PortNotAllowed, rule, format!("{denied}: the host is allowed only on port {ports}"), fix)
}
