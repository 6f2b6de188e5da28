//! The endpoints of one host, or of one wildcard's suffix, indexed by port and program.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    endpoint::{Endpoint, Hosts},
    group::Group,
    network::Rule,
};
use crate::glob::Prefixes;

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// By rule.
    pub endpoints: Vec<Arc<Endpoint>>,
    groups: Vec<Arc<Group>>,
    /// Sorted by port.
    by_port: Vec<(u16, Prefixes<Arc<Group>>)>,
}

impl Site {
    /// To be called once all endpoints are in.
    pub fn group(&mut self, rules: &[Rule]) {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for endpoint in &self.endpoints {
            let Endpoint { rule_index, hosts, ports, allowed_ips, raw_tcp, skips_tls, rest, expired, .. } = &**endpoint;
            let wildcard = if let Hosts::Wildcard { glob, .. } = hosts { Some(glob) } else { None };
            let binaries: Vec<_> = rules[*rule_index].binaries.iter().map(|it| (&it.pattern, it.pin)).collect();
            let key = (
                wildcard,
                ports,
                allowed_ips,
                binaries,
                &endpoint.signing,
                [*raw_tcp, *skips_tls, rest.is_some(), expired.is_some(), endpoint.forgoes_credentials],
            );
            alike.entry(key).or_default().push(endpoint.clone());
        }
        self.groups = alike.into_values().map(|endpoints| Arc::new(Group::new(endpoints))).collect();
        self.groups.sort_by_key(|group| group.position);
        self.index(rules);
    }

    /// To be called again when the binaries' links change.
    pub fn index(&mut self, rules: &[Rule]) {
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        for group in &self.groups {
            for port in &group.ports {
                let globs = rules[group.rule_index].binaries.iter().flat_map(|binary| binary.globs());
                by_port.entry(*port).or_default().extend(globs.map(|glob| (glob.prefix(), group.clone())));
            }
        }
        self.by_port = by_port.into_iter().map(|(port, groups)| (port, groups.into_iter().collect())).collect();
    }

    /// The groups on this port that may admit one of the programs, some more than once.
    pub fn groups<'a>(&'a self, port: u16, programs: &'a [String]) -> impl Iterator<Item = &'a Arc<Group>> {
        let found = self.by_port.binary_search_by_key(&port, |(port, _)| *port).into_iter();
        found.flat_map(move |at| programs.iter().flat_map(move |program| self.by_port[at].1.of(program)))
    }
}
