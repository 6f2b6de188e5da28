//! What loads, and yet cannot do what it seems to. A check that is not certain says nothing.

mod credentials;
mod scripts;
mod settings;
mod shadows;
mod unmatched;

pub use credentials::of_credentials;
pub(crate) use scripts::script_run_by;

use crate::{
    Error, Policy,
    amend::{RULES, outline::Node},
    policy::network::Rule,
    text,
};

/// A place and a message, like an error's.
pub type Warning = Error;

/// The warnings for `policy`, which was parsed from `text`, in the order of the file.
pub fn of_policy(text: &str, policy: &Policy) -> Vec<Warning> {
    let Some(root) = text::body(text).ok().and_then(Node::of) else { return Vec::new() };
    let mut warnings = Vec::new();
    for rule in &policy.network.rules {
        let mut warn = |place: &[Step], message: String| {
            let node = locate(&root, rule, place);
            warnings.push(Warning::new(node.line, node.column, format!("rule {}: {message}", text::clip(&rule.key))));
        };
        if let Some((place, why)) = unmatched::of_rule(rule) {
            warn(place, why);
            continue;
        }
        scripts::check(rule, &mut warn);
        for (index, endpoint) in rule.endpoints.iter().enumerate() {
            let mut warn = |place: &[Step], message| {
                warn(&[&[Step::Key("endpoints"), Step::Index(index)], place].concat(), message);
            };
            if unmatched::check(endpoint, &mut warn) {
                let endpoints = root.entry(RULES).and_then(|(_, rules)| rules.entry(&rule.key)?.1.entry("endpoints"));
                settings::check(endpoint, endpoints.and_then(|(_, list)| list.children.get(index)), &mut warn);
                shadows::check(&policy.network, endpoint, &mut warn);
            }
        }
    }
    warnings.sort_by_key(|warning| (warning.line, warning.column));
    warnings
}

/// One step down from a rule.
#[derive(Clone, Copy)]
enum Step {
    Key(&'static str),
    Index(usize),
}

trait Warn: FnMut(&[Step], String) {}

impl<F: FnMut(&[Step], String)> Warn for F {}

/// The key or list entry at `place`, or the nearest above it if an alias or a merge key supplies it.
fn locate<'a>(root: &'a Node, rule: &Rule, place: &[Step]) -> &'a Node {
    let Some(mut found) = root.entry(RULES).and_then(|(_, rules)| rules.entry(&rule.key)) else { return root };
    for step in place {
        let next = match *step {
            Step::Key(key) => found.1.entry(key),
            Step::Index(index) => found.1.children.get(index).map(|entry| (entry, entry)),
        };
        let Some(next) = next else { break };
        found = next;
    }
    found.0
}
