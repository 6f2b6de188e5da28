//! What a request is judged by.

use std::sync::LazyLock;

use config::model::{Glob, Syntax, escape, lower};
use config::{Grant, Host, Policy, Request, Target};
use http::HeaderMap;
use serde_json::Value;

use crate::{holds, however_split, text};

/// A pattern, a line break and a text.
pub const GLOBS: &[&[u8]] = &[b"/a/**/b*\n/a/x/y/bc", b"**.a?.[!b-d]x\nq.ab.ex", b"/V1/**\n/V1", b"a\\*[]-]\na*]"];
pub const TARGETS: &[&[u8]] = &[b"/a/b?c=/../d", b"/a/./b/..//c;v=1/", b"/%61/%2e%2E/b%2Fc/%25", b"/a\\b/\xc3\xa9%3B"];
pub const HOSTS: &[&[u8]] =
    &[b"API.Example.com.", b"10.0.0.1", b"[::ffff:10.0.0.1]", b"fe80::1", b"0x7f.1", b"a_b-c.d1"];
pub const PUSHES: &[&[u8]] = &[
    b"00711111111111111111111111111111111111111111 2222222222222222222222222222222222222222 refs/heads/a\0 report-status0000PACK",
    b"00631111111111111111111111111111111111111111 2222222222222222222222222222222222222222 refs/heads/a\n\
      00661111111111111111111111111111111111111111 2222222222222222222222222222222222222222 refs/heads/main\n0000",
];
pub const BODIES: &[&[u8]] = &[
    br#"{"query":"mutation{wipe}"}"#,
    br#" [{"query":"{a}","variables":{}},{"query":"mutation M{x:wipe(a:1){b}}"}]"#,
    br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wipe","arguments":{}}}"#,
];

/// An escaped text matches only itself, and what is claimed of two globs holds for a text.
pub fn glob(input: &[u8]) {
    let input = text(input);
    let (pattern, text) = input.split_once('\n').unwrap_or((&input, ""));
    for syntax in [Syntax::Host, Syntax::Path, Syntax::EndpointPath, Syntax::AllowedValue] {
        let literal = Glob::parse(&escape(text), syntax).unwrap();
        assert!(literal.matches(text) && literal.matches(pattern) == (pattern == text));
        let Ok(glob) = Glob::parse(pattern, syntax) else { continue };
        let matches = glob.matches(text);
        assert!(glob.covers(&literal) == matches && glob.excludes(&literal) != matches && glob.covers(&glob));
        if matches && matches!(syntax, Syntax::Path | Syntax::AllowedValue) {
            assert!(Glob::parse(pattern, syntax.in_deny()).unwrap().matches(text), "a deny reaches as far as an allow");
        }
        if matches && input.is_ascii() {
            assert!(glob.lowered().matches(&String::from_iter(text.chars().map(lower))));
        }
    }
}

/// The canonical form is final, keeps the query, and leaves a server nothing to resolve.
pub fn target(input: &[u8]) {
    let text = text(input);
    let Ok(target) = Target::parse(&text) else { return };
    assert_eq!(Target::parse(target.as_str()).ok().as_ref(), Some(&target));
    assert_eq!(target.query(), text.split_once('?').map(|(_, query)| query));
    let path = target.path().to_ascii_lowercase();
    assert!(path.is_ascii() && !path.contains([';', '\\']) && !path.contains("//"));
    let decoded = path.replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    assert!(!decoded.split('/').any(|segment| matches!(segment, "." | "..")));
}

/// A host has one spelling, and no name is an address in disguise.
pub fn host(input: &[u8]) {
    let text = text(input);
    let Ok(host) = text.parse::<Host>() else { return };
    assert_eq!(host.to_string().parse().ok().as_ref(), Some(&host));
    assert_eq!(text.to_ascii_uppercase().parse().ok().as_ref(), Some(&host));
    assert!(host.with_port(1).parse::<http::uri::Authority>().is_ok());
    if let Host::Name(name) = host {
        assert!(name.contains(|c: char| !c.is_ascii_digit() && c != '.'));
    }
}

fn grant(endpoints: &[&str]) -> Grant {
    let endpoints = String::from_iter(endpoints.iter().map(|keys| format!("{{host: a.example, port: 1, {keys}}},")));
    let policy = format!("version: 1\nnetwork_policies: {{a: {{binaries: [{{path: /a}}], endpoints: [{endpoints}]}}}}");
    Policy::parse(&policy).unwrap().connect(&["/a".into()], &"a.example".parse().unwrap(), 1).unwrap()
}

/// Reads as much as the rules ask for, as the proxy does.
fn allows(grant: &Grant, path: &str, body: &[u8]) -> bool {
    let headers = &HeaderMap::from_iter([(http::header::CONTENT_TYPE, "application/json".parse().unwrap())]);
    let request = Request { method: "POST", target: &Target::parse(path).unwrap(), headers, upgrades: false };
    however_split(body, |chunks| {
        let (mut appetite, mut read) = (grant.appetite(request).unwrap(), Vec::new());
        for chunk in chunks {
            if !appetite.is_sated(&read) {
                read.extend_from_slice(chunk);
            }
        }
        grant.ruling(request, &read).verdict.is_ok()
    })
}

/// No allowed push has a command for the denied ref, as a plain reading of the pkt-lines finds them.
pub fn git(input: &[u8]) {
    static GRANT: LazyLock<Grant> = LazyLock::new(|| {
        grant(&["protocol: git, access: full, deny_rules: [{operation: push, repository: '**', ref: refs/heads/main}]"])
    });
    let mut rest = input;
    if allows(&GRANT, "/r/git-receive-pack", input) {
        while let length @ 1.. = usize::from_str_radix(&text(&rest[..4]), 16).unwrap() {
            let command = text(rest[4..length].split(|byte| *byte == 0).next().unwrap());
            assert!(!command.trim_end().ends_with(" refs/heads/main") || holds(command.as_bytes(), &[b'0'; 40]));
            rest = &rest[length..];
        }
    }
}

/// What GraphQL's or MCP's own endpoint denies by name is also denied where a REST endpoint outranks it.
pub fn sniff(input: &[u8]) {
    const REST: &str = "path: '/**', access: read-write";
    const GRAPHQL: &str = "protocol: graphql, access: full, deny_rules: [{operation_type: mutation, fields: [wipe]}]";
    const MCP: &str = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, deny_rules: [{tool: wipe}]";
    static GRANTS: LazyLock<[[Grant; 3]; 2]> = LazyLock::new(|| {
        [GRAPHQL, MCP].map(|own| [grant(&[own]), grant(&[&own.replace("wipe", "unheard")]), grant(&[own, REST])])
    });
    for grants in GRANTS.iter() {
        let [denying, lenient, outranked] = grants.each_ref().map(|grant| allows(grant, "/a", input));
        assert!(denying || !lenient || !outranked);
        assert!(!denying || serde_json::from_slice::<Value>(input).is_ok());
    }
}
