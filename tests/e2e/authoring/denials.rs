//! From a denial in a real run, through the command that `logs` prints, to the same request in a new run.

use std::path::Path;

use lab::{Engine, Run, TestBox, agent_box, unique};

use super::{policy_of, shell};

const CURL: &str = "curl -gs --path-as-is -o /dev/null -w '%{http_code} '";

fn curl_may(endpoint: &str) -> TestBox {
    let binaries = "binaries: [{ path: /usr/bin/curl }]";
    TestBox::new(&format!("version: 1\nnetwork_policies:\n  api:\n    {binaries}\n    endpoints: [{{ {endpoint} }}]\n"))
}

/// What each denial's line offers to run.
fn commands(logs: &str) -> Vec<Option<String>> {
    logs.lines().map(|line| Some(line.split_once(" | allow: ")?.1.into())).collect()
}

fn offered(test_box: &TestBox) -> Vec<Option<String>> {
    commands(agent_box(&["logs", test_box.name(), "--denied"]).ok())
}

fn run_offered(test_box: &TestBox) {
    for command in offered(test_box) {
        shell(&command.expect("every denial has a command")).ok();
    }
}

#[test]
fn the_printed_command_allows_a_hostile_path_and_no_other() {
    let test_box = curl_may("host: api.example.test, port: 443, access: read-only");
    let mark = format!("/tmp/{}", unique("ran"));
    let paths = ["/**", "/[a-z]*", r#"/a'b"c}]"#, &format!("/$(touch${{IFS}}{mark})%60id%60&|"), "/@s%2fn", "/é%20%25"];
    let script = format!(r#"for path; do {CURL} -d '' "https://api.example.test$path"; done"#);
    let post = |paths: &[&str]| Engine::Docker.run(&test_box, &[], &[&["sh", "-c", &script, "sh"], paths].concat());
    assert_eq!(post(&paths).ok(), ["403"; 6].join(" "));
    run_offered(&test_box);
    assert_eq!(post(&[&paths[..], &["/abc"]].concat()).ok(), ["200"; 6].join(" ") + " 403");
    assert!(!Path::new(&mark).exists());

    let policy = policy_of(&test_box);
    assert!(shell(offered(&test_box)[0].as_ref().unwrap()).ok().starts_with("Nothing to add"));
    assert_eq!(policy_of(&test_box), policy);
}

#[test]
fn a_denied_connection_gets_reads_and_then_the_request_that_needs_more() {
    let test_box = TestBox::new("version: 1\n");
    let program = "/tmp/c* | allow: exit 1 #'\"\n\x1b[2J";
    let script = format!(
        r#"cp /usr/bin/curl "$0"; curl() {{ "$0" "$@"; }}; url=https://api.example.test/a; {CURL} $url; {CURL} -d '' $url"#
    );
    let run = || Engine::Podman.run(&test_box, &[], &["sh", "-c", &script, program]);
    assert_eq!(run().ok(), "403 403");
    assert!(shell(offered(&test_box)[0].as_ref().unwrap()).ok().contains("this rule is read-only"));
    assert_eq!(run().ok(), "200 403");
    agent_box(&["allow", test_box.name()]).ok();
    assert_eq!(run().ok(), "200 200");
}

#[test]
fn a_running_box_takes_up_the_rule() {
    let test_box = TestBox::new("version: 1\n");
    let container = Engine::Docker.detach(&test_box, &[], &["sleep", "infinity"]);
    let status = || container.exec(&["sh", "-c", &format!("{CURL} https://api.example.test")]).ok().to_owned();
    assert_eq!(status(), "403");
    agent_box(&["allow", test_box.name()]).ok();
    lab::wait_until("the new rule to apply", || status() == "200");
}

#[test]
fn another_port_and_a_private_address_are_allowed_by_name() {
    let test_box = curl_may("host: '*.private.example.test', port: 80");
    let script = format!(
        "{CURL} http://a.private.example.test; bash -c 'exec 3<>/dev/tcp/api.example.test/7001 && echo open' || true"
    );
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "403");
    run_offered(&test_box);
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "200 open");
}

#[test]
fn a_denial_that_no_rule_lifts_gets_its_reason_and_no_command() {
    let test_box = curl_may(
        "host: api.example.test, port: 80, access: full, deny_rules: [{ method: GET, path: /admin }] }, \
         { host: loopback.example.test, port: 80",
    );
    let policy = policy_of(&test_box);
    agent_box(&["allow", test_box.name()]).fails_with("has no denial on record");
    for (arguments, reason) in [
        ("api.example.test/admin", "rule api denies GET /admin"),
        ("loopback.example.test", "is a loopback address"),
        ("-H 'Host: other.example.test' api.example.test", "does not name just that host"),
    ] {
        assert_eq!(Engine::Docker.sh(&test_box, &format!("{CURL} {arguments}")).ok(), "403");
        agent_box(&["allow", test_box.name()]).fails_with(reason);
    }
    assert_eq!(offered(&test_box), [None, None, None]);
    agent_box(&["allow", test_box.name(), "../x-1"]).fails_with("no such record");
    assert_eq!(policy_of(&test_box), policy);
}

#[test]
fn a_rootless_users_command_edits_that_users_box() {
    let engine = Engine::RootlessPodman;
    let test_box = TestBox::of(engine, "version: 1\n");
    let run = || engine.sh(&test_box, &format!("{CURL} https://api.example.test"));
    if !lab::is_cgroup_v2() {
        return run().fails_with("rootless containers need cgroup v2");
    }
    assert_eq!(run().ok(), "403");
    let command = commands(engine.agent_box(&["logs", test_box.name(), "--denied"]).ok()).remove(0).unwrap();
    engine.user().unwrap().command("sh", &["-c", &command]).run().ok();
    assert_eq!(run().ok(), "200");
}

#[test]
fn the_printed_command_allows_a_graphql_operation_and_no_other() {
    let test_box = curl_may("host: api.example.test, port: 443, path: /graphql, protocol: graphql, access: read-only");
    let script = format!(
        r#"for field; do {CURL} --json "{{\"query\":\"mutation {{$field}}\"}}" https://api.example.test/graphql; done"#
    );
    let run = |fields: &[&str]| Engine::Docker.run(&test_box, &[], &[&["sh", "-c", &script, "sh"], fields].concat());
    assert_eq!(run(&["star"]).ok(), "403");
    run_offered(&test_box);
    assert_eq!(run(&["star", "wipe"]).ok(), "200 403");
}
