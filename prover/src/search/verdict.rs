//! Has the enforcer judge one attempt under both policies, and keeps the gaps.

use config::{Cause, Grant, Target, model::Protocol};

use super::{
    Gap, Kind, Search,
    site::{Connection, Site},
};
use crate::{
    Attempt, Refused, Sent,
    attempt::{judge, reads},
    work::{Flow, Stop},
};

/// What judging a request costs, beside its size and the clauses that may apply.
const STEPS_PER_VERDICT: usize = 300;

/// What may let an attempt through under the candidate.
#[derive(Clone, Copy)]
pub struct Opener {
    pub end: usize,
    pub clause: Option<usize>,
}

/// One gap is kept for each endpoint, clause, kind, method, set of credentials and obstacle.
pub type Blame<'a> = (usize, Option<usize>, Kind, String, Vec<&'a str>, Obstacle);

/// What the boundary has in a gap's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// Request rules, where the candidate tunnels.
    Inspection,
    /// Rules on operations or messages, where the candidate goes by the method and path.
    Protocol,
    DenyRule,
    /// A wildcard host, which reaches no private address.
    Private,
    Other,
}

impl Obstacle {
    fn of(refusal: &Refused, Connection { grant, bound, .. }: &Connection, sent: Option<&Sent>) -> Self {
        match (bound, refusal) {
            (Ok(bound), _) if bound.inspects() && !grant.inspects() => Self::Inspection,
            (Ok(bound), _) if sent.is_some_and(|sent| reads(bound, sent) && !reads(grant, sent)) => Self::Protocol,
            (_, Refused::Denied(denial)) if denial.cause() == Cause::DenyRule => Self::DenyRule,
            _ => Self::Other,
        }
    }
}

impl<'a> Search<'a> {
    pub(super) fn try_tunnel(&mut self, site: &Site<'a, '_>, caller: &[usize], tunnels: &[Opener]) -> Flow {
        let Some(connection) = site.connection(caller)?.filter(|it| !it.grant.inspects()) else { return Ok(()) };
        // A request says more than bytes do.
        let request = |method: &str| Sent { method: method.into(), target: "/".into(), ..Sent::default() };
        let bound = connection.bound.as_ref().ok();
        let is_refused = |sent: &Sent| bound.is_some_and(|bound| judge(bound, Some(sent)).is_err());
        let sent = ["GET", "POST", "DELETE"].map(request).into_iter().find(is_refused);
        self.compare(site, caller, tunnels, &connection, sent.as_ref()).map(drop)
    }

    /// Tells whether the boundary permits all of them that the candidate does.
    pub(super) fn try_requests(
        &mut self,
        site: &Site<'a, '_>,
        caller: &[usize],
        openers: &[Opener],
        all: &[Sent],
    ) -> Flow<bool> {
        let Some(connection) = site.connection(caller)?.filter(|it| it.grant.inspects()) else { return Ok(true) };
        let mut is_clear = true;
        for sent in all {
            site.work.spend(STEPS_PER_VERDICT + sent.padded_to / 8 + site.clauses.len() / 8)?;
            is_clear &= self.compare(site, caller, openers, &connection, Some(sent))?;
        }
        Ok(is_clear)
    }

    fn compare(
        &mut self,
        site: &Site<'a, '_>,
        caller: &[usize],
        openers: &[Opener],
        connection: &Connection,
        sent: Option<&Sent>,
    ) -> Flow<bool> {
        let passed = match judge(&connection.grant, sent) {
            Ok(passed) => passed,
            Err(Refused::Denied(denial))
                if denial.cause() == Cause::BodyTooLarge && sent.is_some_and(|it| it.padded_to == 0) =>
            {
                site.work.doubt(|| format!("a limit on bodies is too small to try the rules under it: {denial}"));
                return Ok(true);
            }
            Err(_) => return Ok(true),
        };
        let attempt = |address| Attempt { address, sent: sent.cloned(), ..site.attempt(caller) };
        let credentials = self.credentials(site, &connection.grant, sent);
        let mut gaps = Vec::new();
        match connection
            .bound
            .as_ref()
            .map_err(|it| Refused::from(it.clone()))
            .and_then(|it| Ok((it, judge(it, sent)?)))
        {
            Err(refusal) => {
                let obstacle = Obstacle::of(&refusal, connection, sent);
                gaps.push((Kind::Request, connection.address, refusal.to_string(), obstacle));
            }
            Ok((bound, within)) => {
                self.spending.note(&passed, &within, || attempt(connection.address));
                if bound.forgoes_credentials() && !credentials.is_empty() {
                    let refusal = format!("rule {} puts no credential in", within.rule);
                    gaps.push((Kind::Credential, None, refusal, Obstacle::Other));
                }
            }
        }
        // The last is private, if any is.
        if let Some((address, denial)) = connection.beyond.last() {
            let obstacle = if denial.cause() == Cause::PrivateAddress { Obstacle::Private } else { Obstacle::Other };
            gaps.push((Kind::Address, Some(*address), denial.to_string(), obstacle));
        }
        if gaps.is_empty() {
            return Ok(true);
        }
        let admits = |opener: &&Opener| caller.iter().any(|it| site.ends[opener.end].programs.contains(it));
        let mut openers = Vec::from_iter(openers.iter().filter(admits));
        // What is read as another protocol is not to be blamed on a `rest` allow of its method and path.
        let is_reader = |it: &&Opener| it.clause.is_some_and(|at| site.clauses[at].rest.protocol != Protocol::Rest);
        if openers.iter().any(is_reader) && sent.is_some_and(|sent| reads(&connection.grant, sent)) {
            openers.retain(is_reader);
        }
        for (kind, address, refusal, obstacle) in gaps {
            for Opener { end, clause } in &openers {
                let (endpoint, first) = (site.ends[*end].endpoint, site.ends[*end].clauses.start);
                let method =
                    sent.filter(|_| kind == Kind::Request && passed.is_inspected).map(Sent::verb).unwrap_or_default();
                if self.reported.insert((
                    endpoint.position,
                    clause.map(|at| at - first),
                    kind,
                    method.into(),
                    credentials.clone(),
                    obstacle,
                )) {
                    let (matcher, attempt) = (clause.and_then(|at| site.clauses[at].matcher), attempt(address));
                    let (refusal, credentials) = (refusal.clone(), credentials.clone());
                    self.gaps.push(Gap { kind, endpoint, matcher, attempt, refusal, obstacle, credentials });
                }
                if !self.finds_all {
                    return Err(Stop::Found);
                }
            }
        }
        Ok(false)
    }

    /// Those that would go with it.
    fn credentials(&self, site: &Site, grant: &Grant, sent: Option<&Sent>) -> Vec<&'a str> {
        let Some(config) = self.config.filter(|_| !grant.forgoes_credentials()) else { return Vec::new() };
        let target = sent.filter(|_| grant.inspects()).and_then(|sent| Target::parse(&sent.target).ok());
        let bound = config.credentials.iter().filter(|(_, credential)| match &target {
            Some(target) => credential.binds(site.host, site.port, target),
            None => credential.binds_host(site.host, site.port),
        });
        let certificate = config.upstream.certificate_for(site.host, site.port);
        bound.map(|(name, _)| name.as_str()).chain(certificate).collect()
    }
}
