//! What a policy file may hold, and how its faults are reported.

mod common;

use std::path::{Path, PathBuf};

use agent_box_config::{DENY_ALL, Error, MAX_FILE_BYTES, Policy, RunAs, decode};
use common::{assert_verdicts, connect, text};

const SAMPLE: &str = include_str!("fixtures/policy.yaml");

/// Asserts that `text` is refused with `words`, at the position that `¦` marks in it.
#[track_caller]
fn assert_refused(marked: &str, words: &str) {
    let (before, _) = marked.split_once('¦').unwrap();
    let position = (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    let error = Policy::parse(&marked.replace('¦', "")).expect_err(marked);
    assert!(error.message.contains(words), "{marked}\n{error}");
    assert_eq!((error.line, error.column), position, "{marked}\n{error}");
}

fn error(text: &str) -> Error {
    Policy::parse(text).expect_err(text)
}

#[test]
fn a_full_file_loads_however_it_was_saved() {
    for text in [
        SAMPLE.into(),
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")),
        SAMPLE.replace(": 443", ": '443'").replace("sandbox", "Sandbox").replace("rest", "REST"),
    ] {
        let policy = Policy::parse(&decode(text.into_bytes()).unwrap()).unwrap();
        assert!(!policy.landlock_required());
        assert_eq!((policy.run_as_user(), policy.run_as_group()), (Some(RunAs::Sandbox), Some(RunAs::Id(1500))));
        assert_eq!(policy.rule_name("forge"), Some("The forge"));
        let grant = policy.connect(&["/usr/bin/git".into()], &"forge.example.com".parse().unwrap(), 443).unwrap();
        assert_verdicts(&grant, &["GET /a/b.git/info/refs?service=x"], &["GET /secret/info/refs", "POST /a/b"]);
    }
}

#[test]
fn json_and_aliases_load() {
    let json = r#"{"version":1,"network_policies":{"a":{"endpoints":[{"host":"a.test","port":1}],"binaries":[{"path":"/**"}]}}}"#;
    assert!(connect(&Policy::parse(json).unwrap(), "a.test", 1).is_ok());
    let aliased = "version: 1\nnetwork_policies:\n  a: {binaries: &all [{path: /**}]}\n  b: {binaries: *all, endpoints: [{host: b.test, port: 1}]}";
    assert!(connect(&Policy::parse(aliased).unwrap(), "b.test", 1).is_ok());
}

#[test]
fn deny_all_is_what_its_text_says() {
    for policy in [Policy::deny_all(), Policy::parse(DENY_ALL).unwrap()] {
        assert_eq!(policy.hash(), "3107f2b0073088bd350acfef16f46736e334937abf18fd1b10ff036ffa202eb2");
        assert!(policy.landlock_required() && policy.filesystem().is_none() && policy.run_as_user().is_none());
        assert!(connect(&policy, "example.com", 443).is_err());
    }
}

#[test]
fn the_baseline_comes_with_network_rules_and_never_widens_a_listed_path() {
    let section = "filesystem_policy: {read_only: [/tmp/], read_write: [/app]}\n";
    let paths = |list: &str| list.split(' ').map(PathBuf::from).collect::<Vec<_>>();
    let alone = Policy::parse(&format!("version: 1\n{section}")).unwrap().filesystem().cloned().unwrap();
    assert_eq!((alone.read_only, alone.read_write, alone.include_workdir), (paths("/tmp"), paths("/app"), false));
    let networked = Policy::parse(&(text(&["host: a.test, port: 1"]) + section)).unwrap();
    assert_eq!(networked.filesystem().unwrap().read_only, paths("/tmp /usr /lib /etc /proc /var/log /dev/urandom"));
    assert_eq!(networked.filesystem().unwrap().read_write, paths("/app /dev/null"));
}

#[test]
fn only_the_word_root_opts_in_to_root() {
    assert_eq!(Policy::parse("version: 1\nprocess: {run_as_user: root}").unwrap().run_as_user(), Some(RunAs::Root));
    for zero in ["0", "'0'", "00", "+0"] {
        assert_refused(&format!("version: 1\nprocess: {{run_as_user: ¦{zero}}}"), "the word `root`");
    }
    assert_refused("version: 1\nprocess: {run_as_group: ¦4294967295}", "a number from 1");
}

#[test]
fn faults_outside_endpoints_are_placed_and_explained() {
    for (text, words) in [
        ("¦```yaml\nversion: 1\n```", "Markdown"),
        ("¦version:\u{a0}1", "no-break space"),
        ("version: ¦2", "version: 1"),
        ("version: 1\n¦network_policy: {}", "`network_policies`"),
        ("version: 1\n¦version: 1", "duplicate key"),
        ("version: 1\nnetwork_policies:\n  a: {}\n  ¦a: {}", "duplicate key `a`"),
        ("version: 1\n¦network_middlewares: {}", "`network_middlewares` is not supported"),
        ("version: 1\nfilesystem_policy: {read_write: [¦//.]}", "never writable"),
        ("version: 1\nfilesystem_policy: {read_only: [/a, ¦/a/../b]}", "without `..`"),
        ("version: 1\nfilesystem_policy: {read_only: [¦usr]}", "absolute"),
        ("version: 1\nfilesystem_policy: {include_workdir: ¦yes}", "`true` or `false`"),
        ("version: 1\nlandlock: {compatibility: ¦maybe}", "`best_effort`"),
        ("version: 1\nnetwork_policies: {a: {binaries: [{path: ¦curl}]}}", "absolute path"),
        ("version: 1\nnetwork_policies: {a: {binaries: [¦/bin/curl]}}", "path:"),
    ] {
        assert_refused(text, words);
    }
    for empty in ["", "# nothing\n", "network_policies: {}"] {
        assert!(error(empty).message.contains("version: 1"), "{empty:?}: {}", error(empty));
    }
    assert!(error("version: 1\n---\nversion: 1").message.contains("second document"));
}

#[test]
fn faults_in_endpoints_are_placed_and_explained() {
    for (keys, words) in [
        ("host: a.test, port: ¦0", "1 to 65535"),
        ("host: a.test, ports: [1, ¦65536]", "1 to 65535"),
        ("host: a.test, port: ¦1, ports: [2]", "exclude each other"),
        ("port: 1, host: ¦'https://a.test'", "without a scheme"),
        ("port: 1, host: ¦'*.com'", "two or more labels"),
        ("port: 1, host: ¦'a.*.com'", "two or more labels"),
        ("port: 1, host: ¦'10.*.0.1'", "allowed_ips"),
        ("port: 1, host: ¦'127.1'", "four decimal numbers"),
        ("port: 1, allowed_ips: [¦10.0.0.0/33]", "10.0.0.0/8"),
    ] {
        assert_refused(&text(&[keys]), words);
    }
    for (keys, words) in [
        ("access: ¦full, rules: [{allow: {method: GET, path: /}}]", "exclude each other"),
        ("allowed_ips: ¦10.0.0.1", "must be a list"),
        ("rules: [{allow: {method: ¦[GET, PUT], path: /}}]", "single value"),
        ("access: ¦readonly", "`read-only`"),
        ("protocol: ¦sql", "`protocol: sql` is not supported"),
        ("credential_signing: ¦sigv4", "`credential_signing` needs `signing_service`"),
        ("rules: [{allow: ¦{tool: x}}]", "`tool` means nothing in a rest rule"),
        ("rules: [{allow: {method: ¦WEBSOCKET_TEXT, path: /}}]", "`protocol: websocket`"),
        ("protocol: graphql, rules: [{allow: ¦{method: POST, path: /}}]", "`method` means nothing"),
        ("protocol: graphql, rules: [{allow: {operation_type: query, fields: ¦[]}}]", "is empty"),
        ("protocol: graphql, access: full, graphql_max_body_bytes: ¦1GiB", "from 1 to"),
        ("protocol: json-rpc, access: ¦full", "no presets"),
        ("protocol: json-rpc, rules: [{allow: {method: ¦a.*}}]", "one exact method"),
        ("protocol: mcp, rules: [{allow: ¦{tool: a}}]", "`method` is missing"),
        ("protocol: mcp, rules: [{allow: {method: ¦'*'}}]", "under `tools/`"),
        ("protocol: mcp, rules: [{allow: {method: ping, tool: ¦a}}]", "only `tools/call`"),
        ("protocol: mcp, rules: [{allow: {method: tools/call, arguments: ¦{a: b}}}]", "needs a `tool`"),
        ("protocol: git, rules: [{allow: {operation: push, repository: a, ref: ¦main}}]", "in full"),
        ("protocol: git, rules: [{allow: {operation: fetch, repository: a, ref: ¦refs/a}}]", "cannot limit"),
        ("protocol: git, rules: [{allow: {operation: push, repository: ¦'https://a.test/a'}}]", "its path"),
        ("protocol: ¦tcp, access: full", "no requests"),
        ("tls: ¦skip, access: read-only", "hides requests"),
        ("rules: ¦[]", "is empty"),
        ("rules: [{allow: {method: ¦'GET,PUT', path: /}}]", "not a method"),
        ("rules: [{allow: {method: GET, path: ¦'/a['}}]", "never closed"),
        ("rules: [{allow: {method: GET, path: ¦'/{a,b}'}}]", "each alternative"),
        ("rules: [{allow: {method: GET, path: ¦'a/b'}}]", "start it with `/`"),
        ("rules: [{allow: {method: GET, path: ¦'/a?b=c'}}]", "`query`"),
        ("rules: [{allow: {method: GET, path: ¦'/a//b'}}]", "never match"),
        ("rules: [{allow: {method: GET, path: /, query: {¦n: 1.10}}}]", "in quotes"),
        ("rules: [{allow: {method: GET, path: /, query: {n: ¦{any: []}}}}]", "is empty"),
    ] {
        assert_refused(&text(&[&format!("host: a.test, port: 1, {keys}")]), words);
    }
}

#[test]
fn an_incomplete_endpoint_never_becomes_a_wider_one() {
    let start = "version: 1\nnetwork_policies:\n  a:\n    endpoints:\n      - host: a.test\n        port: 1\n        ";
    for line in ["protocol: rest", "path: /v1/**", "deny_rules: [{method: GET, path: /}]"] {
        assert!(error(&format!("{start}{line}")).message.contains("needs `access` or `rules`"), "{line}");
    }
    for key in ["access", "rules", "deny_rules", "allowed_ips", "protocol", "path"] {
        for blank in ["", "~", "null"] {
            assert_eq!(error(&format!("{start}{key}: {blank}\n")).line, 7, "{key}: {blank}");
        }
    }
    assert!(error(&text(&["port: 1"])).message.contains("no `host`"));
    assert!(error(&text(&["host: a.test"])).message.contains("no port"));
}

#[test]
fn size_and_aliases_are_bounded() {
    assert!(error(&format!("version: 1\n#{}", "x".repeat(MAX_FILE_BYTES))).message.contains("4 MiB"));
    let aliases = |count| format!("version: 1\nfilesystem_policy: {{read_only: [&a /a{}]}}", ", *a".repeat(count));
    assert_eq!(Policy::parse(&aliases(100)).unwrap().filesystem().unwrap().read_only.len(), 101);
    assert!(error(&aliases(101)).message.contains("100 aliases"));
    assert_eq!(error(&format!("version: 1\nprocess: {}", "[".repeat(100_000))).line, 2);
}

#[test]
fn what_follows_a_wildcard_is_bounded() {
    let rule = |length| {
        let path = format!("/{}/*{}", "a".repeat(1000), "b".repeat(length));
        format!(
            "version: 1\nnetwork_policies: {{a: {{endpoints: [{{host: a.example, port: 1}}], binaries: [{{path: '{path}'}}]}}}}"
        )
    };
    Policy::parse(&rule(500)).unwrap();
    assert!(error(&rule(600)).message.contains("500 characters"));
}

#[test]
fn a_wrong_encoding_is_named() {
    for bytes in [&b"\xff\xfev\0"[..], b"\xfe\xff\0v", b"v\0e\0"] {
        assert!(decode(bytes.into()).unwrap_err().message.contains("UTF-16"));
    }
    let latin1 = decode(b"version: 1\n# caf\xe9\n".into()).unwrap_err();
    assert!(latin1.in_file(Path::new("p.yaml")).starts_with("p.yaml:2:6: these bytes are not UTF-8"));
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let message = error("version: 1\n\"\\e[2J\\n\\u202e\": 1").message;
    assert!(message.contains(r"`\u{1b}[2J\n\u{202e}`"), "{message}");
}
