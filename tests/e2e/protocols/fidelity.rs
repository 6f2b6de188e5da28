//! Client and server see of each other what they would without the box.

use std::fs;

use lab::{Engine, mock, set_secret};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use super::{ORIGIN, Server, allowing, assert_logged, case, logs};

#[test]
fn a_target_is_forwarded_as_written_when_nothing_depends_on_its_path() {
    let server = Server::start(&["https"]);
    for test_box in [server.with_key("", &[]), allowing(&[&server.endpoint("access: read-only")])] {
        case(&test_box, "as_written", server.port, &[]).ok();
        assert_logged(&test_box, &["allowed", "/dir//key"]);
        assert!(!logs(&test_box).contains("hush"));
    }
}

#[test]
fn a_target_is_made_canonical_when_a_rule_or_a_credential_depends_on_its_path() {
    let server = Server::start(&["https"]);
    for rules in [
        "rules: [{allow: {method: GET, path: '/**'}}]",
        "access: full, deny_rules: [{method: GET, path: /admin}]",
        "access: full, path: '/dir/**'",
    ] {
        server.passes("canonical", rules);
    }
    set_secret("api", mock::API_KEY);
    let credential = format!(
        "[credentials.origin]\nsecret = 'secret://api'\nenv = 'KEY'\ndestinations = ['{ORIGIN}:{}/dir']",
        server.port
    );
    case(&allowing(&[&server.endpoint("access: full")]).config(&credential), "canonical", server.port, &[]).ok();
}

#[test]
fn a_connection_that_is_logged_in_is_not_shared() {
    Server::start(&["https"]).passes("logins", "access: full");
}

#[test]
fn a_first_request_avoids_doubtful_connections_and_a_later_one_sees_the_close() {
    let test_box = Server::start(&["https"]).passes("reuse", "access: full");
    assert_logged(&test_box, &["failed  POST", "/die", "may have seen the request"]);
}

#[test]
fn a_url_that_cannot_be_parsed_is_refused_with_its_cause() {
    let test_box = Server::start(&["https"]).passes("raw_quote", "access: full");
    assert_logged(&test_box, &["denied", "its URL holds", "percent-encode"]);
}

#[test]
fn an_upload_waits_for_the_servers_leave_to_continue() {
    Server::start(&["http"]).passes("expecting", "access: full");
}

#[test]
fn a_self_signed_server_is_trusted_if_listed_named_and_current_and_a_cipher_mismatch_is_told() {
    let (dir, mut listed) = (tempfile::tempdir().unwrap(), String::new());
    let cases = [
        (ORIGIN, 4000, true, None, "sha256"),
        (ORIGIN, 4000, false, None, "ca_files"),
        ("other.example.test", 4000, true, None, "subjectAltName"),
        (ORIGIN, 2001, true, None, "renew it"),
        (ORIGIN, 4000, true, Some("ECDHE-ECDSA-AES128-SHA"), "no cipher"),
    ];
    let servers = cases.map(|(name, until, is_listed, ciphers, _)| {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new([name.into()]).unwrap());
        (params.is_ca, params.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(until, 1, 1));
        let (certificate, path) = (params.self_signed(&key).unwrap().pem(), dir.path().join("server.pem"));
        listed += if is_listed { &certificate } else { "" };
        fs::write(&path, certificate + &key.serialize_pem()).unwrap();
        Server::start(&[&["own_tls", path.to_str().unwrap()], ciphers.as_slice()].concat())
    });
    let (endpoints, path) = (servers.each_ref().map(|it| it.endpoint("access: full")), dir.path().join("listed.pem"));
    fs::write(&path, listed).unwrap();
    let test_box = allowing(&endpoints.each_ref().map(String::as_str));
    test_box.write("box.toml", format!("[upstream]\nca_files = [{path:?}]"));
    let script = servers.each_ref().map(|it| format!("curl -sS https://{ORIGIN}:{} | tr -d '\\n'; echo", it.port));
    let output = Engine::Docker.sh(&test_box, &script.join("\n"));
    assert_eq!(output.ok().lines().count(), cases.len(), "{output}");
    for (line, (.., expected)) in output.ok().lines().zip(cases) {
        assert!(line.contains(expected), "no {expected} in {line}");
    }
}
