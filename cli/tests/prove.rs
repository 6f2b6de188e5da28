//! `agent-box policy prove` and `policy diff`. Each witness is confirmed by the commands that come with it.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// `case | verdict | candidate | boundary`. A policy is rules with ` + ` between them, each an endpoint on `a.x.test:443`
/// for `/bin/a`, or `binary => endpoint`, perhaps with the rule's own keys after ` @ `. One that starts with `=` is YAML.
const CASES: &str = include_str!("prove.txt");

fn policy(rules: &str) -> String {
    if let Some(yaml) = rules.strip_prefix('=') {
        return format!("{{version: 1, {yaml}}}");
    }
    let rule = |(at, rule): (usize, &str)| {
        let (rule, own) = rule.split_once(" @ ").unwrap_or((rule, ""));
        let (binary, endpoint) = rule.split_once(" => ").unwrap_or(("/bin/a", rule));
        let host = if endpoint.contains("host:") { "" } else { "host: a.x.test, " };
        format!("r{at}: {{binaries: [{{path: {binary}}}], endpoints: [{{{host}port: 443, {endpoint}}}], {own}}}")
    };
    format!(
        "{{version: 1, network_policies: {{{}}}}}",
        Vec::from_iter(rules.split(" + ").enumerate().map(rule)).join(", ")
    )
}

/// Runs a line of bash, in which `agent-box` is the one under test.
fn bash(dir: &Path, line: &str) -> (i32, String) {
    let line = format!("agent-box() {{ \"$0\" \"$@\"; }}; {line} 2>&1");
    let output =
        Command::new("bash").args(["-c", &line, env!("CARGO_BIN_EXE_agent-box")]).current_dir(dir).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn files(one: &str, other: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("one.yaml"), policy(one)).unwrap();
    std::fs::write(dir.path().join("other.yaml"), policy(other)).unwrap();
    dir
}

#[test]
fn every_kind_of_rule_is_decided_and_every_witness_is_confirmed() {
    let mut faults = Vec::new();
    for line in CASES.lines() {
        let [case, verdict, candidate, boundary] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let dir = files(candidate, boundary);
        let (code, said) = bash(dir.path(), "agent-box policy prove one.yaml --boundary other.yaml --json");
        let expected = match verdict {
            "within" => 0,
            "undecided" => 3,
            _ => 1,
        };
        if code != expected || !said.contains(verdict) {
            faults.push(format!("{case}: exit {code}: {said}"));
            continue;
        }
        let answer: Value = serde_json::from_str(&said).unwrap();
        let tests = answer["witness"]["tests"].as_array().cloned().unwrap_or_default();
        assert_eq!(tests.len() >= 2, code == 1, "{case}");
        for test in tests {
            let (code, said) = bash(dir.path(), test["command"].as_str().unwrap());
            faults.extend((code != i32::from(test["allowed"] == false)).then(|| format!("{case}: {test}: {said}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_witness_is_shown_with_its_commands_and_bad_input_is_refused() {
    let dir = files("access: read-write", "access: read-only");
    let expected = "exceeds: rule r0 lets /bin/a POST https://a.x.test/
boundary: POST / on a.x.test:443 is denied: rule r0 is read-only
to confirm:
  agent-box policy test one.yaml --binary /bin/a POST https://a.x.test/  # allowed
  agent-box policy test other.yaml --binary /bin/a POST https://a.x.test/  # denied
";
    assert_eq!(bash(dir.path(), "agent-box policy prove one.yaml --boundary other.yaml"), (1, expected.into()));
    let (code, said) = bash(dir.path(), "agent-box policy prove one.yaml --boundary absent.yaml");
    assert!(code == 2 && said.contains("cannot read absent.yaml"), "{said}");
}

#[test]
fn files_that_look_alike_get_the_way_out() {
    for (candidate, boundary, fix) in [
        ("access: full", "host: '*.x.test', access: full", "fix: name the host exactly in the boundary too"),
        ("tls: terminate", "access: full", "fix: give the policy's endpoint `access` or `rules`"),
        ("access: full", "access: full, deny_rules: [{method: GET, path: /a}]", "fix: copy that deny rule"),
        ("=process: {}", "=process: {run_as_user: sandbox}", "fix: copy the boundary's `process.run_as_user`"),
        ("=process: {}", "=filesystem_policy: {read_only: [/]}", "A file without one grants the default paths"),
    ] {
        let dir = files(candidate, boundary);
        let (code, said) = bash(dir.path(), "agent-box policy prove one.yaml --boundary other.yaml");
        assert!(code == 1 && said.contains(fix), "{candidate}: {said}");
    }
}

#[test]
fn a_diff_says_what_changes_and_finds_the_risks() {
    let get = |path| format!("rules: [{{allow: {{method: GET, path: '{path}'}}}}]");
    let (read, keyed) = ("access: read-only", get("/keyed/a"));
    let query = |value| format!("rules: [{{allow: {{method: GET, path: /a, query: {{q: '{value}'}}}}}}]");
    let call = |path| format!("method: tools/call, tool: read, arguments: {{path: '{path}'}}");
    let tool = |path| format!("path: /m, protocol: mcp, rules: [{{allow: {{{}}}}}]", call(path));
    let graphql = |access| format!("path: /g, protocol: graphql, access: {access}");
    let post = "rules: [{allow: {method: POST, path: /a}}]";
    let no_deletes = "path: /a, access: full, deny_rules: [{method: DELETE, path: '/**'}]".to_owned();
    for (old, new, text, findings) in [
        (read, &*format!("{read} + {}", get("/a")), "no change in what is permitted", &[][..]),
        (read, &get("/a"), "removes:\n  rule r0: read-only rest access on a.x.test:443 for /bin/a", &[]),
        (&get("/a"), &get("/b"), "adds:\n  rule r0: GET /b on a.x.test:443 for /bin/a", &[]),
        (&get("/a"), &keyed, "key now goes with requests of rule r0", &["credential_reach"]),
        (&get("/a"), &get("/a/**"), "wildcard in GET /a/** on a.x.test:443", &["new_wildcard"]),
        (read, "access: read-write", "adds on a.x.test:443: PATCH, POST, PUT", &["credential_reach", "new_method"]),
        (read, "tls: terminate", "go uninspected", &["credential_reach", "lost_inspection"]),
        (read, "access: read-only, enforcement: audit", "only audits", &["credential_reach", "lost_inspection"]),
        (read, "host: 10.0.0.9, access: read-only", "reaches 10.0.0.9", &["private_address"]),
        (read, "host: 169.254.169.254", "stays refused", &["metadata_address"]),
        (read, "host: '*.y.test', access: read-only", "wildcard in the host *.y.test:443", &["new_wildcard"]),
        (read, "host: metadata.goog, access: read-only", "stays refused", &["metadata_address"]),
        (&no_deletes, "path: /a, access: full", "adds on a.x.test:443: DELETE", &["new_method"]),
        (&query("b"), &query("b*"), "wildcard in a value of GET /a with query q", &["new_wildcard"]),
        (&tool("/a"), &tool("/**"), "wildcard in a value of tools/call read", &["new_wildcard"]),
        (&graphql("read-only"), &graphql("read-write"), "443: read-write graphql", &["new_method"]),
        (
            &format!("{} + {post}", graphql("read-only")),
            &format!("{post} + {}", post.replace("/a", "/g")),
            "go unread",
            &["lost_inspection"],
        ),
        (
            &format!("{} + {}", get("/g"), graphql("read-only")),
            &format!("{} + {}", get("/g"), graphql("read-write")),
            "adds:\n  rule r1: read-write graphql",
            &["new_method"],
        ),
        ("access: full @ budget: {requests: 5, per: 1m}", "access: full", "more than the 5 requests in 1m", &[]),
        ("=process: {}", "=process: {run_as_user: root}", "may run as user root", &[]),
    ] {
        let dir = files(old, new);
        let config = "credentials.key = { secret = 'secret://key', env = 'KEY', destinations = ['a.x.test/keyed'] }";
        std::fs::write(dir.path().join("box.toml"), config).unwrap();
        let (code, said) = bash(dir.path(), "agent-box policy diff one.yaml other.yaml");
        assert!(said.contains(text) && code == i32::from(!text.starts_with("no change")), "{new}: {said}");
        let answer: Value =
            serde_json::from_str(&bash(dir.path(), "agent-box policy diff one.yaml other.yaml --json").1).unwrap();
        assert_eq!(
            Vec::from_iter(answer["findings"].as_array().unwrap().iter().map(|it| &it["kind"])),
            findings,
            "{said}"
        );
    }
}
