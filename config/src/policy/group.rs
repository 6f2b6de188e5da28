//! Endpoints that every connection matches together, indexed by path, so that a decision does not grow with their number.

use std::{collections::HashSet, ops::Deref, sync::Arc};

use super::{endpoint::Endpoint, matcher::Effect, matcher::Matcher, protocol::Protocol, rest::Rest};
use crate::glob::Prefixes;

/// Its endpoints differ only in their rule and request rules. For all else, the first stands for them.
#[derive(Debug)]
pub struct Group {
    /// By rule. Never empty.
    endpoints: Vec<Arc<Endpoint>>,
    scopes: Prefixes<usize>,
    clauses: Prefixes<(usize, Effect, Option<usize>)>,
    /// Those whose protocol is not `rest`.
    beyond_rest: Vec<usize>,
    /// Of these, the first with each protocol and `path`, and those with deny rules.
    claimants: Vec<usize>,
    deniers: Vec<usize>,
    /// Whether some protocol here is not `rest`.
    pub is_mixed: bool,
    /// Whether some endpoint here has a `path`.
    pub has_paths: bool,
    /// Whether some endpoint here has more than an `access` preset for plain HTTP.
    pub reads_paths: bool,
    /// Whether no request rule here is enforced.
    pub only_audits: bool,
}

/// An endpoint with request rules.
#[derive(Clone, Copy)]
pub struct Ruled<'a> {
    pub endpoint: &'a Endpoint,
    pub rest: &'a Rest,
}

impl Deref for Group {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoints[0]
    }
}

impl Group {
    pub fn new(endpoints: Vec<Arc<Endpoint>>) -> Self {
        let (mut scopes, mut clauses, mut beyond_rest) = (Vec::new(), Vec::new(), Vec::new());
        let (mut claimants, mut deniers) = (Vec::new(), Vec::new());
        let (mut plain, mut claims) = (HashSet::new(), HashSet::new());
        for (at, rest) in endpoints.iter().enumerate().filter_map(|(at, endpoint)| Some((at, endpoint.rest.as_ref()?)))
        {
            let scope = rest.path.as_ref().map_or("", |scope| scope.glob.prefix());
            let is_plain = matches!(rest.protocol, Protocol::Rest | Protocol::Git) && rest.path.is_none();
            if !is_plain || plain.insert((rest.protocol, rest.audits)) {
                scopes.push((scope, at));
            }
            if rest.protocol != Protocol::Rest {
                beyond_rest.push(at);
                claimants
                    .extend(claims.insert((rest.protocol, rest.path.as_ref().map(|it| &it.pattern))).then_some(at));
                deniers.extend((!rest.denies.is_empty()).then_some(at));
            }
            clauses.extend(rest.has_blanket().then_some((scope, (at, Effect::Allow, None))));
            for (index, matcher) in rest.allow_rules().iter().enumerate().chain(rest.denies.iter().enumerate()) {
                let prefix = std::cmp::max_by_key(scope, matcher.path_prefix(), |prefix| prefix.len());
                clauses.push((prefix, (at, matcher.effect, Some(index))));
            }
        }
        let has_paths = endpoints.iter().flat_map(|endpoint| &endpoint.rest).any(|rest| rest.path.is_some());
        let only_audits = endpoints.iter().flat_map(|endpoint| &endpoint.rest).all(|rest| rest.audits);
        let mut rests = endpoints.iter().flat_map(|endpoint| &endpoint.rest);
        let is_mixed = !beyond_rest.is_empty();
        let reads_paths =
            is_mixed || has_paths || rests.any(|rest| !rest.allow_rules().is_empty() || !rest.denies.is_empty());
        Self {
            reads_paths,
            scopes: scopes.into_iter().collect(),
            clauses: clauses.into_iter().collect(),
            endpoints,
            is_mixed,
            beyond_rest,
            claimants,
            deniers,
            has_paths,
            only_audits,
        }
    }

    pub fn endpoints(&self) -> &[Arc<Endpoint>] {
        &self.endpoints
    }

    /// The endpoints whose own `path` holds this one. Of `rest` or `git` endpoints without one, the first of
    /// each `enforcement`.
    pub fn holding<'a>(&'a self, path: &'a str) -> impl Iterator<Item = Ruled<'a>> {
        self.scopes.of(path).filter_map(move |at| self.ruled(*at, path))
    }

    /// The endpoints whose protocol is not `rest`.
    pub fn beyond_rest(&self) -> impl Iterator<Item = Ruled<'_>> {
        self.listed(&self.beyond_rest)
    }

    /// Of those, one for each protocol and `path`.
    pub fn claimants(&self) -> impl Iterator<Item = Ruled<'_>> {
        self.listed(&self.claimants)
    }

    /// Of those, the ones with deny rules.
    pub fn deniers(&self) -> impl Iterator<Item = Ruled<'_>> {
        self.listed(&self.deniers)
    }

    fn listed<'a>(&'a self, list: &'a [usize]) -> impl Iterator<Item = Ruled<'a>> {
        let endpoints = list.iter().map(|at| &*self.endpoints[*at]);
        endpoints.filter_map(|endpoint| Some(Ruled { endpoint, rest: endpoint.rest.as_ref()? }))
    }

    /// The matchers that may match on this path. `None` stands for an endpoint's [blanket](Rest::has_blanket).
    pub fn clauses<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (Ruled<'a>, Option<&'a Matcher>)> {
        self.clauses.of(path).filter_map(move |&(at, effect, index)| {
            let ruled = self.ruled(at, path)?;
            let matchers = if effect == Effect::Allow { ruled.rest.allow_rules() } else { &ruled.rest.denies };
            Some((ruled, index.map(|index| &matchers[index])))
        })
    }

    fn ruled(&self, at: usize, path: &str) -> Option<Ruled<'_>> {
        let endpoint = &self.endpoints[at];
        endpoint.rest.as_ref().filter(|rest| rest.holds(path)).map(|rest| Ruled { endpoint, rest })
    }
}
