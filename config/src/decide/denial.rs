//! What was denied, why, and how to allow it.

use std::{fmt, sync::Arc};

use crate::text::{clip, printable};

/// How many programs, ports or rules a message lists.
const MAX_LISTED: usize = 6;

/// The kind of a denial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// No rule names the host.
    HostNotAllowed,
    /// Rules name the host, on other ports.
    PortNotAllowed,
    /// Rules name the host and port, for other programs.
    ProgramNotAllowed,
    /// The program's path is pinned to another SHA-256.
    DigestMismatch,
    /// A rule allowed this until it expired.
    RuleExpired,
    /// The port belongs to a cluster's control plane.
    ForbiddenPort,
    /// The address is one that no policy can allow.
    ForbiddenAddress,
    /// A wildcard's name resolved to a private address.
    PrivateAddress,
    /// The address is outside `allowed_ips`.
    AddressNotAllowed,
    /// No rule allows the request.
    RequestNotAllowed,
    /// No rule allows the operation, call, push or message.
    OperationNotAllowed,
    /// A deny rule matches the request.
    DenyRule,
    /// The request is allowed as written, but not with its encoded separators decoded.
    EncodedSlash,
    /// The request's target has no canonical form.
    MalformedTarget,
    /// A server could read the request otherwise than the rules do.
    Ambiguous,
    /// The body is not what its endpoint's protocol defines.
    MalformedBody,
    /// The body is past the limit up to which it is judged.
    BodyTooLarge,
}

impl Cause {
    /// The name in records and replies.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::HostNotAllowed => "host_not_allowed",
            Self::PortNotAllowed => "port_not_allowed",
            Self::ProgramNotAllowed => "program_not_allowed",
            Self::DigestMismatch => "digest_mismatch",
            Self::RuleExpired => "rule_expired",
            Self::ForbiddenPort => "forbidden_port",
            Self::ForbiddenAddress => "forbidden_address",
            Self::PrivateAddress => "private_address",
            Self::AddressNotAllowed => "address_not_allowed",
            Self::RequestNotAllowed => "request_not_allowed",
            Self::OperationNotAllowed => "operation_not_allowed",
            Self::DenyRule => "deny_rule",
            Self::EncodedSlash => "encoded_slash",
            Self::MalformedTarget => "malformed_target",
            Self::Ambiguous => "ambiguous_request",
            Self::MalformedBody => "malformed_body",
            Self::BodyTooLarge => "body_too_large",
        }
    }
}

/// A refusal. It displays as one printable line that says what was denied and why, and holds no query value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    cause: Cause,
    rule: Option<Arc<str>>,
    rules: Box<[Arc<str>]>,
    message: String,
    fix: String,
}

impl Denial {
    pub(crate) fn new(cause: Cause, rule: Option<&Arc<str>>, message: String, fix: impl AsRef<str>) -> Self {
        Self {
            cause,
            rule: rule.cloned(),
            rules: Box::default(),
            message: printable(&message),
            fix: printable(fix.as_ref()),
        }
    }

    /// `denied` says what was denied.
    pub(super) fn expired(denied: &str, rule: &Arc<str>, at: jiff::Timestamp) -> Self {
        let fix = format!("in policy.yaml, set a later `expires` in network_policies.{rule}");
        Self::new(Cause::RuleExpired, Some(rule), format!("{denied}: rule {rule} expired at {at}"), fix)
    }

    /// The kind of denial.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The key of the rule that denied, or that came closest to allowing.
    pub fn rule(&self) -> Option<&str> {
        self.rule.as_deref()
    }

    /// Where more than one rule denies it, all of them.
    pub fn rules(&self) -> &[Arc<str>] {
        &self.rules
    }

    pub(super) fn by_all(self, rules: Vec<Arc<str>>) -> Self {
        Self { rules: rules.into(), ..self }
    }

    /// One printable line that says what to add to or change in `policy.yaml`.
    pub fn fix(&self) -> String {
        self.fix.clone()
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Denial {}

/// The first few distinct items, with commas between.
pub(super) fn list(items: impl Iterator<Item = impl ToString>) -> String {
    let mut listed = Vec::new();
    for item in items {
        let item = clip(&item.to_string()).into_owned();
        if listed.contains(&item) {
            continue;
        }
        if listed.len() == MAX_LISTED {
            return listed.join(", ") + " and more";
        }
        listed.push(item);
    }
    listed.join(", ")
}

/// The YAML string whose glob matches `text` alone. A workload chooses `text`, and an operator pastes the result.
pub(super) fn literal(text: &str) -> String {
    quoted(&crate::glob::escape(&clip(text)))
}

/// `text` as a YAML string.
pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
