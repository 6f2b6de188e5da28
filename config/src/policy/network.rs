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
use crate::{Error, Host};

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
                let endpoint = Arc::new(Endpoint::compile(endpoint, &rule, index, position)?);
                let site = match &endpoint.hosts {
                    Hosts::Exact(host) => network.by_host.entry(host.clone()).or_default(),
                    Hosts::Wildcard { suffix, .. } => network.by_suffix.entry(suffix.to_string()).or_default(),
                    Hosts::Addresses => &mut network.hostless,
                };
                site.endpoints.push(endpoint.clone());
                rule.endpoints.push(endpoint);
                position += 1;
            }
            network.pinning.extend(rule.binaries.iter().any(|binary| binary.pin.is_some()).then_some(index));
            network.rules.push(rule);
        }
        network.for_each_site(Site::group);
        Ok(network)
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
