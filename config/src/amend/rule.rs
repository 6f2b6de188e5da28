//! The narrowest rule for a wish.

use serde_json::{Value, json};

use super::{
    Access, Refusal, Wish,
    limits::{self, admits, governing, is_own, neighbours, pins},
};
use crate::{
    Host, Policy, Target, glob,
    host::is_name_char,
    policy::endpoint::{Endpoint, Hosts},
    printable,
    text::clip,
};

pub const MAX_KEY_CHARS: usize = 100;

pub struct Draft {
    pub key: String,
    pub rule: Value,
    pub notes: Vec<String>,
}

/// The rule that fulfils the wish, or `None` if that lacks only the exact name. An audited denial counts as one.
pub fn decide(policy: &Policy, wish: &Wish) -> Result<Option<String>, Refusal> {
    let digests = [pins(policy, wish)?.first().copied()];
    let grant = policy.connect_with_digests(std::slice::from_ref(&wish.program), &digests, &wish.host, wish.port)?;
    if let Host::Ip(address) = wish.host {
        grant.check_address(address)?;
    }
    let rule = match &wish.access {
        Access::Request(method, target) => {
            let allowed = grant.request(method, target)?;
            allowed.audited().cloned().map_or(Ok(()), Err)?;
            allowed.rule().to_owned()
        }
        Access::Operation(operation) => return operation.allowed_by(policy, wish),
        Access::Tunnel if grant.inspects() => {
            let rule = printable(grant.rule());
            return Err(Refusal::Unwritable(format!("rule {rule} judges each request here; name a method and a URL")));
        }
        Access::Reading | Access::Tunnel => grant.rule().to_owned(),
    };
    let names_exactly =
        |endpoint: &Endpoint| matches!(endpoint.hosts, Hosts::Exact(_)) && admits(policy, endpoint, wish);
    Ok(Some(rule).filter(|_| !wish.is_private || neighbours(policy, wish).any(names_exactly)))
}

pub fn draft(policy: &Policy, document: &Value, wish: &Wish) -> Result<Draft, Refusal> {
    let Wish { program, host, port, .. } = wish;
    let mut endpoint = json!({ "host": host.to_string(), "port": port });
    let mut notes = Vec::new();
    let own: Vec<_> = neighbours(policy, wish).filter(|endpoint| is_own(policy, endpoint, wish)).collect();
    // A program that has a tunnel lacks only the exact name, and request rules would take the tunnel from it.
    let has_tunnel = !own.is_empty() && own.iter().all(|endpoint| endpoint.rest.is_none());
    let access = if has_tunnel { &Access::Tunnel } else { &wish.access };
    let denies = limits::deny_rules(policy, document, wish, access)?;
    match access {
        Access::Tunnel => notes.push("This is a tunnel: what the program sends through it is not judged.".into()),
        Access::Operation(operation) => {
            endpoint = operation.endpoint(policy, document, wish)?;
            notes.push(
                "The rule allows this with any arguments, variables or content. Deny rules still hold, and a request \
                 that does more may be denied again."
                    .into(),
            );
        }
        Access::Reading => {
            endpoint["access"] = "read-only".into();
            notes.push(
                "The connection was denied before any request, so this rule is read-only: GET, HEAD and OPTIONS on \
                 any path. Any other request will be denied with a record of its own, which you can allow in turn."
                    .into(),
            );
        }
        Access::Request(method, target) => {
            endpoint["rules"] = json!([{ "allow": matcher(method, target)? }]);
            notes.push("The rule allows this method and path with any query.".into());
            if target.resplit_path().is_some() {
                endpoint["allow_encoded_slash"] = true.into();
            }
            // Without a `path`, this endpoint would tie with one that audits, and have every request enforced.
            // With one, the deny rules that it copies would hold nowhere else.
            let mut rivals = neighbours(policy, wish).filter(|e| denies.is_empty() || is_own(policy, e, wish));
            if let Some(audit) = rivals.find(|e| e.rest.as_ref().is_some_and(|rest| rest.audits)) {
                limits::check_rank(policy, wish, target)?;
                endpoint["path"] = glob::escape(target.path()).into();
                let rule = printable(&audit.rule);
                notes.push(format!("Rule {rule} only audits. On this one path, the program's rules are now enforced."));
            }
        }
    }
    for (key, copies) in [
        ("deny_rules", denies),
        ("allowed_ips", limits::allowed_ips(policy, wish).into_iter().map(Value::from).collect()),
    ] {
        if !copies.is_empty() {
            endpoint[key] = copies.into();
            notes.push(format!("`{key}` is a copy from the host's other rules."));
        }
    }
    let is_public_only = |e: &&Endpoint| matches!(e.hosts, Hosts::Wildcard { .. }) && e.allowed_ips.is_empty();
    if let Some(wildcard) = governing(policy, wish).find(is_public_only) {
        notes.push(format!(
            "An exact name may have a private address. There too, the program gets all that rule {}'s wildcard allows it.",
            printable(&wildcard.rule)
        ));
    }
    let inspects = endpoint.get("rules").or(endpoint.get("access")).is_some();
    if let Some(tunnel) = neighbours(policy, wish).find(|endpoint| inspects && endpoint.rest.is_none()) {
        let (rule, program) = (printable(&tunnel.rule), printable(&clip(program)));
        notes
            .push(format!("Rule {rule} no longer gives a tunnel here to {program} or to the programs that it starts."));
    }
    let (path, pins) = (glob::escape(program), pins(policy, wish)?);
    notes.extend(
        (!pins.is_empty()).then(|| "The program keeps its `sha256`: a file with another digest gains nothing.".into()),
    );
    let binaries = match pins.is_empty() {
        true => json!([{ "path": path }]),
        false => pins.iter().map(|pin| json!({ "path": path, "sha256": hex::encode(pin) })).collect(),
    };
    let mut rule = json!({ "endpoints": [endpoint], "binaries": binaries });
    if let Some((at, source)) = limits::expiry(policy, wish) {
        rule["expires"] = at.to_string().into();
        notes.push(format!("The rule expires when rule {} does.", printable(source)));
    }
    if let Some(budget) = governing(policy, wish).find_map(|endpoint| endpoint.budget.as_ref()).filter(|_| inspects) {
        if let Some((requests, per)) = budget.requests {
            rule["budget"] = json!({ "requests": requests, "per": humantime::format_duration(per).to_string() });
        }
        if let Some(bytes) = budget.upload_bytes {
            rule["budget"]["upload_bytes"] = bytes.into();
        }
        notes.push(format!("The budget is a copy of rule {}'s, and is counted apart.", printable(&budget.rule)));
    }
    Ok(Draft { key: free_key(policy, wish), rule, notes })
}

fn matcher(method: &str, target: &Target) -> Result<Value, Refusal> {
    if method == "*" || method.eq_ignore_ascii_case("CONNECT") {
        return Err(Refusal::Unwritable(format!("no rule allows just the method `{method}`; name one such as GET")));
    }
    Ok(json!({ "method": method.to_ascii_uppercase(), "path": glob::escape(target.path()) }))
}

/// `HOST-PROGRAM`, with a number if the policy has that key.
fn free_key(policy: &Policy, wish: &Wish) -> String {
    let name = format!("{}-{}", wish.host, wish.program.rsplit('/').next().unwrap_or_default());
    let base: String = name.chars().map(|c| if is_name_char(c) { c } else { '_' }).take(MAX_KEY_CHARS).collect();
    let mut keys = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
    keys.find(|key| policy.network.rule(key).is_none()).unwrap_or_default()
}
