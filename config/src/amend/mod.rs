//! Adds to a policy's text the narrowest rule that allows something, and proves that nothing else changed.

mod cut;
mod denied;
mod learn;
mod limits;
mod operation;
pub(crate) mod outline;
mod pattern;
mod proposal;
mod prune;
mod rule;
mod splice;
mod style;

use serde_json::Value;

pub use denied::Denied;
pub use learn::{WEB_PORTS, Wishes};
pub(crate) use limits::written;
pub use operation::Operation;
pub(crate) use pattern::pattern;
pub use proposal::Proposal;
pub use prune::prune;
pub use style::inert;

use crate::{Cause, Denial, Error, Host, Policy, Target};
use style::Style;

pub(crate) const RULES: &str = "network_policies";

/// The denials that one more rule can lift. Any other is forbidden, or is a limit that the operator chose.
const LIFTED: [Cause; 7] = [
    Cause::HostNotAllowed,
    Cause::PortNotAllowed,
    Cause::ProgramNotAllowed,
    Cause::PrivateAddress,
    Cause::RequestNotAllowed,
    Cause::OperationNotAllowed,
    Cause::EncodedSlash,
];

/// Whether [`allow`] can lift a denial with this cause, as records spell it.
pub fn lifts(cause: &str) -> bool {
    LIFTED.iter().any(|lifted| lifted.as_str() == cause)
}

/// What should be allowed. Every text in it is taken literally.
#[derive(Clone, Debug)]
pub struct Wish {
    /// The real path of the executable.
    pub program: String,
    /// Where it connects.
    pub host: Host,
    /// On which port.
    pub port: u16,
    /// What it does there.
    pub access: Access,
    /// Whether the host has a private address, which only a rule with its exact name reaches.
    pub is_private: bool,
    /// The key of a rule that admitted the program, perhaps through a link or an ancestor, as a record tells.
    pub rule: Option<String>,
}

/// What a program does on a connection.
#[derive(Clone, Debug)]
pub enum Access {
    /// A method, and a target whose query the rule leaves free.
    Request(String, Target<'static>),
    /// What a request does in a protocol other than `rest`.
    Operation(Operation),
    /// Requests that are not known, of which the rule allows those that read.
    Reading,
    /// Anything, uninspected.
    Tunnel,
}

/// What [`allow`] made of a policy.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The rule with this key already allows it.
    Unchanged(String),
    /// The policy with one more rule.
    Added(Amendment),
}

/// A proven edit.
#[derive(Clone, Debug)]
pub struct Amendment {
    /// The whole new file.
    pub text: String,
    /// The new rule as lines of YAML, safe to print.
    pub rule: String,
    /// What the rule does that its reader may not expect.
    pub notes: Vec<String>,
}

/// Why a policy stays as it is.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// It does not load.
    #[error(transparent)]
    Invalid(#[from] Error),
    /// Another rule would not help.
    #[error("`allow` does not lift this denial: {0}; {fix}", fix = .0.fix())]
    Stands(#[from] Denial),
    /// No rule can say just this.
    #[error("cannot write a rule for this: {0}")]
    Unwritable(String),
    /// The file is laid out so that the edit did not give the intended policy.
    #[error("cannot add a rule to this file and be sure that the rest keeps its meaning")]
    Unproven {
        /// Lines of YAML to paste under `network_policies`.
        rule: String,
    },
}

/// Adds a rule of its own for `wish`, so that no other rule's programs or endpoints gain anything.
pub fn allow(text: &str, wish: &Wish) -> Result<Outcome, Refusal> {
    let before = Policy::parse(text)?;
    let rule::Draft { key, rule, mut notes } = match draft(&before, &document(text).unwrap_or_default(), wish)? {
        Ok(draft) => draft,
        Err(key) => return Ok(Outcome::Unchanged(key)),
    };
    let (edited, after, shown) = insert(text, &key, rule)?;
    rule::decide(&after, wish)?.ok_or_else(|| Refusal::Unproven { rule: shown.clone() })?;
    if before.filesystem() != after.filesystem() {
        notes.push("As this is the first rule, `filesystem_policy` gains its baseline at the next start.".into());
    }
    Ok(Outcome::Added(Amendment { text: edited, rule: shown, notes }))
}

/// The rule for `wish`, or else the key of the one that already allows it.
fn draft(policy: &Policy, document: &Value, wish: &Wish) -> Result<Result<rule::Draft, String>, Refusal> {
    match rule::decide(policy, wish) {
        Ok(Some(key)) => return Ok(Err(key)),
        Ok(None) => {}
        // No rule on methods and paths allows an operation.
        Err(Refusal::Stands(denial))
            if LIFTED.contains(&denial.cause()) && denial.cause() != Cause::OperationNotAllowed => {}
        Err(refusal) => return Err(refusal),
    }
    rule::draft(policy, document, wish).map(Ok)
}

/// The text with one more rule and no other change, the policy that it spells, and the rule as lines to print.
fn insert(text: &str, key: &str, rule: Value) -> Result<(String, Policy, String), Refusal> {
    let shown = Style::Block.lines(key, &rule, "  ").iter().map(|line| format!("  {line}\n")).collect::<String>();
    Policy::parse(&format!("version: 1\n{RULES}:\n{shown}")).map_err(|error| Refusal::Unwritable(error.message))?;

    let unproven = || Refusal::Unproven { rule: shown.clone() };
    let edited = splice::insert(text, key, &rule).ok_or_else(unproven)?;
    let after = Policy::parse(&edited).map_err(|_| unproven())?;
    if !differs_only_by(text, &edited, key, rule) {
        return Err(unproven());
    }
    Ok((edited, after, shown))
}

/// The document with its aliases and merge keys expanded.
pub(crate) fn document(text: &str) -> Option<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        strict_booleans: true,
    };
    serde_saphyr::from_str_with_options(crate::text::body(text).ok()?, options).ok()
}

fn differs_only_by(before: &str, after: &str, key: &str, rule: Value) -> bool {
    let (Some(Value::Object(mut expected)), Some(Value::Object(found))) = (document(before), document(after)) else {
        return false;
    };
    let mut rules = expected.get(RULES).and_then(Value::as_object).cloned().unwrap_or_default();
    let is_new = rules.insert(key.into(), rule).is_none();
    expected.insert(RULES.into(), rules.into());
    is_new && expected == found
}
