//! The rules that a workload asks for, in the JSON of OpenShell's `policy.local`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{RULES, Refusal, Wish, document, draft, insert, rule::MAX_KEY_CHARS};
use crate::{Invalid, Policy, host::is_name_char};

const MAX_RULES: usize = 8;
/// Room for any key that is drafted, with its number.
const MAX_NAME_CHARS: usize = MAX_KEY_CHARS + 10;

/// Nothing but new network rules can be said in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// Why, in the workload's words.
    #[serde(rename = "intent_summary")]
    pub reason: String,
    operations: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Step {
    AddRule { rule_name: String, rule: Value },
}

impl Proposal {
    /// The most JSON that one may take. A record keeps that much of a value.
    pub const MAX_BYTES: usize = 4096;

    /// Each rule's key gets `id` as its end, so it is no other rule's, and tells where it came from.
    pub fn parse(json: &str, id: &str) -> Result<Self, Invalid> {
        let check = |holds, why: String| if holds { Ok(()) } else { Err(Invalid::new(why)) };
        check(json.len() <= Self::MAX_BYTES, format!("it is over {} bytes; ask for less at once", Self::MAX_BYTES))?;
        let mut proposal: Self = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| Invalid::new(format!("it is not the JSON that http://policy.local shows: {error}")))?;
        check(!proposal.reason.trim().is_empty(), "`intent_summary` is empty; say why you need this".into())?;
        check((1..=MAX_RULES).contains(&proposal.operations.len()), format!("give 1 to {MAX_RULES} `operations`"))?;
        let mut names = Vec::new();
        for Step::AddRule { rule_name, rule } in &mut proposal.operations {
            check(
                (1..=MAX_NAME_CHARS).contains(&rule_name.len()) && rule_name.chars().all(is_name_char),
                format!("a `ruleName` takes 1 to {MAX_NAME_CHARS} letters, digits, `-`, `_` and `.`"),
            )?;
            check(!names.contains(rule_name), format!("two rules are named {rule_name}; rename one"))?;
            let has = |key| rule[key].as_array().is_some_and(|list| !list.is_empty());
            check(has("endpoints") && has("binaries"), format!("rule {rule_name} needs `endpoints` and `binaries`"))?;
            Policy::parse(&json!({ "version": 1, RULES: { "new": rule } }).to_string())
                .map_err(|error| Invalid::new(format!("in rule {rule_name}: {}", error.message)))?;
            names.push(rule_name.clone());
            *rule_name = format!("{rule_name}-{id}");
        }
        Ok(proposal)
    }

    /// Makes the narrowest proposal for each wish, with its reason, under the `policy` that `text` spells.
    pub fn drafter<'a>(policy: &'a Policy, text: &str) -> impl Fn(&Wish, &str) -> Option<Self> + use<'a> {
        let document = document(text).unwrap_or_default();
        move |wish, reason| {
            let draft = draft(policy, &document, wish).ok()?.ok()?;
            let operations = vec![Step::AddRule { rule_name: draft.key, rule: draft.rule }];
            Some(Self { reason: reason.into(), operations })
        }
    }

    /// The keys of its rules.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.operations.iter().map(|Step::AddRule { rule_name, .. }| rule_name.as_str())
    }

    /// Whether the policy has a rule with each of its keys.
    pub fn is_in(&self, policy: &Policy) -> bool {
        self.keys().all(|key| policy.network.rule(key).is_some())
    }

    /// A policy's text with the rules added and all else proven unchanged, and the rules as YAML that is safe to print.
    pub fn add_to(&self, text: &str) -> Result<(String, String), Refusal> {
        let (mut text, mut all) = (text.to_owned(), String::new());
        for Step::AddRule { rule_name, rule } in &self.operations {
            let (edited, _, shown) = insert(&text, rule_name, rule.clone())?;
            (text, all) = (edited, all + &shown);
        }
        Ok((text, all))
    }
}
