//! Methods, paths and queries.

mod common;

use agent_box_config::{Cause, Grant, Target};
use common::{assert_verdicts, grant, request};

fn allowing(matcher: &str) -> Grant {
    grant(&[&format!("rules: [{{allow: {{method: GET, {matcher}}}}}]")])
}

fn denying(matcher: &str) -> Grant {
    grant(&[&format!("access: full, deny_rules: [{{method: GET, {matcher}}}]")])
}

#[test]
fn targets_are_made_canonical_once() {
    for (written, canonical) in [
        ("/a//b/./c/../d/", "/a/b/d/"),
        ("/a/%2e%2E/%7eb%41", "/~bA"),
        ("/a/..;x/b;v=1?q=/../%2f;x", "/b?q=/../%2f;x"),
        ("/a/..", "/"),
        ("/@a%2fb%2b%252F", "/@a%2fb%2b%252F"),
        ("/é\\", "/%C3%A9%5C"),
    ] {
        assert_eq!(Target::parse(written).unwrap().as_str(), canonical);
        assert_eq!(Target::parse(canonical).unwrap().as_str(), canonical);
    }
    let text = "/a/b?c=d";
    let target = Target::parse(text).unwrap();
    assert_eq!((target.path(), target.query(), target.as_str().as_ptr()), ("/a/b", Some("c=d"), text.as_ptr()));
    assert_eq!(Target::parse("/a").unwrap().query(), None);
}

#[test]
fn a_target_without_one_meaning_is_refused() {
    for text in [
        "",
        "*",
        "a",
        "/..",
        "/%",
        "/%4",
        "/%zz",
        "/%00",
        "/a\n",
        "/a b",
        "/a#b",
        "/a/..%2Fb",
        "/a/..\\b",
        "/a/..%3B/b",
    ] {
        assert_eq!(Target::parse(text).expect_err(text).cause(), Cause::MalformedTarget);
    }
}

#[test]
fn presets_list_methods_and_are_enforced_without_a_protocol() {
    assert_verdicts(&grant(&["access: read-only"]), &["GET /", "head /a", "OPTIONS /"], &["POST /", "TRACE /"]);
    assert_verdicts(&grant(&["access: read-write"]), &["POST /", "PUT /", "PATCH /"], &["DELETE /"]);
    assert_verdicts(&grant(&["access: full"]), &["DELETE /", "PROPFIND /"], &[]);
    assert_verdicts(&grant(&[""]), &["DELETE /"], &[]);
}

#[test]
fn path_globs_keep_to_segments() {
    assert_verdicts(
        &allowing("path: /repos/**"),
        &["GET /repos/a", "HEAD /repos/a/b"],
        &["GET /repos", "GET /reposx/a"],
    );
    assert_verdicts(
        &allowing("path: /a/**/b"),
        &["GET /a/b", "GET /a/x/y/b"],
        &["GET /a/xb", "GET /a/b/c", "PUT /a/b"],
    );
    assert_verdicts(&allowing("path: /a/*/c"), &["GET /a/b/c"], &["GET /a/c", "GET /a/b/b/c", "GET /A/b/c"]);
    assert_verdicts(&allowing("path: /a**"), &["GET /ab"], &["GET /a/b"]);
    assert_verdicts(&allowing("path: '/v[!0]?'"), &["GET /v1a"], &["GET /v0a", "GET /v1/", "GET /v1"]);
    assert_verdicts(&allowing("path: '**'"), &["GET /", "GET /a/b"], &[]);
    assert_verdicts(&allowing(r"path: '/\*%3F'"), &["GET /*%3f"], &["GET /a%3F", "GET /*a"]);
}

#[test]
fn no_path_makes_a_glob_slow() {
    let grant = allowing(&format!("path: '/{}b'", "*a".repeat(100)));
    let path = "a".repeat(2_000);
    assert_verdicts(&grant, &[&format!("GET /{path}b")], &[&format!("GET /{path}")]);
}

#[test]
fn no_spelling_slips_past_a_deny() {
    let spellings =
        ["GET /@x/a", "get /%40x/a", "HEAD //@x/a", "GET /b/../@%78;v/a", "GET /@x%2fa", "GET /@x\\a", "GET /@x%3Bv/a"];
    for path in ["/@x/**", "/%40x/**"] {
        assert_verdicts(&denying(&format!("path: '{path}'")), &["GET /@y/a", "POST /@x/a"], &spellings);
    }
    assert_verdicts(&denying("path: /café"), &["GET /cafe"], &["GET /caf%c3%a9", "GET /café"]);
}

#[test]
fn an_encoded_slash_must_be_allowed_both_ways_unless_the_endpoint_opts_in() {
    assert_verdicts(&allowing("path: /**"), &["GET /@scope%2fname"], &[]);
    assert_verdicts(&allowing("path: /*/*"), &[], &["GET /@scope%2fname"]);
    assert_eq!(request(&allowing("path: /*"), "GET /@scope%2fname").unwrap_err().cause(), Cause::EncodedSlash);
    let opted = "allow_encoded_slash: true, rules: [{allow: {method: GET, path: /p/*}}]";
    let grant = grant(&[opted, "rules: [{allow: {method: GET, path: /q/*}}]"]);
    assert_verdicts(&grant, &["GET /p/a%2Fb"], &["GET /q/a%2Fb"]);
}

#[test]
fn allows_add_up_denies_win_and_tunnels_add_nothing() {
    let post = "rules: [{allow: {method: POST, path: /a}}], deny_rules: [{method: '*', path: /b}]";
    let grant = grant(&["", "access: read-only", post]);
    assert_verdicts(&grant, &["GET /a"], &["DELETE /a"]);
    assert_eq!(request(&grant, "POST /a").unwrap().rule(), "r2");
    let denial = request(&grant, "GET /b").unwrap_err();
    assert_eq!((denial.cause(), denial.rule()), (Cause::DenyRule, Some("r2")));
}

#[test]
fn an_allow_needs_every_value_of_each_listed_key() {
    assert_verdicts(
        &allowing("path: /, query: {tag: {any: ['v*', 'a b']}}"),
        &["GET /?tag=v1&free=1", "GET /?t%61g=a+b&tag=v2"],
        &["GET /", "GET /?tag", "GET /?tag=v1&tag=x", "GET /?tag=v1.2", "GET /?tag=v1&free=1;tag=x"],
    );
    assert_verdicts(&allowing("path: /, query: {q: '**'}"), &["GET /?q=a.b/c", "GET /?q="], &["GET /?p=1"]);
}

#[test]
fn a_deny_needs_any_value_and_its_star_crosses_dots() {
    assert_verdicts(&denying("path: /, query: {force: '*'}"), &["GET /?a=1"], &["GET /?force=a.b", "GET /?force"]);
    assert_verdicts(
        &denying("path: /, query: {a: x, b: y}"),
        &["GET /?a=x", "GET /?a=x&b=z"],
        &["GET /?a=z&a=%78&b=y", "GET /?a=x;b=y"],
    );
}

#[test]
fn an_endpoint_path_includes_its_parent_and_its_star_crosses_slashes() {
    assert_verdicts(&grant(&["path: /v1/**, access: full"]), &["PUT /v1", "PUT /v1/a/b"], &["GET /v10", "GET /"]);
    assert_verdicts(&grant(&["path: /v*/x, access: full"]), &["GET /v1/a/x"], &["GET /v1/y"]);
}

#[test]
fn the_most_literal_endpoint_says_whether_to_audit() {
    let grant = grant(&["access: read-only", "path: /beta/**, access: read-only, enforcement: audit"]);
    assert_verdicts(&grant, &["GET /beta/a"], &["POST /a"]);
    let allowed = request(&grant, "POST /beta/a").unwrap();
    assert_eq!((allowed.rule(), allowed.audited().unwrap().cause()), ("r1", Cause::RequestNotAllowed));
}

#[test]
fn audit_never_lifts_what_another_endpoint_enforces() {
    let audit = "access: read-only, enforcement: audit, deny_rules: [{method: GET, path: /a}]";
    assert_eq!(request(&grant(&[audit]), "GET /a").unwrap().audited().unwrap().cause(), Cause::DenyRule);
    assert_verdicts(&grant(&[audit, "access: read-only"]), &[], &["POST /b"]);
    let enforced = "access: full, deny_rules: [{method: GET, path: /a}]";
    assert_verdicts(&grant(&[&format!("path: /a, {audit}"), enforced]), &[], &["GET /a"]);
}

#[test]
fn within_a_rule_the_most_literal_endpoint_wins_and_other_rules_add_to_it() {
    let (broad, narrow) = ("access: full", "path: /admin/**, access: read-only");
    let one_rule = grant(&[&format!("{broad}}}, {{host: api.example.com, port: 443, {narrow}")]);
    assert_verdicts(&one_rule, &["POST /a", "GET /admin/a"], &["POST /admin", "POST /admin/a", "POST /admin%2Fa"]);
    assert!(request(&one_rule, "POST /admin").unwrap_err().fix().contains("path: '/admin/**', rules"));
    assert_verdicts(&grant(&[broad, narrow]), &["POST /admin/a"], &[]);
}
