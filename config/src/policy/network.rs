//! `network_policies`, indexed by host.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    endpoint::{Endpoint, Hosts},
    matcher::{is_resolved, is_rooted},
    schema::{self, Text},
    yaml::Located,
};
use crate::{
    Error, Host,
    glob::{Glob, Syntax},
    text::clip,
};

/// Rules are sorted by key, so their order in the file decides nothing.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub rules: Vec<Rule>,
    by_host: HashMap<Host, Vec<Arc<Endpoint>>>,
    by_suffix: HashMap<String, Vec<Arc<Endpoint>>>,
    hostless: Vec<Arc<Endpoint>>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Arc<str>,
    pub name: Option<String>,
    pub binaries: Vec<Binary>,
}

#[derive(Clone, Debug)]
pub struct Binary {
    pub pattern: String,
    glob: Glob,
    /// The glob with its links resolved in the container.
    real: Option<Glob>,
}

impl Network {
    pub(super) fn compile(rules: BTreeMap<String, schema::Rule>) -> Result<Self, Error> {
        let mut network = Self::default();
        for (index, (key, raw)) in rules.into_iter().enumerate() {
            let key = Arc::<str>::from(key);
            for endpoint in &raw.endpoints {
                let endpoint = Arc::new(Endpoint::compile(endpoint, index, key.clone())?);
                let list = match &endpoint.hosts {
                    Hosts::Exact(host) => network.by_host.entry(host.clone()).or_default(),
                    Hosts::Wildcard { suffix, .. } => network.by_suffix.entry(suffix.to_string()).or_default(),
                    Hosts::Addresses => &mut network.hostless,
                };
                list.push(endpoint);
            }
            let binaries = raw.binaries.into_iter().map(|raw| Binary::compile(raw.path)).collect::<Result<_, _>>()?;
            network.rules.push(Rule { key, name: raw.name, binaries });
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
    pub fn admits(&self, programs: &[String]) -> bool {
        let mut globs = self.binaries.iter().flat_map(|binary| std::iter::once(&binary.glob).chain(&binary.real));
        globs.any(|glob| programs.iter().any(|program| glob.matches(program)))
    }
}

impl Binary {
    fn compile(path: Text) -> Result<Self, Error> {
        if !is_rooted(&path.value) || !is_resolved(&path.value) || path.value.ends_with('/') {
            return Err(path.error(format!(
                "`{}` can never match a program; write its absolute path, without `//`, `.` or `..`, or \"/**\" for any",
                clip(&path.value)
            )));
        }
        let glob = Glob::parse(&path.value, Syntax::Path).map_err(|why| path.error(why))?;
        Ok(Self { pattern: path.value, glob, real: None })
    }
}
