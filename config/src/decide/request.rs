//! Whether a request may be forwarded.

use std::sync::Arc;

use super::{
    Cause, Denial, Grant,
    denial::{list, literal, quoted},
};
use crate::{
    Target,
    policy::endpoint::{Allows, Rest},
    text::clip,
};

/// Leave to forward one request.
#[derive(Clone, Debug)]
pub struct Allowed {
    rule: Arc<str>,
    audited: Option<Denial>,
}

impl Allowed {
    /// The key of the deciding rule.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The denial to record, when only `enforcement: audit` lets the request through.
    pub fn audited(&self) -> Option<&Denial> {
        self.audited.as_ref()
    }
}

/// A request under one reading of its path.
#[derive(Clone, Copy)]
struct Request<'a> {
    grant: &'a Grant,
    method: &'a str,
    target: &'a Target<'a>,
    path: &'a str,
}

type Candidate<'a> = (&'a Arc<str>, &'a Rest);

pub fn judge(grant: &Grant, method: &str, target: &Target) -> Result<Allowed, Denial> {
    if !grant.inspects() {
        return Ok(Allowed { rule: grant.endpoints[0].rule.clone(), audited: None });
    }
    let written = Request { grant, method, target, path: target.decoded_path() };
    let resplit = target.resplit_path().map(|path| Request { path, ..written });
    let denied = |audits| written.denied(audits).or_else(|| resplit?.denied(audits));

    if let Some((_, denial)) = denied(false) {
        return Err(denial);
    }
    let mut allowed = written.allowed(Request::not_allowed)?;
    if let Some(resplit) = resplit
        && !written.allowing().any(|(rule, rest)| rest.allows_encoded_slash && written.expired(rule).is_none())
    {
        let second = resplit.allowed(|request| request.not_allowed_once_decoded(&allowed.rule))?;
        if allowed.audited.is_none() && second.audited.is_some() {
            allowed = second;
        }
    }
    Ok(match denied(true) {
        Some((rule, denial)) => Allowed { rule: rule.clone(), audited: Some(denial) },
        None => allowed,
    })
}

impl<'a> Request<'a> {
    fn inspecting(self) -> impl Iterator<Item = Candidate<'a>> {
        self.grant.endpoints.iter().filter_map(|endpoint| Some((&endpoint.rule, endpoint.rest.as_ref()?)))
    }

    /// The endpoints whose own `path` holds the request.
    fn candidates(self) -> impl Iterator<Item = Candidate<'a>> {
        self.inspecting().filter(move |(_, rest)| rest.path.as_ref().is_none_or(|own| own.glob.matches(self.path)))
    }

    /// The candidate with the most literal `path`. In a tie, one that enforces.
    fn selected(self) -> Option<Candidate<'a>> {
        self.candidates().min_by_key(|(_, rest)| (std::cmp::Reverse(rest.rank()), rest.audits))
    }

    fn query(self) -> &'a str {
        self.target.query().unwrap_or_default()
    }

    fn fits(self, rest: &Rest) -> bool {
        match &rest.allows {
            Allows::Preset(access) => access.covers(self.method),
            Allows::Rules(rules) => rules.iter().any(|rule| rule.matches(self.method, self.path, self.query())),
        }
    }

    /// The candidates that allow the request, but for those that a more literal one in the same rule overrides.
    fn allowing(self) -> impl Iterator<Item = Candidate<'a>> {
        self.candidates().filter(move |(rule, rest)| {
            self.fits(rest)
                && !self.candidates().any(|(its_rule, other)| its_rule == *rule && other.rank() > rest.rank())
        })
    }

    fn allowed(self, explain: impl FnOnce(Self) -> Denial) -> Result<Allowed, Denial> {
        if let Some((rule, _)) = self.allowing().find(|(rule, _)| self.expired(rule).is_none()) {
            return Ok(Allowed { rule: rule.clone(), audited: None });
        }
        let auditing = self.selected().filter(|(_, rest)| rest.audits);
        let expired = self.allowing().chain(auditing).find_map(|(rule, _)| Some((rule, self.expired(rule)?)));
        let denial = expired.map_or_else(|| explain(self), |(rule, at)| Denial::expired(&self.what(), rule, at));
        match auditing {
            Some((rule, _)) if self.expired(rule).is_none() => {
                Ok(Allowed { rule: rule.clone(), audited: Some(denial) })
            }
            _ => Err(denial),
        }
    }

    fn expired(self, rule: &str) -> Option<jiff::Timestamp> {
        self.grant.endpoints.iter().find(|endpoint| *endpoint.rule == *rule)?.expired
    }

    /// The first deny rule that matches, among the endpoints that audit or among those that enforce.
    fn denied(self, audits: bool) -> Option<(&'a Arc<str>, Denial)> {
        self.candidates().filter(|(_, rest)| rest.audits == audits).find_map(|(rule, rest)| {
            let deny = rest.denies.iter().find(|deny| deny.matches(self.method, self.path, self.query()))?;
            let summary = clip(&deny.summary);
            let fix = format!("in policy.yaml, remove or narrow `{summary}` in deny_rules of network_policies.{rule}");
            Some((rule, self.denial(Cause::DenyRule, rule, &format!("rule {rule} denies {summary}"), fix)))
        })
    }

    fn not_allowed(self) -> Denial {
        let Grant { host, port, .. } = self.grant;
        let allow = format!("{{allow: {{method: {}, path: {}}}}}", literal(self.method), literal(self.target.path()));
        let slash = if self.target.resplit_path().is_some() { ", allow_encoded_slash: true" } else { "" };
        let scope = self.selected().and_then(|(_, rest)| rest.path.as_ref());
        let path = scope.map(|scope| format!(", path: {}", quoted(&scope.pattern))).unwrap_or_default();
        let endpoint = format!("{{host: '{host}', port: {port}{path}, rules: [{allow}]{slash}}}");
        let add_endpoint = |rule| format!("in policy.yaml, add to network_policies.{rule}.endpoints: {endpoint}");
        let Some((rule, rest)) = self.selected() else {
            let rule = &self.grant.endpoints[0].rule;
            let why = format!("it is outside the `path` of every endpoint in rule {rule}");
            return self.denial(Cause::RequestNotAllowed, rule, &why, add_endpoint(rule));
        };
        let why = match &rest.allows {
            Allows::Preset(access) => format!("rule {rule} is {}", access.as_str()),
            Allows::Rules(rules) => format!("rule {rule} allows only {}", list(rules.iter().map(|r| &r.summary))),
        };
        self.denial(Cause::RequestNotAllowed, rule, &why, add_endpoint(rule))
    }

    fn not_allowed_once_decoded(self, rule: &Arc<str>) -> Denial {
        let why = format!("a server may read its path as {}, which no rule allows", clip(self.path));
        let fix =
            format!("in policy.yaml, set `allow_encoded_slash: true` on this endpoint in network_policies.{rule}");
        self.denial(Cause::EncodedSlash, rule, &why, fix)
    }

    fn denial(self, cause: Cause, rule: &Arc<str>, why: &str, fix: String) -> Denial {
        Denial::new(cause, Some(rule), format!("{}: {why}", self.what()), fix)
    }

    fn what(self) -> String {
        format!("{} {} on {} is denied", clip(self.method), clip(self.target.path()), self.grant.authority())
    }
}
