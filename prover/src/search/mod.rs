//! Looks for what one policy's network rules permit and another's do not.
//!
//! Each dimension in turn is split into classes that no matcher tells apart: the host, the port, the time, the path,
//! the method, the query, the body, and last the caller. One concrete attempt stands for each combination, and the
//! enforcer's own code judges it under both policies.

mod arguments;
mod callers;
mod envelopes;
mod paths;
mod payloads;
mod probe;
mod requests;
mod site;
mod trial;
mod values;
mod verdict;

use config::{
    BoxConfig, Host,
    model::{Endpoint, Matcher, Network},
};
use foldhash::HashSet;

use crate::{
    Attempt,
    budgets::Spending,
    hosts, programs,
    work::{Flow, Work},
};
use site::Site;
pub use verdict::Obstacle;

/// Indices of the two policies.
const CANDIDATE: usize = 0;
const BOUNDARY: usize = 1;

/// Something that only the candidate permits.
pub struct Gap<'a> {
    pub kind: Kind,
    /// The candidate's endpoint that permits it, and the entry of its `rules`, if one does.
    pub endpoint: &'a Endpoint,
    pub matcher: Option<&'a Matcher>,
    pub attempt: Attempt,
    /// In the boundary's words.
    pub refusal: String,
    pub obstacle: Obstacle,
    /// Those that go with it, by name.
    pub credentials: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The boundary refuses the connection, or what is sent on it.
    Request,
    /// The boundary refuses the address that the name resolves to.
    Address,
    /// Both permit it, but only under the candidate are credentials put in.
    Credential,
}

pub struct Search<'a> {
    networks: [&'a Network; 2],
    work: &'a Work,
    /// Whether to find a gap for each of the candidate's allows, and not stop at the first.
    finds_all: bool,
    config: Option<&'a BoxConfig>,
    pub gaps: Vec<Gap<'a>>,
    pub spending: Spending,
    reported: HashSet<verdict::Blame<'a>>,
}

impl<'a> Search<'a> {
    pub fn first(networks: [&'a Network; 2], work: &'a Work) -> Self {
        let (gaps, spending, reported) = Default::default();
        Self { networks, work, finds_all: false, config: None, gaps, spending, reported }
    }

    pub fn all(networks: [&'a Network; 2], config: Option<&'a BoxConfig>, work: &'a Work) -> Self {
        Self { finds_all: true, config, ..Self::first(networks, work) }
    }

    pub fn run(&mut self) -> Flow {
        let marked: Vec<Host> = self.config.iter().flat_map(|it| it.destinations()).map(|it| it.host.clone()).collect();
        let mut cache = programs::Cache::default();
        for host in &hosts::classes(self.networks, &marked, self.work)? {
            let named = self.networks.map(|network| {
                let named: HashSet<_> = network.endpoints_of(host).map(|it| (it.rule_index, it.position)).collect();
                let own = |(rule, position): (usize, usize)| {
                    let endpoints = &network.rules[rule].endpoints;
                    &*endpoints[position - endpoints[0].position]
                };
                let mut named: Vec<&Endpoint> = named.into_iter().map(own).collect();
                named.sort_by_key(|endpoint| endpoint.position);
                named
            });
            let mut ports: Vec<u16> = named[CANDIDATE].iter().flat_map(|it| &it.ports).copied().collect();
            ports.sort_unstable();
            ports.dedup();
            for port in ports {
                let all = named.iter().flatten();
                self.work.spend(all.map(|endpoint| endpoint.ports.len()).sum())?;
                let on_port =
                    named.each_ref().map(|all| all.iter().copied().filter(|it| it.ports.contains(&port)).collect());
                let mut site = Site::new(self.networks, on_port, host, port, &mut cache, self.work)?;
                for time in site.times() {
                    site.move_to(time)?;
                    self.site(&site)?;
                }
            }
        }
        Ok(())
    }
}
