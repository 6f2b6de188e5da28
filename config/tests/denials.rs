//! A denial says what was denied, and its fix works when pasted.

mod common;

use agent_box_config::{Denial, Policy};
use common::{HOST, assert_verdicts, connect, grant, policy, request, text};

/// The YAML after a fix's instruction.
fn snippet(denial: &Denial) -> String {
    denial.fix().split_once(": ").unwrap().1.to_owned()
}

#[test]
fn the_fix_for_a_host_allows_that_program_alone() {
    let (program, host) = (["/tmp/it's*}, {path: x".to_owned()], "2001:db8::1".parse().unwrap());
    let denial = Policy::deny_all().connect(&program, &host, 22).unwrap_err();
    assert!(denial.to_string().starts_with("[2001:db8::1]:22 is denied to /tmp/it's"), "{denial}");
    let fixed = Policy::parse(&format!("version: 1\nnetwork_policies:\n  {}", snippet(&denial))).unwrap();
    assert!(fixed.connect(&program, &host, 22).is_ok());
    assert!(fixed.connect(&[program[0].replace('*', "x")], &host, 22).is_err());
}

#[test]
fn the_fix_for_a_web_host_allows_only_reading() {
    for port in [80, 443] {
        let denial = connect(&Policy::deny_all(), HOST, port).unwrap_err();
        let fixed = Policy::parse(&format!("version: 1\nnetwork_policies:\n  {}", snippet(&denial))).unwrap();
        assert_verdicts(&connect(&fixed, HOST, port).unwrap(), &["GET /a", "HEAD /"], &["POST /a", "DELETE /"]);
    }
}

#[test]
fn a_denied_program_learns_which_are_allowed() {
    let policy = policy(&["host: a.test, port: 1"]);
    let denial = policy.connect(&["/bin/other".into()], &"a.test".parse().unwrap(), 1).unwrap_err();
    assert_eq!(denial.to_string(), "a.test:1 is denied to /bin/other: the host is allowed only for /bin/tool");
    assert_eq!(denial.fix(), "in policy.yaml, add to network_policies.r0.binaries: {path: '/bin/other'}");
    assert_eq!((denial.cause().as_str(), denial.rule()), ("program_not_allowed", Some("r0")));
}

#[test]
fn the_fix_for_a_request_allows_that_request_alone() {
    for line in ["POST /a", "POST /*/[b]/it's", "POST /a%2Fb%3Bc%3Fd=e"] {
        let denial = request(&grant(&["access: read-only"]), line).unwrap_err();
        let endpoint = snippet(&denial);
        let fixed = Policy::parse(&text(&[&endpoint[1..endpoint.len() - 1]])).unwrap();
        assert_verdicts(&connect(&fixed, HOST, 443).unwrap(), &[line], &["POST /x/b/it's", "PUT /a"]);
    }
}

#[test]
fn no_denial_repeats_a_query_value() {
    let grant = grant(&["access: read-only, deny_rules: [{method: GET, path: /, query: {key: hunter2}}]"]);
    for line in ["GET /?key=hunter2", "POST /a?key=hunter2", "GET /..?key=hunter2"] {
        let denial = request(&grant, line).unwrap_err();
        assert!(!format!("{denial} {} {denial:?}", denial.fix()).contains("hunter2"), "{denial:?}");
    }
}

#[test]
fn a_workload_cannot_drive_the_terminal_or_flood_it() {
    let program = format!("/tmp/\x1b[2J\n\u{202e}{}", "x".repeat(4000));
    let denial = Policy::deny_all().connect(&[program], &HOST.parse().unwrap(), 443).unwrap_err();
    for line in [denial.to_string(), denial.fix()] {
        assert!(line.len() < 500 && line.chars().all(|c| matches!(c, ' '..='~')), "{line:?}");
    }
}
