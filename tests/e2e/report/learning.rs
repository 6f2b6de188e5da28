//! A job runs, `suggest` drafts a policy, and the job runs again under it.

use std::fs;

use lab::{Engine, Run, command};

use super::*;

fn policy_of(test_box: &TestBox) -> String {
    fs::read_to_string(test_box.dir().join("policy.yaml")).unwrap()
}

/// Pipes the suggestion to `tool`, and returns what `suggest` noted.
#[track_caller]
fn apply(test_box: &TestBox, tool: &str) -> String {
    let suggestion = exits(0, &["policy", "suggest", test_box.name()]);
    command("sh", &["-c", tool]).current_dir(test_box.dir()).run_with_stdin(&suggestion.stdout).ok();
    suggestion.stderr
}

#[test]
fn the_suggested_diff_lets_the_job_run_and_little_else() {
    let test_box = TestBox::new(
        "# The nightly job.
version: 1
network_policies:
  api: # ours
    binaries: [{ path: /usr/bin/curl }, { path: /usr/bin/git }]
    endpoints:
      - host: api.example.test
        port: 443
        access: read-only
        deny_rules: [{ method: '*', path: /admin }]
  stale:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: other.example.test, port: 443 }]
  wild:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: '*.private.example.test', port: 80 }]
",
    );
    let job = |id: u32, more: &str| {
        let script = format!(
            "url=https://api.example.test; {CURL} $url/items/{id}; {CURL} -d '' $url/items/{id}/notes
            {CURL} -d '' \"$url/**'\"; {PYTHON_POSTS} https://a.wild.example.test/reports/{id}
            {CURL} $url/admin; {CURL} http://a.private.example.test; {more}"
        );
        Engine::Docker.sh(&test_box, &script).ok().to_owned()
    };
    assert_eq!(job(17, ""), "200 403 403 403 403 403");
    let notes = apply(&test_box, "patch -p1");
    assert!(notes.contains("rule api denies * /admin") && notes.contains("the address is private"), "{notes}");
    // Python was denied before it could ask for anything, so it may only read until it has.
    assert_eq!(job(18, ""), "200 200 200 403 403 403");
    apply(&test_box, "git apply");
    let policy = policy_of(&test_box);
    assert!(policy.starts_with("# The nightly job.\n") && policy.contains("  api: # ours\n"), "{policy}");
    assert!(["stale", "/usr/bin/git", "read-only"].iter().all(|gone| !policy.contains(gone)), "{policy}");
    let again = exits(0, &["policy", "suggest", test_box.name()]);
    assert!(again.stdout.is_empty() && again.stderr.contains("nothing to change"), "{again}");

    let beyond = format!("{CURL} $url/keys; {CURL} -d '' \"$url/x'\"; {CURL} https://other.example.test");
    assert_eq!(job(99, &beyond), "200 200 200 200 403 403 403 403 403");
}

#[test]
fn a_request_that_was_denied_and_then_allowed_for_a_while_is_suggested_once() {
    let test_box = TestBox::new("version: 1\n");
    let job = || Engine::Docker.sh(&test_box, &format!("{CURL} https://other.example.test/changes")).ok().to_owned();
    assert_eq!(job(), "403");
    exits(0, &["allow", test_box.name()]);
    assert_eq!(job(), "200");
    test_box.write("policy.yaml", "version: 1\n");
    let draft = exits(0, &["policy", "suggest", test_box.name(), "--full"]).stdout;
    assert_eq!(["/changes", "read-only"].map(|word| draft.matches(word).count()), [1, 0], "{draft}");
}

#[test]
fn a_grant_through_a_link_or_an_ancestor_is_kept_and_no_new_rule_takes_a_tunnel_away() {
    let before = "version: 1
network_policies:
  python:
    binaries: [{ path: /usr/bin/python3 }]
    endpoints: [{ host: api.example.test, port: 443 }]
  curl:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: other.example.test, port: 443 }]
";
    let test_box = TestBox::new(before);
    let child = |url| format!("python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' {CURL} -d '' {url}");
    let script = format!(
        "{}; {}; {PYTHON_POSTS} https://other.example.test",
        child("https://api.example.test"),
        child("https://other.example.test")
    );
    assert_eq!(Engine::Podman.sh(&test_box, &script).ok(), "200 200 403");
    // A read-only rule for Python would hold for the curl that it starts.
    let draft = exits(0, &["policy", "suggest", test_box.name(), "--full"]);
    assert_eq!(draft.stdout, before);
    assert!(draft.stderr.contains("not added: other.example.test:443 is denied to /usr/bin/python3"), "{draft}");
    exits(0, &["policy", "replay", test_box.name(), &scratch("same", before)]);
}

#[test]
fn a_rule_for_another_request_does_not_open_a_private_address() {
    let before = "version: 1
network_policies:
  wild: { binaries: [{ path: /usr/bin/curl }], endpoints: [{ host: '*.private.example.test', port: 80, access: read-only }] }
";
    let (test_box, url) = (TestBox::new(before), "http://a.private.example.test/");
    assert_eq!(Engine::Docker.sh(&test_box, &format!("{CURL} {url}; {CURL} -d '' {url}")).ok(), "403 403");
    assert_eq!(exits(0, &["policy", "suggest", test_box.name(), "--full"]).stdout, before);
}

#[test]
fn replay_lists_what_would_change_and_says_what_it_cannot_tell() {
    let policy = |rules: &str| {
        let endpoint = format!("{{ host: api.example.test, port: 443, {rules} }}");
        format!(
            "version: 1\nnetwork_policies:\n  api: {{ binaries: [{{ path: /usr/bin/curl }}], endpoints: [{endpoint}] }}\n"
        )
    };
    let test_box = TestBox::new(&policy("access: read-write"));
    let script =
        format!("url=https://api.example.test; {CURL} $url/a?q=1; {CURL} -d '' $url/b; {CURL} -X DELETE $url/c");
    assert_eq!(Engine::Docker28.sh(&test_box, &script).ok(), "200 200 403");
    let replay =
        |code, rules| exits(code, &["policy", "replay", test_box.name(), &scratch("new", &policy(rules))]).stdout;

    assert_eq!(replay(0, "access: read-write, enforcement: enforce"), "Of 6 recorded decisions, 0 would change.\n");
    let narrower = replay(1, "access: read-only");
    assert!(narrower.starts_with("allowed -> denied: POST api.example.test:443/b by /usr/bin/curl"), "{narrower}");
    assert!(replay(1, "access: full").starts_with("denied -> allowed: DELETE api.example.test:443/c"));
    let by_query = replay(3, "access: read-write, deny_rules: [{ method: '*', path: '/**', query: { q: '2' } }]");
    assert!(by_query.starts_with("allowed -> cannot tell: GET api.example.test:443/a"), "{by_query}");
    assert!(by_query.ends_with("0 would change, and of 1 the records cannot tell.\n"), "{by_query}");
    replay(2, "access: nonsense");
}
