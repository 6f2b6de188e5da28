//! HTTP's versions, and what is built on them.

use lab::{Engine, mock, unique};

use super::{ORIGIN, Server, allowing, assert_logged, case};

const API: &str = "host: api.example.test, ports: [80, 443], access: read-only";

#[test]
fn rules_and_injection_are_the_same_in_both_versions() {
    let test_box = allowing(&["host: api.example.test, port: 443, rules: [{allow: {method: GET, path: '/auth/**'}}]"])
        .api_credential();
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let mark = unique("version");
        let script = format!(
            r#"ask() {{ curl -sS {flag} -o /dev/null -w '%{{http_version}} %{{http_code}}, ' "$@"; }}
            url=https://api.example.test/auth/{mark}
            ask -H "Authorization: Bearer $API_KEY" --path-as-is https://api.example.test/x/../auth/{mark}
            ask -d x $url; ask -H 'Host: other.example.test' $url; ask -I -H 'Host: other.example.test' $url"#
        );
        let expected = [200, 403, 403, 403].map(|status| format!("{version} {status},")).join(" ");
        assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), expected);
        let [request] = &mock::requests(&mark)[..] else { panic!("{:?}", mock::requests(&mark)) };
        assert!(request.version.starts_with(&format!("HTTP/{version}")) && request.target.starts_with("/auth"));
    }
}

#[test]
fn many_streams_share_one_connection_to_the_server() {
    let (test_box, mark) = (allowing(&[API]), unique("streams"));
    let script = format!("curl -sSZ --no-progress-meter 'https://api.example.test/slow/2/{mark}/[1-20]' | wc -l");
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "40");
    let requests = mock::requests(&mark);
    assert!(requests.len() == 20 && requests.iter().all(|request| request.connection == requests[0].connection));
}

#[test]
fn http2_without_tls_reaches_an_http1_server_with_its_cookies_and_body() {
    let (test_box, mark) = (allowing(&[API]), unique("h2c"));
    let script = format!(
        "echo body | curl -sS --http2-prior-knowledge -XGET -T- -H 'Cookie: a=1' -H 'Cookie: b=2' -o /dev/null \
         -w '%{{http_version}} %{{http_code}}' http://api.example.test/upload/{mark}"
    );
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "2 200");
    let request = &mock::requests(&mark)[0];
    assert_eq!((&*request.version, &*request.host, request.body_length), ("HTTP/1.1", "api.example.test", 5));
    assert_eq!(request.header("cookie"), Some("a=1; b=2"));
}

#[test]
fn grpc_streams_both_ways_with_trailers_rules_and_injection() {
    const RULES: &str = "rules: [{allow: {method: POST, path: /Echo/Chat}}]";
    let server = Server::start(&["grpc", "tls"]);
    let test_box = server.with_key(RULES, &[]);
    let seen = case(&test_box, "grpc_chat", server.port, &["tls", "/Echo/Other"]);
    assert_eq!(seen.ok(), format!("Bearer {}", mock::API_KEY).to_uppercase());

    // This server speaks only HTTP/2.
    let script = format!(
        r"printf '\0\0\0\0\2hi' | curl -sS --http1.1 --data-binary @- -H 'Content-Type: application/grpc' \
            -H 'TE: trailers' -H Authorization:$KEY https://{ORIGIN}:{}/Echo/Chat | tail -c 2",
        server.port
    );
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "HI");
}

#[test]
fn grpc_without_tls_works_with_and_without_rules_and_gets_no_secret() {
    let server = Server::start(&["grpc", "plain"]);
    for test_box in [server.with_key("access: full", &[]), allowing(&[&server.endpoint("")])] {
        assert_eq!(case(&test_box, "grpc_chat", server.port, &["plain"]).ok(), "placeholder");
    }
}

#[test]
fn a_websocket_is_judged_as_its_get_from_a_client_that_also_offers_http2() {
    let server = Server::start(&["websocket"]);
    let test_box = server.with_key("rules: [{allow: {method: GET, path: /chat}}]", &[]);
    assert_eq!(case(&test_box, "websocket", server.port, &[]).ok(), format!("Bearer {}", mock::API_KEY).to_uppercase());
    assert_logged(&test_box, &["allowed GET", "/chat", "credential origin"]);
}

#[test]
fn unknown_upgrades_and_connect_do_not_escape_inspection() {
    Server::start(&["https"]).passes("escapes", "access: full");
}

#[test]
fn a_tunnel_holds_every_plain_request_to_its_host() {
    Server::start(&["http"]).passes("second_host", "");
    let (test_box, mark) = (allowing(&["host: api.example.test, port: 80"]), unique("fronted"));
    let script =
        format!("curl -sS --http2-prior-knowledge -H 'Host: other.example.test' http://api.example.test/{mark}");
    assert!(Engine::Docker.sh(&test_box, &script).ok().contains("does not name just that host"));
    assert!(mock::requests(&mark).is_empty());
}

#[test]
fn an_encoded_slash_is_forwarded_unchanged() {
    let (test_box, mark) = (allowing(&[API]), unique("scope"));
    let script = format!(
        "for v in 1.1 2; do curl -sS --fail-with-body --http$v https://api.example.test/@{mark}%2fname || exit; done"
    );
    Engine::Docker.sh(&test_box, &script).ok();
    let targets: Vec<_> = mock::requests(&mark).into_iter().map(|request| request.target).collect();
    assert_eq!(targets, vec![format!("/@{mark}%2fname"); 2]);
}

#[test]
fn a_redirect_is_the_clients_to_follow_and_no_credential_follows() {
    let (server, mark) = (Server::start(&["https"]), unique("redirect"));
    let test_box = server.with_key("access: full", &[API]);
    let script = format!(
        r#"curl -sS --location-trusted -H "Authorization: Bearer $KEY" -H 'X-To: https://api.example.test/reflect/{mark}' \
            https://{ORIGIN}:{}/redirect"#,
        server.port
    );
    assert!(Engine::Docker.sh(&test_box, &script).ok().contains("credential origin, which is not meant for there"));
    assert!(mock::requests(&mark).is_empty());
    assert_logged(&test_box, &["/redirect", "credential origin"]);
}

#[test]
fn connections_are_pooled_and_a_request_that_may_have_arrived_is_not_resent() {
    let test_box = Server::start(&["https"]).passes("pooling", "access: full");
    assert_logged(&test_box, &["failed  POST", "/die", "may have seen the request"]);
}

#[test]
fn a_pooled_connection_that_the_server_closed_is_replaced() {
    let server = Server::start(&["http"]);
    let by_address = format!("host: {}, port: {}", lab::net::ORIGIN, server.port);
    case(&allowing(&[&server.endpoint("access: full"), &by_address]), "stale", server.port, &[]).ok();
}
