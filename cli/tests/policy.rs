//! `agent-box policy check` and `agent-box policy test`, as an operator runs them.

use std::process::Command;

const POLICY: &str = "version: 1
network_policies:
  api:
    name: The API
    endpoints:
      - { host: api.example.com, port: 443, access: read-only }
      - { host: trial.example.com, port: 80, access: read-only, enforcement: audit }
      - { host: db.example.com, port: 5432, protocol: tcp }
      - { host: graph.example.com, port: 443, path: /graphql, protocol: graphql, access: read-only }
      - { host: chat.example.com, port: 443, protocol: websocket, access: read-only }
    binaries: [{ path: /usr/bin/curl }]
";

/// Runs `agent-box policy ARGS` beside one file, and gives the exit code, stdout and stderr.
fn policy(file: &str, contents: impl AsRef<[u8]>, args: &str) -> (i32, String, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(file), contents).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_agent-box"));
    let output = command.arg("policy").args(args.split(' ')).current_dir(&dir).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn test(args: &str) -> (i32, String, String) {
    policy("policy.yaml", POLICY, &format!("test policy.yaml {args}"))
}

#[test]
fn check_accepts_both_kinds_of_file() {
    assert_eq!(policy("policy.yaml", POLICY, "check policy.yaml"), (0, "policy.yaml: ok\n".into(), String::new()));
    assert_eq!(policy("box.toml", "[ingress]\nports = [3000]\n", "check box.toml").0, 0);
}

#[test]
fn check_gives_file_line_and_column() {
    let (code, stdout, stderr) = policy("p.yaml", POLICY.replace("443", "0"), "check p.yaml");
    assert_eq!((code, stdout.as_str()), (2, ""));
    assert_eq!(stderr, "agent-box: p.yaml:6:40: `0` is not a port; write a number from 1 to 65535\n");
    let (code, _, stderr) = policy("box.toml", "[ingress]\nports = [0]\n", "check box.toml");
    assert_eq!(code, 2);
    assert!(stderr.starts_with("agent-box: box.toml:2:10: "), "{stderr}");
}

#[test]
fn check_names_why_a_file_cannot_be_read() {
    for (args, cause) in
        [("check absent.yaml", "cannot read absent.yaml"), ("check /dev/zero", "4 MiB"), ("check p", "UTF-16")]
    {
        let (code, _, stderr) = policy("p", b"\xff\xfev\0", args);
        assert!(code == 2 && stderr.starts_with("agent-box: ") && stderr.contains(cause), "{args}: {stderr}");
    }
}

#[test]
fn an_allowed_request_names_its_rule() {
    let (code, stdout, _) = test("--binary /usr/bin/curl GET https://api.example.com");
    assert_eq!((code, stdout.as_str()), (0, "allowed by rule api (The API)\n"));
    assert_eq!(test("--binary /bin/child --binary /usr/bin/curl get HTTPS://API.example.com:443/a?b=c").0, 0);
    assert_eq!(test("--binary /usr/bin/curl CONNECT tcp://db.example.com:5432").0, 0);
    // No rule there looks at the path, so it need have no canonical form.
    assert_eq!(test("--binary /usr/bin/curl GET https://api.example.com/100%").0, 0);
}

#[test]
fn a_denied_request_gives_the_cause_and_the_fix() {
    for (args, cause) in [
        ("--binary /usr/bin/curl POST https://api.example.com/a?key=hunter2", "rule api is read-only"),
        ("--binary /usr/bin/wget GET https://api.example.com/", "only for /usr/bin/curl"),
        ("--binary /usr/bin/curl GET http://api.example.com/", "only on port 443"),
        ("--binary /usr/bin/curl GET https://api.example.com@other.example.com/", "no rule names this host"),
        ("--binary /usr/bin/curl GET https://graph.example.com/../a", "climbs above"),
    ] {
        let (code, stdout, _) = test(args);
        assert_eq!(code, 1, "{args}");
        assert!(stdout.starts_with("denied: ") && stdout.contains(cause) && stdout.contains("\nfix: "), "{stdout}");
        assert!(!stdout.contains("hunter2"), "{stdout}");
    }
}

#[test]
fn an_audited_request_is_allowed_and_says_so() {
    let (code, stdout, _) = test("--binary /usr/bin/curl POST http://trial.example.com/");
    assert!(code == 0 && stdout.contains("only audits"), "{stdout}");
}

#[test]
fn a_body_a_header_and_a_message_can_be_tried() {
    for (args, code, words) in [
        (r#"POST https://graph.example.com/graphql --data {"query":"{a}"}"#, 0, "allowed by rule api"),
        (r#"POST https://graph.example.com/graphql --data {"query":"mutation{a}"}"#, 1, "mutation {a}"),
        ("POST https://graph.example.com/graphql --data @policy.yaml", 1, "JSON is invalid"),
        ("GET https://api.example.com/ -H X-HTTP-Method:PUT", 1, "x-http-method"),
        ("CONNECT tcp://api.example.com:443", 1, "only HTTP passes"),
        ("GET wss://chat.example.com/", 0, "allowed by rule api"),
        ("WEBSOCKET_TEXT wss://chat.example.com/ --data a", 1, "read-only"),
    ] {
        let (status, stdout, stderr) = test(&format!("--binary /usr/bin/curl {args}"));
        assert!(status == code && stdout.contains(words), "{args}: {stdout}{stderr}");
    }
}

#[test]
fn bad_input_is_not_a_verdict() {
    for args in [
        "--binary curl GET https://api.example.com/",
        "--binary /usr/bin/curl GET api.example.com",
        "--binary /usr/bin/curl GET ftp://api.example.com/",
        "--binary /usr/bin/curl GET https://api.example.com:99999/",
        "--binary /usr/bin/curl https://api.example.com/ GET",
        "--binary /usr/bin/curl CONNECT tcp://db.example.com",
        "GET https://api.example.com/",
        "READ relative/path",
    ] {
        let (code, stdout, stderr) = test(args);
        assert!(code == 2 && stdout.is_empty() && stderr.starts_with("agent-box: "), "{args}: {stdout}{stderr}");
    }
}
