//! `network_policies`, indexed by host.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::SystemTime,
};

use super::{
    binary::{Binary, Caller},
    endpoint::{Endpoint, Hosts},
    expiry::Expiry,
    schema,
};
use crate::{Error, Host};

/// Rules are sorted by key, so their order in the file decides nothing.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub rules: Vec<Rule>,
    by_host: HashMap<Host, Vec<Arc<Endpoint>>>,
    by_suffix: HashMap<String, Vec<Arc<Endpoint>>>,
    hostless: Vec<Arc<Endpoint>>,
    /// The rules that pin a binary.
    pinning: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Arc<str>,
    pub name: Option<String>,
    pub binaries: Vec<Binary>,
    pub expiry: Option<Expiry>,
}

impl Network {
    pub(super) fn compile(rules: BTreeMap<String, schema::Rule>, now: SystemTime) -> Result<Self, Error> {
        let mut network = Self::default();
        for (index, (key, raw)) in rules.into_iter().enumerate() {
            let key = Arc::<str>::from(key);
            let expiry = raw.expires.as_ref().map(|text| Expiry::compile(text, now)).transpose()?;
            let expired = expiry.filter(|expiry| expiry.has_passed).map(|expiry| expiry.at);
            for endpoint in &raw.endpoints {
                let endpoint = Arc::new(Endpoint::compile(endpoint, index, key.clone(), expired)?);
                let list = match &endpoint.hosts {
                    Hosts::Exact(host) => network.by_host.entry(host.clone()).or_default(),
                    Hosts::Wildcard { suffix, .. } => network.by_suffix.entry(suffix.to_string()).or_default(),
                    Hosts::Addresses => &mut network.hostless,
                };
                list.push(endpoint);
            }
            let binaries: Vec<_> = raw.binaries.into_iter().map(Binary::compile).collect::<Result<_, _>>()?;
            network.pinning.extend(binaries.iter().any(|binary| binary.pin.is_some()).then_some(index));
            network.rules.push(Rule { key, name: raw.name, binaries, expiry });
        }
        Ok(network)
    }

    pub fn rule(&self, key: &str) -> Option<&Rule> {
        self.rules.get(self.rules.binary_search_by(|rule| (*rule.key).cmp(key)).ok()?)
    }

    /// The endpoints that name this host, on any port.
    pub fn endpoints_of<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Arc<Endpoint>> {
        let (name, address) = match host {
            Host::Name(name) => (name.as_str(), None),
            Host::Ip(address) => ("", Some(*address)),
        };
        let exact = self.by_host.get(host).into_iter().flatten();
        let suffixes = name.match_indices('.').filter_map(|(dot, _)| self.by_suffix.get(&name[dot + 1..]));
        let wildcards = suffixes
            .flatten()
            .filter(|endpoint| matches!(&endpoint.hosts, Hosts::Wildcard { glob, .. } if glob.matches(name)));
        let hostless = address.into_iter().flat_map(|address| self.hostless.iter().filter(move |e| e.fits(address)));
        exact.chain(wildcards).chain(hostless)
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
    }
}

impl Rule {
    pub fn admits(&self, caller: Caller) -> bool {
        self.binaries.iter().any(|binary| binary.admits(caller))
    }
}
