#![allow(dead_code)]

pub mod bodies;

use agent_box_config::{Allowed, Denial, Grant, Policy, Target};

pub const HOST: &str = "api.example.com";

/// A policy with rules `r0`, `r1`... for `/bin/tool`, each with one endpoint made of the given keys.
pub fn text(endpoints: &[&str]) -> String {
    let rule = |(i, keys)| format!("  r{i}: {{binaries: [{{path: /bin/tool}}], endpoints: [{{{keys}}}]}}\n");
    format!("version: 1\nnetwork_policies:\n{}", endpoints.iter().enumerate().map(rule).collect::<String>())
}

pub fn policy(endpoints: &[&str]) -> Policy {
    Policy::parse(&text(endpoints)).unwrap()
}

pub fn connect(policy: &Policy, host: &str, port: u16) -> Result<Grant, Denial> {
    policy.connect(&["/bin/tool".into()], &host.parse().unwrap(), port)
}

/// The grant for `HOST:443` from endpoints on it that have these further keys.
pub fn grant(endpoints: &[&str]) -> Grant {
    let endpoints: Vec<_> = endpoints.iter().map(|keys| format!("host: {HOST}, port: 443, {keys}")).collect();
    connect(&policy(&endpoints.iter().map(String::as_str).collect::<Vec<_>>()), HOST, 443).unwrap()
}

/// Decides `METHOD TARGET`.
pub fn request(grant: &Grant, line: &str) -> Result<Allowed, Denial> {
    let (method, target) = line.split_once(' ').unwrap();
    grant.request(method, &Target::parse(target)?)
}

#[track_caller]
pub fn assert_verdicts(grant: &Grant, allowed: &[&str], denied: &[&str]) {
    for line in allowed {
        assert_eq!(request(grant, line).map(|allowed| allowed.audited().cloned()), Ok(None), "{line}");
    }
    for line in denied {
        assert!(request(grant, line).is_err(), "{line} is allowed");
    }
}
