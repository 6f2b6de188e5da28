//! Requests with headers and bodies.

use agent_box_config::{Cause, Grant, Request, Ruling, Target};
use http::{HeaderMap, HeaderName};
use serde_json::json;

/// Decides `METHOD TARGET`, then lines of headers, an empty line and the body. The default type is JSON.
pub fn rule(grant: &Grant, request: &str) -> Ruling {
    let (head, body) = request.split_once("\n\n").unwrap_or((request, ""));
    let (method, target) = head.lines().next().unwrap().split_once(' ').unwrap();
    let headers = head.lines().skip(1).map(|line| line.split_once(": ").unwrap());
    let mut headers: HeaderMap =
        headers.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())).collect();
    headers.entry("content-type").or_insert("application/json".parse().unwrap());
    let (target, upgrades) = (&Target::parse(target).unwrap(), headers.contains_key("upgrade"));
    grant.ruling(Request { method, target, headers: &headers, upgrades }, body.as_bytes())
}

#[track_caller]
pub fn assert_causes(grant: &Grant, cases: &[(Option<Cause>, &[&str])]) {
    for (cause, request) in cases.iter().flat_map(|(cause, requests)| requests.iter().map(move |it| (cause, it))) {
        let ruling = rule(grant, request);
        assert_eq!(ruling.verdict.as_ref().err().map(|denial| denial.cause()), *cause, "{request}\n{ruling:?}");
        assert!(!format!("{ruling:?}").contains("hunter2"), "{ruling:?}");
    }
}

pub fn query(document: &str) -> String {
    format!("POST /graphql\n\n{}", json!({ "query": document }))
}

pub fn call(tool: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!("POST /mcp\n\n{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{params}}}")
}

pub fn push(path: &str, new: char, name: &str) -> String {
    let line = format!("{} {} {name}\0 report-status", "1".repeat(40), new.to_string().repeat(40));
    format!("POST {path}\n\n{:04x}{line}0000PACK", line.len() + 4)
}
