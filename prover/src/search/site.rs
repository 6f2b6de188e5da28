//! The endpoints of both policies that match one host and port.

use std::{cell::RefCell, net::IpAddr, ops::Range, rc::Rc, time::SystemTime};

use config::{
    Denial, Grant, Host,
    model::{Caller, Effect, Endpoint, Matcher, Network, Rest, Rule},
};
use foldhash::HashMap;

use super::{BOUNDARY, CANDIDATE, values};
use crate::{
    Attempt, addresses, model,
    programs::{self, Program},
    work::{Flow, Work},
};

/// What copying an endpoint, or one of its matchers, costs.
const STEPS_PER_COPY: usize = 500;

pub struct Site<'a, 'h> {
    networks: [&'a Network; 2],
    /// What they are at `time`, if that is set.
    later: Option<[Network; 2]>,
    time: Option<SystemTime>,
    pub work: &'a Work,
    pub host: &'h Host,
    pub port: u16,
    /// By policy, and then by rule.
    pub ends: Vec<End<'a>>,
    pub clauses: Vec<Clause<'a>>,
    pub programs: Vec<Program>,
    addresses: Vec<IpAddr>,
    connections: RefCell<HashMap<Vec<usize>, Option<Rc<Connection>>>>,
    pub values: values::Cache,
}

pub struct End<'a> {
    pub side: usize,
    pub rule: &'a Rule,
    pub endpoint: &'a Endpoint,
    pub is_expired: bool,
    /// Those that its rule admits.
    pub programs: Vec<usize>,
    pub clauses: Range<usize>,
}

/// An allow or a deny.
#[derive(Clone, Copy)]
pub struct Clause<'a> {
    pub end: usize,
    pub side: usize,
    pub rest: &'a Rest,
    /// `None` is what the endpoint lets through apart from its `rules`: by a preset, by its protocol or by audit.
    pub matcher: Option<&'a Matcher>,
    pub effect: Effect,
}

/// One that the candidate grants.
pub struct Connection {
    pub grant: Grant,
    pub bound: Result<Grant, Denial>,
    /// An address that the candidate reaches, unless any public one will do.
    pub address: Option<IpAddr>,
    /// Those that only the candidate reaches.
    pub beyond: Vec<(IpAddr, Denial)>,
}

impl<'a, 'h> Site<'a, 'h> {
    pub fn new(
        networks: [&'a Network; 2],
        endpoints: [Vec<&'a Endpoint>; 2],
        host: &'h Host,
        port: u16,
        cache: &mut programs::Cache<'a>,
        work: &'a Work,
    ) -> Flow<Self> {
        let all =
            || [CANDIDATE, BOUNDARY].into_iter().flat_map(|side| endpoints[side].iter().map(move |it| (side, *it)));
        let rules: Vec<&Rule> = all().map(|(side, it)| &networks[side].rules[it.rule_index]).collect();
        let (programs, admitted) = programs::classes(&rules, cache, work)?;
        let (mut ends, mut clauses, mut ranges) = (Vec::new(), Vec::new(), Vec::new());
        for (((side, endpoint), rule), programs) in all().zip(rules).zip(admitted).filter(|(_, it)| !it.is_empty()) {
            let first = clauses.len();
            if let Some(rest) = &endpoint.rest {
                clauses.extend(model::clauses(rest).map(|matcher| Clause {
                    end: ends.len(),
                    side,
                    rest,
                    matcher,
                    effect: matcher.map_or(Effect::Allow, |it| it.effect),
                }));
            }
            ranges.extend(&endpoint.allowed_ips);
            ends.push(End { side, rule, endpoint, is_expired: false, programs, clauses: first..clauses.len() });
        }
        ranges.sort_unstable();
        ranges.dedup();
        let addresses = if let Host::Ip(address) = host { vec![*address] } else { addresses::classes(&ranges, work)? };
        let (later, time, connections, values) = Default::default();
        Ok(Self { networks, later, time, work, host, port, ends, clauses, programs, addresses, connections, values })
    }

    /// Now, and each expiry after which the candidate could permit more than before, or the boundary less. An endpoint
    /// with request rules keeps restricting once it has expired; one without them gives way to others.
    pub fn times(&self) -> Vec<Option<SystemTime>> {
        let telling = self.ends.iter().filter(|end| end.side == BOUNDARY || end.endpoint.rest.is_none());
        let expiries = telling.filter_map(|end| model::coming_expiry(end.rule));
        let mut times: Vec<_> = expiries.map(Some).chain([None]).collect();
        times.sort_unstable();
        times.dedup();
        times
    }

    pub fn move_to(&mut self, time: Option<SystemTime>) -> Flow {
        for end in &mut self.ends {
            let has_come = model::coming_expiry(end.rule).is_some_and(|expiry| Some(expiry) <= time);
            end.is_expired = end.endpoint.expired.is_some() || has_come;
        }
        let Some(later) = time else { return Ok(()) };
        self.work.spend(STEPS_PER_COPY * (self.ends.len() + self.clauses.len()))?;
        let own = |side| self.ends.iter().filter(move |end| end.side == side).map(|end| end.endpoint);
        self.later = Some([CANDIDATE, BOUNDARY].map(|side| self.networks[side].part_at(own(side), later)));
        self.time = time;
        self.connections.take();
        Ok(())
    }

    /// Whether a request that the clause matches may be forwarded by the candidate.
    pub fn opens(&self, clause: usize) -> bool {
        let Clause { side, effect, end, .. } = self.clauses[clause];
        side == CANDIDATE && effect == Effect::Allow && !self.ends[end].is_expired
    }

    /// A connection of these programs, each the child of the next, that sends nothing yet.
    pub fn attempt(&self, caller: &[usize]) -> Attempt {
        let mut programs: Vec<&Program> = caller.iter().map(|at| &self.programs[*at]).collect();
        programs.sort_by_key(|program| program.digest.is_none());
        Attempt {
            digests: programs.iter().map(|program| program.digest).take_while(Option::is_some).collect(),
            programs: programs.iter().map(|program| program.path.clone()).collect(),
            host: self.host.clone(),
            port: self.port,
            address: None,
            time: self.time,
            sent: None,
        }
    }

    pub fn connection(&self, caller: &[usize]) -> Flow<Option<Rc<Connection>>> {
        if let Some(known) = self.connections.borrow().get(caller) {
            return Ok(known.clone());
        }
        self.work.spend(STEPS_PER_COPY * self.addresses.len() + self.ends.len())?;
        let Attempt { programs, digests, .. } = &self.attempt(caller);
        let network = |side: usize| self.later.as_ref().map_or(self.networks[side], |later| &later[side]);
        let connect = |side| network(side).connect(Caller { programs, digests }, self.host, self.port);
        let connection = connect(CANDIDATE).ok().and_then(|grant| {
            let reached: Vec<IpAddr> =
                self.addresses.iter().copied().filter(|it| grant.check_address(*it).is_ok()).collect();
            let is_plain = reached.len() == self.addresses.len()
                || self.ends.iter().all(|end| end.endpoint.allowed_ips.is_empty());
            let (address, bound) = (Some(*reached.first()?).filter(|_| !is_plain), connect(BOUNDARY));
            let refusal = |address: IpAddr| Some((address, bound.as_ref().ok()?.check_address(address).err()?));
            let beyond = reached.into_iter().filter_map(refusal).collect();
            Some(Rc::new(Connection { grant, bound, address, beyond }))
        });
        self.connections.borrow_mut().insert(caller.into(), connection.clone());
        Ok(connection)
    }
}
