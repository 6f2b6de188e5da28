//! What a change to a policy adds and removes, and what a reviewer should look at twice.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use config::{
    BoxConfig, Host, Policy,
    model::{Allows, Endpoint, Hosts, Rule},
    printable,
};
use ipnet::IpNet;

use crate::{
    Witness, sandbox,
    search::{Gap, Kind, Search},
    work::Work,
};

#[derive(Debug, Default)]
pub struct Diff {
    pub added: Vec<Change>,
    pub removed: Vec<Change>,
    pub findings: Vec<Finding>,
    /// Why the lists may lack something, if they may.
    pub undecided: Option<String>,
}

/// Something that only one of the two policies permits.
#[derive(Debug)]
pub struct Change {
    /// The rule that permits it; for a budget, the one that limits it.
    pub rule: Option<String>,
    /// One printable line.
    pub text: String,
    /// An example.
    pub witness: Witness,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub kind: FindingKind,
    /// One printable line.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    CredentialReach,
    MetadataAddress,
    PrivateAddress,
    LostInspection,
    NewMethod,
    NewWildcard,
}

impl FindingKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::CredentialReach => "credential_reach",
            Self::MetadataAddress => "metadata_address",
            Self::PrivateAddress => "private_address",
            Self::LostInspection => "lost_inspection",
            Self::NewMethod => "new_method",
            Self::NewWildcard => "new_wildcard",
        }
    }
}

/// Compares what two policies permit, however they spell it. `config` brings the box's credentials into the findings.
pub fn diff(old: &Policy, new: &Policy, config: Option<&BoxConfig>) -> Diff {
    let mut diff = Diff::default();
    for (own, other, adds) in [(new, old, true), (old, new, false)] {
        let work = Work::default();
        let mut search = Search::all([own.parts().network, other.parts().network], config.filter(|_| adds), &work);
        // An early end leaves its reason in `work`.
        let _ = search.run();
        let mut changes = changes(own, &search.gaps);
        let others = sandbox::excess(own, other, &|_| None).into_iter().map(Witness::Sandbox);
        changes.extend(search.spending.excess(&work).into_iter().chain(others).map(|witness| match &witness {
            Witness::Budget { rule, limit, .. } => Change {
                rule: Some(rule.clone()),
                text: printable(&format!("more than the {limit} of rule {rule}")),
                witness,
            },
            _ => Change { rule: None, text: witness.permitted(), witness },
        }));
        if adds {
            (diff.added, diff.findings) = (changes, crate::findings::of(old, new, &search.gaps, &work));
        } else {
            diff.removed = changes;
        }
        diff.undecided = diff.undecided.or(work.into_doubt());
    }
    diff
}

pub(crate) fn rule_of<'a>(policy: &'a Policy, endpoint: &Endpoint) -> &'a Rule {
    &policy.parts().network.rules[endpoint.rule_index]
}

/// Its host and ports, as the file has them.
pub(crate) fn place(endpoint: &Endpoint) -> String {
    let ports: Vec<String> = endpoint.ports.iter().map(u16::to_string).collect();
    let host = match &endpoint.hosts {
        Hosts::Exact(Host::Ip(IpAddr::V6(address))) => format!("[{address}]"),
        Hosts::Exact(host) => host.to_string(),
        Hosts::Wildcard { pattern, .. } => pattern.clone(),
        Hosts::Addresses => endpoint.allowed_ips.iter().map(IpNet::to_string).collect::<Vec<_>>().join(","),
    };
    format!("{host}:{}", ports.join(","))
}

/// One for each allow that has a gap, with its first example.
fn changes(policy: &Policy, gaps: &[Gap]) -> Vec<Change> {
    let mut seen = BTreeSet::new();
    let mut gaps: Vec<&Gap> = gaps.iter().collect();
    gaps.sort_by_key(|gap| gap.endpoint.position);
    let change = |gap: &&Gap| {
        let Gap { endpoint, matcher, kind, .. } = gap;
        let scope = endpoint.rest.as_ref().and_then(|rest| rest.path.as_ref()).map_or("", |scope| &scope.pattern);
        let what = match (&endpoint.rest, matcher) {
            _ if *kind == Kind::Address => "further addresses".into(),
            _ if *kind == Kind::Credential => "requests with a credential".into(),
            (None, _) => "any traffic, uninspected,".into(),
            (_, Some(matcher)) => matcher.summary.clone(),
            (Some(rest), None) => match rest.allows {
                _ if rest.audits => "any request, as it only audits,".into(),
                Allows::Preset(access) => format!("{} {} access", access.as_str(), rest.protocol.as_str()),
                Allows::Rules(_) => format!("{} messages", rest.protocol.as_str()),
            },
        };
        let programs: Vec<&str> = rule_of(policy, endpoint).binaries.iter().map(|it| it.pattern.as_str()).collect();
        let text = printable(&format!(
            "rule {}: {what} on {}{scope} for {}",
            endpoint.rule,
            place(endpoint),
            programs.join(", ")
        ));
        seen.insert(text.clone()).then(|| Change {
            rule: Some(endpoint.rule.to_string()),
            text,
            witness: gap.witness(),
        })
    };
    gaps.iter().filter_map(change).collect()
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = Vec::new();
        for (title, changes, word) in [("adds:", &self.added, "before"), ("removes:", &self.removed, "now")] {
            lines.extend((!changes.is_empty()).then(|| title.to_owned()));
            for Change { text, witness, .. } in changes {
                lines.push(format!("  {text}"));
                if let Witness::Network { attempt, .. } = witness {
                    lines.push(printable(&format!("    such as: {attempt}")));
                    lines.push(format!("    {word}: {}", witness.refusal()));
                }
            }
        }
        lines.extend((!self.findings.is_empty()).then(|| "findings:".into()));
        lines.extend(
            self.findings.iter().map(|Finding { kind, text }| format!("  {}: {text}", kind.as_str().replace('_', " "))),
        );
        lines.extend(self.undecided.iter().map(|why| format!("undecided, so there may be more: {why}")));
        f.write_str(&if lines.is_empty() { "no change in what is permitted".into() } else { lines.join("\n") })
    }
}
