//! `network_policies`, indexed by host.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::SystemTime,
};

use super::{
    binary::{Binary, Caller},
    budget::Budget,
    endpoint::{Endpoint, Hosts},
    expiry::Expiry,
    group::Group,
    schema,
    site::Site,
};
use crate::{Denial, Error, Grant, Host, decide};

/// Rules are sorted by key, so their order in the file decides nothing.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub rules: Vec<Rule>,
    by_host: HashMap<Host, Site>,
    by_suffix: HashMap<String, Site>,
    hostless: Site,
    /// The rules that pin a binary.
    pinning: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Arc<str>,
    pub name: Option<String>,
    pub binaries: Vec<Binary>,
    /// In the file's order.
    pub endpoints: Vec<Arc<Endpoint>>,
    pub expiry: Option<Expiry>,
    pub budget: Option<Arc<Budget>>,
}

impl Network {
    pub(super) fn compile(rules: BTreeMap<String, schema::Rule>, now: SystemTime) -> Result<Self, Error> {
        let mut network = Self::default();
        let mut position = 0;
        for (index, (key, raw)) in rules.into_iter().enumerate() {
            let key = Arc::<str>::from(key);
            let mut rule = Rule {
                endpoints: Vec::new(),
                name: raw.name,
                binaries: raw.binaries.into_iter().map(Binary::compile).collect::<Result<_, _>>()?,
                expiry: raw.expires.map(|text| Expiry::compile(&text, now)).transpose()?,
                budget: raw.budget.map(|raw| Budget::compile(&raw, key.clone()).map(Arc::new)).transpose()?,
                key,
            };
            for endpoint in &raw.endpoints {
                rule.endpoints.push(Arc::new(Endpoint::compile(endpoint, &rule, index, position)?));
                position += 1;
            }
            network.push(rule);
        }
        network.for_each_site(Site::group);
        Ok(network)
    }

    fn push(&mut self, rule: Rule) {
        for endpoint in &rule.endpoints {
            let site = match &endpoint.hosts {
                Hosts::Exact(host) => self.by_host.entry(host.clone()).or_default(),
                Hosts::Wildcard { suffix, .. } => self.by_suffix.entry(suffix.to_string()).or_default(),
                Hosts::Addresses => &mut self.hostless,
            };
            site.endpoints.push(endpoint.clone());
        }
        self.pinning.extend(rule.binaries.iter().any(|binary| binary.pin.is_some()).then_some(self.rules.len()));
        self.rules.push(rule);
    }

    /// Some of its endpoints, given in their order, as they will stand at a later time.
    pub fn part_at<'a>(&self, endpoints: impl Iterator<Item = &'a Endpoint>, time: SystemTime) -> Self {
        let mut network = Self::default();
        for own in endpoints.collect::<Vec<_>>().chunk_by(|a, b| a.rule_index == b.rule_index) {
            let rule = &self.rules[own[0].rule_index];
            let expiry = rule.expiry.map(|it| Expiry { has_passed: it.has_passed || it.time <= time, ..it });
            let (rule_index, expired) = (network.rules.len(), expiry.filter(|it| it.has_passed).map(|it| it.at));
            let endpoints = own.iter().map(|it| Arc::new(Endpoint { rule_index, expired, ..(*it).clone() })).collect();
            network.push(Rule { endpoints, expiry, ..rule.clone() });
        }
        network.for_each_site(Site::group);
        network
    }

    /// Decides a connection.
    pub fn connect(&self, caller: Caller, host: &Host, port: u16) -> Result<Grant, Denial> {
        decide::connect(self, caller, host, port)
    }

    fn for_each_site(&mut self, job: fn(&mut Site, &[Rule])) {
        let sites = self.by_host.values_mut().chain(self.by_suffix.values_mut()).chain([&mut self.hostless]);
        sites.for_each(|site| job(site, &self.rules));
    }

    pub fn rule(&self, key: &str) -> Option<&Rule> {
        self.rules.get(self.rules.binary_search_by(|rule| (*rule.key).cmp(key)).ok()?)
    }

    /// The endpoints that name this host, on any port.
    pub fn endpoints_of<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Arc<Endpoint>> {
        self.sites_of(host).flat_map(|site| &site.endpoints).filter(|endpoint| endpoint.names(host))
    }

    /// The groups that match a connection, some more than once.
    pub fn groups_of<'a>(
        &'a self,
        caller: Caller<'a>,
        host: &'a Host,
        port: u16,
    ) -> impl Iterator<Item = &'a Arc<Group>> {
        let groups = self.sites_of(host).flat_map(move |site| site.groups(port, caller.programs));
        groups.filter(move |group| group.names(host) && self.rules[group.rule_index].admits(caller))
    }

    fn sites_of<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Site> {
        let (name, hostless) = match host {
            Host::Name(name) => (name.as_str(), None),
            Host::Ip(_) => ("", Some(&self.hostless)),
        };
        let suffixes = name.match_indices('.').filter_map(|(dot, _)| self.by_suffix.get(&name[dot + 1..]));
        self.by_host.get(host).into_iter().chain(suffixes).chain(hostless)
    }

    pub fn pinned(&self) -> impl Iterator<Item = &Binary> {
        self.pinning.iter().flat_map(|index| &self.rules[*index].binaries).filter(|binary| binary.pin.is_some())
    }

    pub fn binary_paths(&self) -> Vec<String> {
        let paths = self.rules.iter().flat_map(|rule| &rule.binaries).map(|binary| binary.glob.fixed_path());
        paths.filter(|path| !path.is_empty()).collect::<BTreeSet<_>>().into_iter().map(String::from).collect()
    }

    pub fn add_links(&mut self, links: &[(String, String)]) {
        let links: HashMap<_, _> = links.iter().map(|(link, real)| (link.as_str(), real)).collect();
        for binary in self.rules.iter_mut().flat_map(|rule| &mut rule.binaries) {
            if let Some(real) = links.get(binary.glob.fixed_path()) {
                binary.real = Some(binary.glob.moved_to(real));
            }
        }
        self.for_each_site(Site::index);
    }
}

impl Rule {
    pub fn admits(&self, caller: Caller) -> bool {
        self.binaries.iter().any(|binary| binary.admits(caller))
    }
}
