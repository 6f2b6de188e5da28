//! How a box's policy, in its file and in its running containers, differs in meaning from the committed one.

use config::Policy;

use crate::history::History;
use crate::model::{Finding, Kind};

pub fn drift(committed: &Policy, current: Option<&Policy>, history: &History) -> Vec<Finding> {
    let mut findings = current.map(|policy| compare(committed, policy, "the box")).unwrap_or_default();
    // A run keeps its policy when it refuses a change.
    for hash in history.in_force().into_iter().filter(|hash| current.is_none_or(|policy| policy.hash() != *hash)) {
        let who = format!("a running container, under policy {},", hash.get(..12).unwrap_or(hash));
        match history.policy_text(hash).and_then(|text| Policy::parse(&text).ok()) {
            Some(policy) => findings.extend(compare(committed, &policy, &who)),
            None => {
                findings.push(Finding::new(Kind::Drift, format!("{who} cannot be compared: that policy is not kept")))
            }
        }
    }
    findings
}

fn compare(committed: &Policy, policy: &Policy, who: &str) -> Vec<Finding> {
    if committed.hash() == policy.hash() {
        return Vec::new();
    }
    let diff = prover::diff(committed, policy, None);
    let finding = |cause: &str, words: &str, change: prover::Change| Finding {
        cause: Some(cause.into()),
        rule: change.rule,
        ..Finding::new(Kind::Drift, format!("{who} {words}: {}", change.text))
    };
    let wider = diff.added.into_iter().map(|change| finding("wider", "allows more than is committed", change));
    let narrower = diff.removed.into_iter().map(|change| finding("narrower", "lacks what is committed", change));
    let undecided = diff.undecided.map(|why| Finding::new(Kind::Drift, format!("{who} may differ further: {why}")));
    wider.chain(narrower).chain(undecided).collect()
}
