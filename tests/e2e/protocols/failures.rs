//! Failures tell the truth.

use lab::{Engine, Run, command};

use super::{ORIGIN, allowing, assert_logged, case, free_port, logs};

#[test]
fn a_server_that_cannot_be_reached_or_trusted_gives_a_502_and_a_record_that_name_the_cause() {
    let port = free_port();
    let refusing = format!("{ORIGIN}:{port}");
    let test_box = allowing(&[
        "host: missing.example.test, port: 443, access: full",
        "host: badcert.example.test, port: 443, access: full",
        "host: gone.example.test, port: 443",
        &format!("host: {ORIGIN}, port: {port}, access: full"),
    ]);
    let cases = [
        ("missing.example.test", "upstream_unresolved", "does not resolve"),
        ("gone.example.test", "upstream_unresolved", "does not resolve"),
        ("badcert.example.test", "upstream_certificate", "bad certificate"),
        (&refusing, "upstream_refused", "refused"),
    ];
    let ask = "curl -sS -o /dev/null -w '%{http_code} %header{x-agent-box-cause}\\n'";
    let script = cases.map(|(place, ..)| format!("for v in 1.1 2; do {ask} --http$v https://{place}; done")).join("\n");
    let expected = cases.map(|(_, cause, _)| format!("502 {cause}\n").repeat(2)).concat();
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), expected.trim());
    for (place, _, words) in cases {
        assert_logged(&test_box, &["failed", place, words]);
    }
}

#[test]
fn an_http2_client_of_a_failed_tunnel_is_told_and_then_connects_afresh() {
    let test_box = allowing(&["host: gone.example.test, port: 443"]);
    let script = "curl -sS --http2-prior-knowledge -o /dev/null -w '%{http_version} %{http_code} %{num_connects}, ' \
        'https://gone.example.test/[1-2]'";
    assert_eq!(Engine::Docker.sh(&test_box, script).ok(), "2 502 1, 2 502 1,");
}

#[test]
fn a_blocking_connect_returns_the_real_error_and_udp_fails_at_once() {
    let port = free_port();
    let endpoints =
        [ORIGIN, "missing.example.test", "*.private.example.test"].map(|host| format!("host: '{host}', port: {port}"));
    let test_box = allowing(&endpoints.each_ref().map(String::as_str));
    case(&test_box, "errors", port, &[]).ok();
    assert_logged(&test_box, &["failed  connect", ORIGIN, "refused"]);
}

#[test]
fn a_quic_client_falls_back_to_tcp() {
    let test_box = allowing(&["host: api.example.test, port: 443, access: full"]);
    let script = "curl -sS --http3 -o /dev/null -w '%{http_version} ' https://api.example.test/
        curl -s --http3-only https://api.example.test/; echo $?";
    assert_eq!(Engine::Docker.sh(&test_box, script).ok(), "2 7");
}

#[test]
fn a_client_with_roots_of_its_own_works_on_a_tunnel_and_is_recorded_when_inspected() {
    let test_box =
        allowing(&["host: api.example.test, port: 443, access: full", "host: other.example.test, port: 443"]);
    let roots = command("cat", &[lab::paths::CA]).run();
    let script = r#"echo "$ROOTS" >/tmp/roots; mkdir /tmp/none
        for host in other api; do curl -s --cacert /tmp/roots --capath /tmp/none https://$host.example.test; done"#;
    let output = Engine::Docker.run(&test_box, &["-e", &format!("ROOTS={}", roots.ok())], &["sh", "-c", script]);
    assert_eq!((output.code, &*output.stdout), (60, "hello from other.example.test\n"), "{}", logs(&test_box));
    assert_logged(&test_box, &["failed", "api.example.test", "distrusts", "SSL_CERT_FILE"]);
}

#[test]
fn a_credential_for_an_untouched_endpoint_stops_the_start_or_the_connection() {
    for setting in ["tls: skip", "protocol: tcp"] {
        let test_box = allowing(&[]).api_credential();
        let policy = |binary| {
            let endpoint = format!("{{host: api.example.test, port: 443, {setting}}}");
            format!(
                "version: 1\nnetwork_policies:\n  raw: {{endpoints: [{endpoint}], binaries: [{{path: '{binary}'}}]}}"
            )
        };
        let fault =
            format!("[credentials.api] cannot be used at api.example.test:443, because rule raw says `{setting}`");
        for binary in ["/usr/bin/curl", "/usr/bin/c*"] {
            test_box.write("policy.yaml", policy(binary));
            Engine::Docker.sh(&test_box, "curl -sS --fail-with-body https://api.example.test").fails_with(&fault);
        }
    }
}
