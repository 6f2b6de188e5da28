//! The words for a denied request, and the endpoint that would allow it.

use std::sync::Arc;

use super::{
    Cause, Denial,
    denial::{list, literal, quoted},
    judge::Case,
    read::Fault,
};
use crate::{
    action::{Action, Call, Git, Operation},
    policy::{group::Ruled, matcher::Matcher, protocol::Protocol, rest::Allows},
    text::clip,
};

impl Case<'_> {
    pub fn denied_by(self, rule: &Arc<str>, deny: &Matcher) -> Denial {
        let summary = clip(&deny.summary);
        let fix = format!("in policy.yaml, remove or narrow `{summary}` in deny_rules of network_policies.{rule}");
        self.denial(Cause::DenyRule, rule, &format!("rule {rule} denies {summary}"), fix)
    }

    pub fn not_allowed(self) -> Denial {
        let selected = self.selected();
        let rule = selected.map_or(&self.grant.groups[0].rule, |ruled| &ruled.endpoint.rule);
        let why = match selected.map(|ruled| (ruled.rest.protocol, &ruled.rest.allows)) {
            None if self.grant.holding(self.head.path).next().is_some() => format!("rule {rule} allows only git"),
            None => format!("it is outside the `path` of every endpoint in rule {rule}"),
            Some((Protocol::Websocket, _)) if !self.is_socket => format!("rule {rule} allows only WebSocket"),
            Some((_, Allows::Preset(access))) => format!("rule {rule} is {}", access.as_str()),
            Some((_, Allows::Rules(rules))) if rules.is_empty() => format!("rule {rule} allows only MCP's calls"),
            Some((_, Allows::Rules(rules))) => {
                format!("rule {rule} allows only {}", list(rules.iter().map(|rule| &rule.summary)))
            }
        };
        let fix = format!("in policy.yaml, add to network_policies.{rule}.endpoints: {}", self.endpoint(selected));
        let is_plain = self.protocol() == Protocol::Rest;
        self.denial(if is_plain { Cause::RequestNotAllowed } else { Cause::OperationNotAllowed }, rule, &why, fix)
    }

    pub fn not_allowed_once_decoded(self, rule: &Arc<str>) -> Denial {
        let why = format!("a server may read its path as {}, which no rule allows", clip(self.head.path));
        let fix =
            format!("in policy.yaml, set `allow_encoded_slash: true` on this endpoint in network_policies.{rule}");
        self.denial(Cause::EncodedSlash, rule, &why, fix)
    }

    pub fn unreadable(self, Fault { cause, why, fix }: Fault) -> Denial {
        let rule = self.selected().map_or(&self.grant.groups[0].rule, |ruled| &ruled.endpoint.rule);
        self.denial(cause, rule, &why, fix)
    }

    pub fn what(self) -> String {
        let (method, path, place) = (clip(self.head.method), clip(self.target.path()), self.grant.authority());
        match self.action.is_named() {
            true => format!("{} at {path} on {place} is denied", clip(&self.action.to_string())),
            false => format!("{method} {path} on {place} is denied"),
        }
    }

    fn denial(self, cause: Cause, rule: &Arc<str>, why: &str, fix: String) -> Denial {
        Denial::new(cause, Some(rule), format!("{}: {why}", self.what()), fix)
    }

    fn endpoint(self, selected: Option<Ruled>) -> String {
        let mut keys = format!("host: '{}', port: {}", self.grant.host, self.grant.port);
        if let Some(scope) = selected.and_then(|ruled| ruled.rest.path.as_ref()) {
            keys.extend([", path: ", &quoted(&scope.pattern)]);
        }
        if self.protocol() != Protocol::Rest {
            keys.extend([", protocol: ", self.protocol().as_str()]);
        }
        let slash = if self.target.resplit_path().is_some() { ", allow_encoded_slash: true" } else { "" };
        format!("{{{keys}, rules: [{{allow: {{{}}}}}]{slash}}}", self.matcher())
    }

    fn matcher(self) -> String {
        let optional = |key, value: &Option<String>| {
            value.as_ref().map(|value| format!(", {key}: {}", literal(value))).unwrap_or_default()
        };
        match self.action {
            Action::Graphql(Operation { kind, fields, .. }) if fields.is_empty() => {
                format!("operation_type: {}", kind.as_str())
            }
            Action::Graphql(Operation { kind, fields, .. }) => {
                let fields: Vec<_> = fields.iter().take(MAX_FIELDS).map(|field| literal(field)).collect();
                format!("operation_type: {}, fields: [{}]", kind.as_str(), fields.join(", "))
            }
            Action::Call(Call { method, tool, .. }) => format!("method: {}{}", literal(method), optional("tool", tool)),
            Action::Git(Git { kind, repository, reference }) => {
                // Before a push names its refs, suggest no more than a corner of the repository.
                let corner =
                    (!self.action.is_in_head() && reference.is_none()).then_some(", ref: 'refs/heads/agent/*'");
                let reference = corner.map_or_else(|| optional("ref", reference), String::from);
                format!("operation: {}, repository: {}{reference}", kind.as_str(), literal(repository))
            }
            _ => format!("method: {}, path: {}", literal(self.head.method), literal(self.target.path())),
        }
    }
}

/// How many root fields a fix spells out.
const MAX_FIELDS: usize = 20;
