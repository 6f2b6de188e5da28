//! Collects what a policy denies of recorded traffic, and adds rules for all of it at once.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Access, LIFTED, Operation, RULES, Wish, differs_only_by, document, limits, pattern, rule, splice};
use crate::{
    Cause, Denial, Error, Host, Policy,
    policy::{
        protocol::Protocol,
        rest::{Access as Preset, Rest},
    },
    recall::Seen,
};

/// A draft is for a person to review.
const MAX_WISHES: usize = 200;
/// On these, a denied connection was almost surely for HTTP.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// One wish for each program, place, method and glob.
#[derive(Default)]
pub struct Wishes(BTreeMap<(String, String, String), (Wish, Option<String>)>);

impl Wishes {
    /// Takes up what `policy` denies, unless that is a guard or a limit that the operator chose, or there is no room.
    pub fn note(&mut self, policy: &Policy, seen: Seen, was_tunnel: bool) {
        let Some(denial) = policy.objection(seen).filter(|_| self.0.len() < MAX_WISHES) else { return };
        let Some(program) = seen.programs.first().filter(|program| program.starts_with('/')) else { return };
        let Some((what, access, glob)) = access(&denial, seen, was_tunnel) else { return };
        // That denial names the nearest rule, which is another program's.
        let rule = denial.rule().filter(|_| denial.cause() != Cause::ProgramNotAllowed).map(String::from);
        let (host, port) = (seen.host.clone(), seen.port);
        let key = (host.with_port(port), program.clone(), what);
        let wish = Wish { program: program.clone(), host, port, access, is_private: false, rule };
        self.0.entry(key).or_insert((wish, glob));
    }

    /// Whether it asks for any reading at a place where the program's own reads are on record too.
    fn is_spelt_out(&self, wish: &Wish) -> bool {
        let reads = |other: &Wish| {
            (&other.program, &other.host, other.port) == (&wish.program, &wish.host, wish.port)
                && matches!(&other.access, Access::Request(method, _) if Preset::ReadOnly.covers(method))
        };
        matches!(wish.access, Access::Reading) && self.0.values().any(|(other, _)| reads(other))
    }

    /// `text` with a rule for each program and place that is `wanted`. What no rule can say is left out, and so
    /// is a rule that would take the policy to where it no longer `fits`.
    pub fn grant(
        &self,
        text: &str,
        wanted: impl Fn(&Host) -> bool,
        fits: &dyn Fn(&Policy) -> bool,
    ) -> Result<String, Error> {
        let (policy, written) = (Policy::parse(text)?, document(text).unwrap_or_default());
        let mut rules: Vec<(String, Value)> = Vec::new();
        for (wish, glob) in self.0.values().filter(|(wish, _)| wanted(&wish.host) && !self.is_spelt_out(wish)) {
            let Ok(rule::Draft { key, mut rule, .. }) = rule::draft(&policy, &written, wish) else { continue };
            // Another id could lie on the path of an endpoint that reads more than a `rest` rule does.
            let reads_more = |rest: &Rest| rest.protocol != Protocol::Rest && !rest.denies.is_empty();
            let mut rests = limits::neighbours(&policy, wish).flat_map(|endpoint| &endpoint.rest);
            if let Some(glob) = glob.as_deref().filter(|_| !rests.any(reads_more)) {
                let places = ["/endpoints/0/path", "/endpoints/0/rules/0/allow/path"];
                for place in places {
                    rule.pointer_mut(place).into_iter().for_each(|path| *path = glob.into());
                }
            }
            if Policy::parse(&json!({ "version": 1, RULES: { "new": rule } }).to_string()).is_err() {
                continue;
            }
            match rules.iter_mut().find(|(other, known)| *other == key && agrees_but_for(known, &rule, "endpoints")) {
                Some((_, known)) => add_endpoint(known, rule["endpoints"][0].take()),
                None => rules.push((key, rule)),
            }
        }
        let (mut text, mut taken) = (text.to_owned(), Vec::new());
        for (base, rule) in rules {
            let mut keys = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
            let key = keys.find(|key| !taken.contains(key) && policy.network.rule(key).is_none()).unwrap_or_default();
            let edited = splice::insert(&text, &key, &rule);
            let edited = edited.filter(|edited| differs_only_by(&text, edited, &key, rule));
            text = edited.filter(|edited| Policy::parse(edited).is_ok_and(|policy| fits(&policy))).unwrap_or(text);
            taken.push(key);
        }
        Ok(text)
    }
}

/// What tells one wish from another, what to allow, and the glob that stands for the path.
fn access(denial: &Denial, seen: Seen, was_tunnel: bool) -> Option<(String, Access, Option<String>)> {
    if !LIFTED.contains(&denial.cause()) || denial.cause() == Cause::PrivateAddress {
        return None;
    }
    let Some(asked) = seen.request.filter(|_| !was_tunnel) else {
        let reads = WEB_PORTS.contains(&seen.port) && !was_tunnel;
        return Some((reads.to_string(), if reads { Access::Reading } else { Access::Tunnel }, None));
    };
    let target = asked.target().ok().filter(|_| !asked.is_cut)?.into_owned();
    if denial.cause() == Cause::OperationNotAllowed {
        let operation = Operation::from_fix(denial.rule()?, &denial.fix(), target)?;
        return Some((denial.fix(), Access::Operation(operation), None));
    }
    // A rule on its method and path would allow every other operation too.
    let (method, glob) = pattern(asked.method, &target).filter(|_| asked.operation.is_none())?;
    let is_literal = target.resplit_path().is_some();
    let what = format!("{method} {}", if is_literal { target.path() } else { &glob });
    Some((what, Access::Request(method, target), Some(glob).filter(|_| !is_literal)))
}

fn agrees_but_for(one: &Value, other: &Value, key: &str) -> bool {
    let without = |value: &Value| {
        let mut map = value.as_object().cloned().unwrap_or_default();
        (map.remove(key).is_some(), map)
    };
    without(one) == without(other)
}

fn add_endpoint(rule: &mut Value, mut endpoint: Value) {
    let Some(endpoints) = rule["endpoints"].as_array_mut() else { return };
    let Some(twin) = endpoints.iter_mut().find(|known| agrees_but_for(known, &endpoint, "rules")) else {
        return endpoints.push(endpoint);
    };
    if let Some(allows) = twin.get_mut("rules").and_then(Value::as_array_mut) {
        let allow = endpoint["rules"][0].take();
        allows.extend((!allows.contains(&allow)).then_some(allow));
    }
}
