//! A WebSocket's text, and what a reload does to sockets and streams.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use lab::wait_until;

use super::{Origin, assert_logged, assert_no_value_recorded, logs};

#[test]
fn text_or_binary_passes_only_where_a_rule_allows_it() {
    let origin = Origin::start();
    let test_box = origin.allowing(&[
        "protocol: websocket, access: read-write, deny_rules: [{method: WEBSOCKET_TEXT, path: /echo/admin}]",
        "protocol: websocket, access: read-only, path: /echo/quiet",
    ]);
    origin.sh(&test_box, "client text; curl -sS $URL/graphql | grep 'only WebSocket'").ok();
    assert_eq!(origin.ran(), "got 7, got 100001, got 2");
    assert_logged(&test_box, &["allowed WEBSOCKET_TEXT", "/echo/open"]);
    assert_logged(&test_box, &["denied  WEBSOCKET_TEXT", "/echo/quiet"]);
    assert_no_value_recorded(&test_box);
}

#[test]
fn a_stream_and_a_socket_outlive_a_reload_until_they_lose_their_rule() {
    let origin = Origin::start();
    let policy = |name: &str, method: &str, access: &str| {
        let rpc = format!("path: /rpc, protocol: json-rpc, rules: [{{allow: {{method: {method}}}}}]");
        origin.policy(&format!("name: {name}"), &[&rpc, &format!("protocol: websocket, access: {access}")])
    };
    let test_box = lab::TestBox::new(&policy("first", "watch", "read-write"));
    let mut client =
        origin.command(&test_box, "client reload").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(client.stdout.take().unwrap()).lines();
    for (count, next) in [(1, policy("second", "watch", "read-write")), (2, policy("third", "other", "read-only"))] {
        assert_eq!(said.next().unwrap().unwrap(), "ready");
        assert!(!logs(&test_box).contains("denied"), "{}", logs(&test_box));
        test_box.write("policy.yaml", next);
        wait_until("the reload", || logs(&test_box).matches(" loaded ").count() == count);
        writeln!(client.stdin.as_mut().unwrap()).unwrap();
    }
    assert!(client.wait().unwrap().success());
    assert_logged(&test_box, &["denied", "watch at /rpc"]);
}

#[test]
fn a_subscription_ends_with_its_rule() {
    let origin = Origin::start();
    let rules =
        "protocol: websocket, rules: [{allow: {method: GET, path: /graphql}}, {allow: {operation_type: subscription}}]";
    let test_box = origin.allowing(&[rules]);
    let mut client = origin.command(&test_box, "client revoked").stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(client.stdout.take().unwrap()).lines();
    assert_eq!(said.next().unwrap().unwrap(), "ready");
    test_box.write("policy.yaml", origin.policy("", &[&rules.replace("subscription", "query")]));
    assert!(client.wait().unwrap().success());
    assert_logged(&test_box, &["denied", "subscription {news}"]);
}
