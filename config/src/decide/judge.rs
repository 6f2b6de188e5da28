//! Whether the rules allow what a request does.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use smallvec::SmallVec;

use super::{Denial, Grant};
use crate::{
    Budget, Target,
    action::{Action, Operation},
    policy::{
        group::Ruled,
        matcher::{Effect, Head, Matcher},
        protocol::Protocol,
    },
};

/// Leave to forward one request, or one message of a WebSocket.
#[derive(Clone, Debug)]
pub struct Allowed {
    rule: Arc<str>,
    rules: Vec<Arc<str>>,
    audited: Option<Box<Denial>>,
    budgets: Vec<Arc<Budget>>,
    pub(super) requests: usize,
    /// Those that a WebSocket's message begins.
    pub(super) operations: Vec<Operation>,
}

impl Allowed {
    pub(super) fn by(rule: &Arc<str>) -> Self {
        Self {
            rule: rule.clone(),
            rules: Vec::new(),
            audited: None,
            budgets: Vec::new(),
            requests: 1,
            operations: Vec::new(),
        }
    }

    /// The key of the deciding rule.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// Where more than one rule had a say, all that allow some of the request, or that audit and deny it.
    pub fn rules(&self) -> &[Arc<str>] {
        &self.rules
    }

    /// The denial to record, when only `enforcement: audit` lets the request through.
    pub fn audited(&self) -> Option<&Denial> {
        self.audited.as_deref()
    }

    /// The budget of each rule that allows some of the request. It must fit them all.
    pub fn budgets(&self) -> &[Arc<Budget>] {
        &self.budgets
    }

    /// How many requests it spends of each budget: one for each member of a batch.
    pub fn requests(&self) -> usize {
        self.requests
    }

    /// Keeps the first denial, and the rule that let it through.
    pub(super) fn audit(&mut self, rule: &Arc<str>, denial: Denial) {
        if self.audited.is_none() {
            (self.rule, self.audited) = (rule.clone(), Some(denial.into()));
        }
    }
}

/// One action of a request, under one reading of its path.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub grant: &'a Grant,
    pub target: &'a Target<'a>,
    pub head: Head<'a>,
    /// Whether the request opens a WebSocket, or is a message on one.
    pub is_socket: bool,
    pub action: &'a Action,
}

/// What the matchers say of one case.
#[derive(Default)]
struct Findings<'a> {
    /// The first live endpoint that allows it, and the first expired one.
    allowing: [Option<Ruled<'a>>; 2],
    /// The first deny among the endpoints that enforce, and among those that audit.
    denying: [Option<(Ruled<'a>, &'a Matcher)>; 2],
    allows_encoded_slash: bool,
    /// Each match of a live allow or an auditing deny, and of an enforcing deny.
    rules: [SmallVec<[&'a Arc<str>; 2]>; 2],
}

/// Each of the rules once and in order, or none where there is only one.
pub(super) fn several<'a>(rules: impl Iterator<Item = &'a Arc<str>> + Clone) -> Vec<Arc<str>> {
    let first = rules.clone().next();
    match rules.clone().all(|rule| Some(rule) == first) {
        true => Vec::new(),
        false => Vec::from_iter(BTreeSet::from_iter(rules.cloned())),
    }
}

/// Judges each of `actions` in the place of `request.action`.
pub(super) fn judge(request: Case, actions: &[Action]) -> Result<Allowed, Denial> {
    let (mut budgets, mut found) = (Vec::new(), Vec::new());
    for action in actions {
        let written = Case { action, ..request };
        let findings = written.findings(&mut budgets);
        // Nearly every request ends here.
        if let ([_], None, [None, None], Some(ruled)) =
            (actions, request.target.resplit_path(), findings.denying, findings.allowing[0])
        {
            let rules = several(findings.rules[0].iter().copied());
            return Ok(Allowed { budgets, rules, ..Allowed::by(&ruled.endpoint.rule) });
        }
        let allows_encoded_slash = findings.allows_encoded_slash;
        found.push((written, findings, true));
        if let Some(path) = request.target.resplit_path() {
            let resplit = Case { head: Head { path, ..request.head }, ..written };
            found.push((resplit, resplit.findings(&mut budgets), !allows_encoded_slash));
        }
    }
    let denied = |audits: bool| {
        found.iter().find_map(|(case, findings, _)| {
            let (ruled, deny) = findings.denying[usize::from(audits)]?;
            Some((&ruled.endpoint.rule, case.denied_by(&ruled.endpoint.rule, deny)))
        })
    };
    let rules = |denies| several(found.iter().flat_map(|(_, it, _)| it.rules[usize::from(denies)].iter().copied()));
    if let Some((_, denial)) = denied(false) {
        return Err(denial.by_all(rules(true)));
    }
    let (mut first, mut audited) = (None, denied(true));
    for (case, findings, _) in found.iter().filter(|(.., needs_allow)| *needs_allow) {
        if let Some(ruled) = findings.allowing[0] {
            first.get_or_insert(&ruled.endpoint.rule);
            continue;
        }
        let auditing = case.selected().filter(|ruled| ruled.rest.audits);
        let expired = findings.allowing[1].or(auditing).and_then(|it| Some((&it.endpoint.rule, it.endpoint.expired?)));
        let denial = match (expired, first) {
            (Some((rule, at)), _) => Denial::expired(&case.what(), rule, at),
            (None, Some(rule)) if case.head.path != request.head.path => case.not_allowed_once_decoded(rule),
            (None, _) => case.not_allowed(),
        };
        let Some(ruled) = auditing.filter(|ruled| ruled.endpoint.expired.is_none()) else { return Err(denial) };
        charge(&mut budgets, ruled);
        first.get_or_insert(&ruled.endpoint.rule);
        audited.get_or_insert((&ruled.endpoint.rule, denial));
    }
    let mut allowed =
        Allowed { budgets, rules: rules(false), ..Allowed::by(first.ok_or_else(|| request.not_allowed())?) };
    if let Some((rule, denial)) = audited {
        allowed.audit(rule, denial);
    }
    Ok(allowed)
}

fn charge(budgets: &mut Vec<Arc<Budget>>, ruled: Ruled) {
    if let Some(budget) = ruled.endpoint.budget.as_ref().filter(|budget| !budgets.contains(budget)) {
        budgets.push(budget.clone());
    }
}

impl Grant {
    /// The endpoints whose own `path` holds this one.
    pub(super) fn holding<'a>(&'a self, path: &'a str) -> impl Iterator<Item = Ruled<'a>> {
        self.groups.iter().flat_map(move |group| group.holding(path))
    }
}

impl<'a> Case<'a> {
    /// Git's requests are told by their shape, so its endpoints and the others never override each other.
    fn rivals(self, is_git: bool) -> impl Iterator<Item = Ruled<'a>> {
        self.grant.holding(self.head.path).filter(move |ruled| (ruled.rest.protocol == Protocol::Git) == is_git)
    }

    /// The endpoint with the most literal `path`. In a tie, one that enforces, and then one that knows the action.
    pub fn selected(self) -> Option<Ruled<'a>> {
        self.rivals(matches!(self.action, Action::Git(_))).min_by_key(|Ruled { endpoint, rest }| {
            let is_foreign = rest.protocol != self.protocol();
            (Reverse(rest.rank()), rest.audits, is_foreign, endpoint.expired.is_some(), endpoint.position)
        })
    }

    fn findings(self, budgets: &mut Vec<Arc<Budget>>) -> Findings<'a> {
        let mut found = Findings::default();
        for (ruled, matcher) in self.grant.groups.iter().flat_map(|group| group.clauses(self.head.path)) {
            let Ruled { endpoint, rest } = ruled;
            let matches = match matcher {
                Some(matcher) => matcher.matches(self.head, self.action),
                None => rest.blanket_allows(self.head.method, self.action),
            };
            if !matches {
                continue;
            }
            if let Some(deny) = matcher.filter(|matcher| matcher.effect == Effect::Deny) {
                found.rules[usize::from(!rest.audits)].push(&endpoint.rule);
                let first = &mut found.denying[usize::from(rest.audits)];
                if first.is_none_or(|(first, _)| endpoint.position < first.endpoint.position) {
                    *first = Some((ruled, deny));
                }
            } else if (self.is_socket || rest.protocol != Protocol::Websocket) && !self.is_overridden(ruled) {
                let first = &mut found.allowing[usize::from(endpoint.expired.is_some())];
                if first.is_none_or(|first| endpoint.position < first.endpoint.position) {
                    *first = Some(ruled);
                }
                found.rules[0].extend(endpoint.expired.is_none().then_some(&endpoint.rule));
                found.allows_encoded_slash |= rest.allows_encoded_slash && endpoint.expired.is_none();
                charge(budgets, ruled);
            }
        }
        found
    }

    /// Whether an endpoint of the same rule has a more literal `path`.
    fn is_overridden(self, Ruled { endpoint, rest }: Ruled) -> bool {
        self.grant.has_paths
            && self
                .rivals(rest.protocol == Protocol::Git)
                .any(|other| other.endpoint.rule_index == endpoint.rule_index && other.rest.rank() > rest.rank())
    }

    /// The protocol of an endpoint that could allow the action.
    pub fn protocol(self) -> Protocol {
        match self.action {
            Action::Git(_) => Protocol::Git,
            Action::Http | Action::McpStream if !self.is_socket => Protocol::Rest,
            _ => self.grant.protocol_at(self.head.path, self.is_socket).unwrap_or(Protocol::Rest),
        }
    }
}
