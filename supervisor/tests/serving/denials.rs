use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use agent_box_supervisor::Authority;

use crate::harness::*;

const API: &str = "api.example.com";
/// What a request gets once it has been permitted and its host resolved.
const PERMITTED: &str = "403 forbidden_address";

#[test]
fn a_denied_host_explains_itself_to_each_request_and_is_recorded_once() {
    let mut run = Run::start();
    let mut stream = run.connect_tls("other.example.org", "other.example.org");
    for _ in 0..2 {
        let (head, body) = exchange(&mut stream, get("other.example.org"));
        assert!(head.starts_with("HTTP/1.1 403 agent-box: "), "{head}");
        for text in [head.lines().next().unwrap(), &body] {
            assert!(["other.example.org:443", "box dev", "policy.yaml"].iter().all(|part| text.contains(part)));
        }
    }
    assert_eq!(run.outline(), ["connect denied host_not_allowed"]);
}

#[test]
fn a_denial_is_recorded_once_when_the_client_is_silent_or_distrusts_the_authority() {
    let mut run = Run::start();
    drop(run.connect("other.example.org", 80));
    let stranger = Authority::generate("r2").unwrap();
    assert!(tls(run.connect("other.example.org", 443), API, stranger.certificate_pem()).write_all(b"x").is_err());
    assert_eq!(run.outline(), ["connect denied host_not_allowed"; 2]);
}

#[test]
fn distrust_on_an_inspected_host_is_recorded_with_its_fix() {
    let mut run = Run::start();
    let stranger = Authority::generate("r2").unwrap();
    assert!(tls(run.connect(API, 443), API, stranger.certificate_pem()).write_all(b"x").is_err());
    let entries = run.finish().1;
    assert_eq!(outline(&entries[1]), "connect failed client_distrust");
    assert!(entries[1].fix.as_ref().unwrap().contains("SSL_CERT_FILE"));
}

#[test]
fn a_denied_connection_to_another_port_fails_with_eacces() {
    let mut run = Run::start();
    assert_eq!(run.try_connect(API, 22).unwrap_err().raw_os_error(), Some(13));
    assert_eq!(run.outline(), ["connect denied port_not_allowed"]);
}

#[test]
fn a_request_is_recorded_as_denied_or_as_forwarded_without_its_values() {
    let mut run = Run::start();
    let mut stream = run.connect_tls(API, API);
    let headers = format!("Host: {API}\r\nAuthorization: Bearer {PLACEHOLDER}\r\nX-Note: hush\r\n\r\n");
    let post = format!("POST /a/../bot{PLACEHOLDER}?q=hush HTTP/1.1\r\n{headers}");
    assert_eq!(refusal(&mut stream, post), "403 request_not_allowed");
    assert_eq!(refusal(&mut stream, format!("GET //%61?q=hush HTTP/1.1\r\n{headers}")), PERMITTED);
    drop(stream);

    let (journal, entries) = run.finish();
    let outlines: Vec<_> = entries.iter().map(outline).collect();
    let expected = [
        "connect allowed",
        "request denied request_not_allowed",
        "request allowed",
        "request denied forbidden_address",
    ];
    assert_eq!(outlines, expected);
    assert_eq!(entries[1].path.as_deref(), Some("/bot<credential api>"));
    assert_eq!((entries[2].path.as_deref(), entries[2].credential.as_deref()), (Some("//%61"), Some("api")));
    assert!(["hush", PLACEHOLDER, SECRET].iter().all(|text| !journal.contains(text)));
}

#[test]
fn plain_http_gets_no_credential() {
    let mut run = Run::start();
    let request = |port| format!("GET / HTTP/1.1\r\nHost: {API}:{port}\r\nAuthorization: {PLACEHOLDER}\r\n\r\n");
    assert_eq!(refusal(&mut run.connect(API, 443), request(443)), PERMITTED);
    // Another port is another destination.
    assert_eq!(refusal(&mut run.connect(API, 80), request(80)), "403 credential_misplaced");
    let permit = &run.finish().1[1];
    assert_eq!((outline(permit).as_str(), permit.credential.as_deref()), ("request allowed", None));
}

#[test]
fn audit_records_the_denial_and_goes_on() {
    let mut run = Run::start();
    let request = "DELETE / HTTP/1.1\r\nHost: audit.example.com\r\n\r\n";
    assert_eq!(refusal(&mut run.connect("audit.example.com", 80), request), PERMITTED);
    assert_eq!(run.outline()[1], "request audited request_not_allowed");
}

#[test]
fn the_name_the_hello_the_host_and_the_url_must_agree() {
    let mut run = Run::start();
    assert_eq!(refusal(&mut run.connect_tls(API, "evil.example.org"), get(API)), "403 name_mismatch");
    let mut stream = run.connect_tls(API, API);
    let absolute = |url| format!("GET {url} HTTP/1.1\r\nHost: {API}\r\n\r\n");
    for request in [
        get("evil.example.org"),
        get("api.example.com:8443"),
        get("evil.example.org@api.example.com"),
        get("api.example.com:443@api.example.com"),
        get("api.example.com\r\nHost: evil.example.org"),
        absolute("https://evil.example.org/"),
        absolute("http://api.example.com/"),
        "GET / HTTP/1.1\r\n\r\n".to_owned(),
    ] {
        assert_eq!(refusal(&mut stream, &request), "403 name_mismatch", "{request}");
    }
    for request in [get("API.example.com.:443"), absolute("https://api.example.com"), "GET / HTTP/1.0\r\n\r\n".into()] {
        assert_eq!(refusal(&mut stream, &request), PERMITTED, "{request}");
    }
}

#[test]
fn what_could_not_be_inspected_is_a_recorded_denial() {
    let mut run = Run::start();
    let connect = format!("CONNECT {API}:80 HTTP/1.1\r\nHost: {API}\r\n\r\n");
    assert_eq!(refusal(&mut run.connect(API, 80), connect), "403 connect_method");
    let coded = get(&format!("{API}\r\nTransfer-Encoding: gzip, chunked"));
    assert_eq!(refusal(&mut run.connect(API, 80), coded), "403 transfer_coding");
    for (sent, status) in [("SSH-2.0-client\r\n".into(), "400"), (get(&"a".repeat(200_000)), "431")] {
        let mut stream = run.connect(API, 80);
        assert_eq!(&exchange(&mut stream, sent).0[9..12], status);
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    let denials: Vec<_> = run.outline().into_iter().filter(|line| line != "connect allowed").collect();
    assert_eq!(denials[2..], ["connect denied not_http", "connect denied limit"]);
}

#[test]
fn a_denial_reaches_a_client_that_first_finishes_its_upload_or_half_closes() {
    let mut run = Run::start();
    let mut stream = run.connect(API, 80);
    let body = "x".repeat(16 << 20);
    let upload = format!("PUT / HTTP/1.1\r\nHost: {API}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    assert_eq!(refusal(&mut stream, upload), "403 request_not_allowed");

    let mut stream = run.connect(API, 80);
    stream.write_all(get(API).as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert!(response(&mut stream).0.starts_with("HTTP/1.1 403"));
}

#[test]
fn a_tunnel_to_a_refused_address_is_explained_in_http_or_else_reset() {
    let mut run = Run::start();
    let name = "a.files.example.com";
    assert_eq!(refusal(&mut run.connect_tls(name, name), get(name)), PERMITTED);
    assert_eq!(run.connect(name, 22).read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(run.outline(), ["connect allowed", "connect denied forbidden_address"].repeat(2));
}

#[test]
fn a_change_to_hosts_applies_at_once() {
    let mut run = Run::start();
    assert!(exchange(&mut run.connect(API, 80), get(API)).1.contains("127.0.0.1"));
    fs::write(run.dir.path().join("hosts"), format!("127.0.0.22 {API}\n")).unwrap();
    assert!(exchange(&mut run.connect(API, 80), get(API)).1.contains("127.0.0.22"));
}

#[test]
fn a_denied_connection_gets_its_first_answer_whenever_the_policy_comes_to_allow_it() {
    const OTHER: &str = "other.example.org";
    let mut run = Run::start();
    let (mut answered, mut silent) = (run.connect_tls(OTHER, OTHER), run.connect_tls(OTHER, OTHER));
    assert_eq!(refusal(&mut answered, get(OTHER)), "403 host_not_allowed");
    run.reload(&POLICY.replace("audit.example.com", OTHER).replace("port: 80", "port: 443"));
    assert_eq!(answered.read(&mut [0]).unwrap_err().kind(), ErrorKind::UnexpectedEof);

    let (head, _) = exchange(&mut silent, get(OTHER));
    assert!(head.starts_with("HTTP/1.1 403 ") && head.contains("connection: close"), "{head}");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_refusal_that_leaves_a_body_unread_says_that_the_connection_ends() {
    let mut run = Run::start();
    for (host, rest, ends) in [
        (API, "Expect: 100-continue\r\nContent-Length: 1", true),
        (API, "Transfer-Encoding: chunked", true),
        ("other.example.org", "Content-Length: 9", true),
        (API, "Content-Length: 0", false),
    ] {
        let request = format!("PUT / HTTP/1.1\r\nHost: {host}\r\n{rest}\r\n\r\n");
        let (head, _) = exchange(&mut run.connect_tls(host, host), request);
        assert_eq!((&head[9..12], head.contains("connection: close")), ("403", ends), "{rest}");
    }
}
