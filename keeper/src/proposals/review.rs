//! What a proposal would do to one policy, and whether it may be put to the operator at all.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use config::amend::Proposal;
use config::{BoxConfig, Policy};
use prover::{Change, FindingKind, Witness};
use serde::{Deserialize, Serialize};

use crate::{Ceiling, Paths};

#[derive(Clone, Serialize, Deserialize)]
pub struct Review {
    /// The rules as YAML. This and the diff are safe to print.
    pub rules: String,
    pub diff: String,
    /// Each change and finding, without its example.
    effects: BTreeSet<String>,
    pub adds_something: bool,
    /// Why it takes a person to approve it, if it does.
    pub needs_person: Option<String>,
}

impl Review {
    /// Also gives the amended policy. An error's outermost message is fit for the workload; its causes are not.
    pub fn of(proposal: &Proposal, base: &str, config: &BoxConfig, paths: &Paths) -> Result<(Self, String, Policy)> {
        let (text, rules) = proposal.add_to(base)?;
        let (old, new) = (Policy::parse(base)?, Policy::parse(&text)?);
        let diff = prover::diff(&old, &new, Some(config));
        if let Some(why) = &diff.undecided {
            bail!("what it would permit cannot be worked out, so write simpler rules: {why}");
        }
        let unjudged = diff.findings.iter().filter(|it| it.kind == FindingKind::LostInspection).map(|it| &it.text);
        let unlimited = diff.added.iter().filter(|it| matches!(it.witness, Witness::Budget { .. })).map(|it| &it.text);
        if let Some(what) = unjudged.chain(unlimited).next() {
            bail!("a proposal may not weaken the policy: {what}");
        }
        let ceiling = Ceiling::load(paths).context("the host's boundary cannot be read")?;
        ceiling.check(&new).context("it goes beyond the boundary that the host sets for every policy")?;

        let is_own = |change: &Change| proposal.keys().any(|key| change.rule.as_deref() == Some(key));
        let doubts = [
            (!ceiling.is_set(), "the host has no boundary.yaml"),
            (!diff.findings.is_empty(), "it has findings"),
            (!diff.removed.is_empty() || !diff.added.iter().all(is_own), "it changes what the rest of the policy does"),
        ];
        let added = diff.added.iter().map(|it| format!("adds {}", it.text));
        let removed = diff.removed.iter().map(|it| format!("removes {}", it.text));
        let review = Self {
            rules,
            diff: diff.to_string(),
            effects: added.chain(removed).chain(diff.findings.iter().map(|it| it.text.clone())).collect(),
            adds_something: !diff.added.is_empty(),
            needs_person: doubts.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why.into()),
        };
        Ok((review, text, new))
    }

    /// What the operator names in order to approve just these rules, with just these effects.
    pub fn ticket(&self, id: &str) -> String {
        format!("{id}-{}", short_hash(&format!("{:?}", (&self.rules, &self.effects)), 8))
    }

    pub fn check_ticket(&self, id: &str, ticket: &str) -> Result<()> {
        ensure!(
            self.ticket(id) == ticket,
            "{ticket} is not what proposal {id} would do now: see `agent-box proposals`, and take the whole ID from there"
        );
        Ok(())
    }

    /// Refuses an effect that the `approved` review did not show.
    pub(super) fn check_within(&self, approved: &Self) -> Result<()> {
        let unseen = self.effects.difference(&approved.effects).next();
        unseen.map_or(Ok(()), |effect| bail!("it would now do what was not approved: {effect}"))
    }
}

pub fn short_hash(text: &str, bytes: usize) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..bytes])
}
