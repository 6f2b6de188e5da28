//! Splits the hosts that a candidate names into classes that the same endpoints match.

use config::{
    Host, HostName,
    model::{Endpoint, Glob, Hosts, Network},
};
use foldhash::HashSet;
use ipnet::IpNet;

use crate::{
    addresses,
    automaton::{Splitter, grammar, pattern},
    work::{Flow, Work},
};

/// One host of each class. Each of `marked` is a class of its own.
pub fn classes(networks: [&Network; 2], marked: &[Host], work: &Work) -> Flow<Vec<Host>> {
    let endpoints = |side: usize| networks[side].rules.iter().flat_map(|rule| &rule.endpoints).map(|it| &**it);
    let (mut hosts, mut ranges, mut wildcards) = (Vec::new(), Vec::new(), Vec::<(&Glob, &HostName)>::new());
    let (mut seen, mut own) = (HashSet::default(), 0);
    for side in 0..2 {
        for Endpoint { hosts: named, allowed_ips, .. } in endpoints(side) {
            match named {
                Hosts::Exact(host) => hosts.push(host.clone()),
                Hosts::Wildcard { pattern: _, glob, suffix } => {
                    wildcards.extend(seen.insert(glob).then_some((glob, suffix)))
                }
                Hosts::Addresses => ranges.extend(allowed_ips),
            }
        }
        own = if side == 0 { wildcards.len() } else { own };
    }
    hosts.extend_from_slice(marked);
    let exact = hosts.len();
    for (glob, suffix) in &wildcards[..own] {
        work.spend(wildcards.len() + exact)?;
        let mut splitter = Splitter::new(grammar::host());
        let wanted = splitter.ask([pattern::glob(glob)]);
        splitter.want(wanted);
        for (other, _) in
            wildcards.iter().filter(|(_, it)| it.ends_with(suffix.as_str()) || suffix.ends_with(it.as_str()))
        {
            splitter.ask([pattern::glob(other)]);
        }
        let names =
            hosts[..exact].iter().filter_map(|host| if let Host::Name(name) = host { Some(name) } else { None });
        let names = names.filter(|name| name.ends_with(suffix.as_str()) && glob.matches(name));
        let is_exact = splitter.ask(names.map(|name| pattern::exactly(name)));
        for class in splitter.split(work)?.into_iter().filter(|class| !class.has(is_exact)) {
            match class.text.parse() {
                Ok(host) => hosts.push(host),
                Err(_) => {
                    work.doubt(|| format!("a wildcard under {suffix} is too long to find a name for; shorten it"))
                }
            }
        }
    }
    if endpoints(0).any(|endpoint| matches!(endpoint.hosts, Hosts::Addresses)) {
        // An address is also checked against the ranges of whatever else matches it.
        ranges.extend(
            hosts.iter().filter_map(|host| if let Host::Ip(ip) = host { Some(IpNet::from(*ip)) } else { None }),
        );
        hosts.extend(addresses::classes(&ranges, work)?.into_iter().map(Host::from));
    }
    let mut seen = HashSet::default();
    hosts.retain(|host| seen.insert(host.clone()));
    Ok(hosts)
}
