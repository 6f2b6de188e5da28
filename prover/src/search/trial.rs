//! Tries the requests on one path, for each caller that could tell the policies apart.

use config::{
    Target,
    model::{Action, Effect, Head, Kind as Matches, Protocol, Rest, WEBSOCKET_TEXT, dumb_fetches},
};
use foldhash::{HashMap, HashSet};

pub use super::probe::Probe;
use super::{
    CANDIDATE, Search,
    callers::{Facts, Register, Table},
    paths::{self, Path},
    site::Site,
    verdict::Opener,
};
use crate::{Form, model, work::Flow};

/// What trying a clause on a request costs.
const STEPS_PER_MATCH: usize = 10;

pub struct Trial<'s, 'a> {
    search: &'s mut Search<'a>,
    pub site: &'s Site<'a, 's>,
    path: &'s str,
    target: &'s Target<'s>,
    /// The path as rules see it.
    pub written: &'s str,
    /// The endpoints on or near the path whose protocol is not `rest`, and those protocols.
    pub rests: Vec<&'a Rest>,
    pub protocols: Vec<Protocol>,
    pub reads_graphql: bool,
    /// Whether every endpoint on or near the path is for git.
    pub is_only_git: bool,
    /// Whether some endpoint of the candidate audits, on whatever path.
    pub has_audit: bool,
    /// The fact of each endpoint, if it is on or near the path.
    holders: Vec<u128>,
    register: Register<'a>,
    table: Table,
    /// What was tried, and showed no gap.
    cleared: HashMap<(String, String, Form), HashSet<Facts>>,
}

impl<'a> Search<'a> {
    pub(super) fn site(&mut self, site: &Site<'a, '_>) -> Flow {
        let (mut register, mut table) = (Register::default(), Table::new(site));
        let (mut tunnels, mut openers) = (Vec::new(), 0);
        for (at, end) in site.ends.iter().enumerate() {
            let bit = register.connects(site, end)?;
            table.note(end, bit, false);
            if end.side == CANDIDATE && end.endpoint.rest.is_none() && !end.is_expired {
                tunnels.push(Opener { end: at, clause: None });
                openers |= bit;
            }
        }
        if openers != 0 {
            for (_, caller) in table.clone().callers(openers, site)? {
                self.try_tunnel(site, &caller, &tunnels)?;
            }
        }

        let audits = |end: &&super::site::End| end.endpoint.rest.as_ref().is_some_and(|rest| rest.audits);
        let audit_pays = site.ends.iter().filter(audits).any(|end| end.endpoint.budget.is_some());
        let has_audit = site.ends.iter().filter(audits).any(|end| end.side == CANDIDATE);
        let (mut holders, mut everywhere) = (vec![0; site.ends.len()], Vec::new());
        for (at, end) in site.ends.iter().enumerate() {
            if end.endpoint.rest.as_ref().is_some_and(|rest| rest.path.is_none()) {
                holders[at] = register.holds(site, end, 0, audit_pays)?;
                table.note(end, holders[at], false);
                everywhere.push(at);
            }
        }
        let beyond_rest = |at: &usize| site.ends[*at].endpoint.rest.as_ref().filter(|it| it.protocol != Protocol::Rest);
        let pathless = |at: &usize| {
            let on_paths = |at: &usize| {
                site.clauses[*at].matcher.is_some_and(|it| matches!(it.kind, Matches::Http(_) | Matches::Git(_)))
            };
            site.ends[*at].clauses.clone().filter(move |at| !on_paths(at))
        };
        let always: Vec<usize> = everywhere.iter().flat_map(pathless).collect();
        let always_read: Vec<&Rest> = everywhere.iter().filter_map(beyond_rest).collect();
        let is_git = |at: &usize| beyond_rest(at).is_some_and(|rest| rest.protocol == Protocol::Git);
        let is_git_everywhere = everywhere.iter().all(is_git);
        // One of each kind is enough to tell how requests are read.
        let mut kinds = HashSet::default();
        let always_read = Vec::from_iter(always_read.into_iter().filter(|it| kinds.insert(model::shape(it))));
        for Path { text, near, clauses } in paths::classes(site, self.config)? {
            let Ok(target) = &Target::parse(&text) else {
                site.work.doubt(|| format!("no request can be found for a rule on the path {text}"));
                continue;
            };
            let (mut register, mut table, mut holders) = (register.clone(), table.clone(), holders.clone());
            for (at, nearness) in &near {
                holders[*at] = register.holds(site, &site.ends[*at], *nearness, audit_pays)?;
                table.note(&site.ends[*at], holders[*at], false);
            }
            let may_match = |at: &usize| match site.clauses[*at].matcher.map(|it| &it.kind) {
                _ if holders[site.clauses[*at].end] == 0 => false,
                Some(Matches::Http(http)) => readings(target).any(|path| http.path.matches(path)),
                _ => true,
            };
            let near = near.iter().map(|(at, _)| at);
            let is_only_git = is_git_everywhere && near.clone().all(is_git);
            let live: Vec<usize> = clauses
                .into_iter()
                .filter(may_match)
                .chain(always.iter().copied())
                .chain(near.clone().flat_map(pathless))
                .collect();
            let rests: Vec<&Rest> = always_read.iter().copied().chain(near.filter_map(beyond_rest)).collect();
            let protocols =
                Protocol::ALL.into_iter().filter(|protocol| rests.iter().any(|it| it.protocol == *protocol)).collect();
            let reads_graphql = rests.iter().any(|rest| rest.protocol == Protocol::Websocket && rest.reads_graphql);
            site.work.spend(holders.len() + rests.len())?;
            let (path, cleared) = (&*text, HashMap::default());
            Trial {
                search: self,
                site,
                path,
                target,
                written: config::model::readings(target).0,
                rests,
                protocols,
                reads_graphql,
                is_only_git,
                has_audit,
                holders,
                register,
                table,
                cleared,
            }
            .requests(&live)?;
        }
        Ok(())
    }
}

fn readings<'t>(target: &'t Target) -> impl Iterator<Item = &'t str> + Clone {
    let (written, resplit) = config::model::readings(target);
    std::iter::once(written).chain(resplit)
}

impl Trial<'_, '_> {
    /// `live` holds every clause that matches the probe, and perhaps more.
    pub fn probe(&mut self, probe: &Probe, live: &[usize]) -> Flow {
        let (site, start) = (self.site, &probe.start);
        let has_git = self.protocols.contains(&Protocol::Git);
        let fetches: Vec<Action> = readings(self.target).filter(|_| has_git).flat_map(dumb_fetches).collect();
        let methods = [&*start.method].into_iter().chain(start.form.is_message().then_some(WEBSOCKET_TEXT));
        let heads = methods
            .flat_map(|method| readings(self.target).map(move |path| Head { method, path, query: &start.query }));
        let actions = || [&Action::Http].into_iter().chain(&probe.actions).chain(&fetches);
        let cases: Vec<(Head, &Action)> = heads.flat_map(|head| actions().map(move |action| (head, action))).collect();
        if cases.len() >= u128::BITS as usize {
            return site.work.give_up();
        }
        site.work.spend(STEPS_PER_MATCH * (live.len() * cases.len() + site.programs.len()))?;

        let (mut table, mut openers, mut opening) = (self.table.clone(), Vec::new(), 0);
        for at in live {
            let clause = site.clauses[*at];
            let matches = |(head, action): &(Head, &Action)| match clause.matcher {
                Some(matcher) => matcher.matches(*head, action),
                None => clause.rest.blanket_allows(head.method, action),
            };
            let audits = clause.matcher.is_none() && clause.rest.audits;
            let matched = cases.iter().fold(u128::from(audits), |bits, case| bits << 1 | u128::from(matches(case)));
            if matched == 0 {
                continue;
            }
            let is_allow = clause.effect == Effect::Allow;
            let is_overridden = if is_allow { self.is_overridden(clause.end, clause.rest) } else { [false; 2] };
            let bit = self.register.matches(site, self.holders[clause.end], clause.effect, matched, is_overridden)?;
            table.note(&site.ends[clause.end], bit, is_allow);
            if site.opens(*at) {
                openers.push(Opener { end: clause.end, clause: Some(*at) });
                opening |= bit;
            }
        }
        if opening == 0 {
            return Ok(());
        }
        let key = (probe.tag.clone(), start.method.clone(), start.form);
        let mut cleared = self.cleared.remove(&key).unwrap_or_default();
        let mut envelopes = None;
        for (facts, caller) in table.callers(opening, site)? {
            if cleared.contains(&facts) {
                continue;
            }
            let all = envelopes
                .get_or_insert_with(|| Vec::from_iter(self.envelopes(probe).into_iter().map(|it| it.sent(self.path))));
            if self.search.try_requests(site, &caller, &openers, all)? {
                cleared.insert(facts);
            }
        }
        self.cleared.insert(key, cleared);
        Ok(())
    }

    /// Under each reading, whether an endpoint of the same rule has a more literal `path`.
    fn is_overridden(&self, end: usize, rest: &Rest) -> [bool; 2] {
        let (ends, is_git) = (&self.site.ends, |rest: &Rest| rest.protocol == Protocol::Git);
        let is_sibling = |at: &usize| std::ptr::eq(ends[*at].rule, ends[end].rule);
        let siblings = (0..end).rev().take_while(is_sibling).chain((end + 1..ends.len()).take_while(is_sibling));
        let rivals = siblings.filter(|at| self.holders[*at] != 0).filter_map(|at| ends[at].endpoint.rest.as_ref());
        let higher = rivals.filter(|other| other.rank() > rest.rank() && is_git(other) == is_git(rest));
        let paths = [Some(self.written), readings(self.target).nth(1)];
        paths.map(|path| path.is_some_and(|path| higher.clone().any(|other| other.holds(path))))
    }
}
