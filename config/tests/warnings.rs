//! Each warning, beside the nearest policies for which it would be false.

use agent_box_config::{BoxConfig, Policy, warnings};

mod common;

const AT: &str = "host: a.example.com, port: 443";

fn warnings_of(text: &str) -> Vec<String> {
    warnings::of_policy(text, &Policy::parse(text).unwrap()).iter().map(ToString::to_string).collect()
}

/// One rule for each endpoint, in which `@` stands for a host and port.
fn rules(endpoints: &[&str]) -> String {
    common::text(endpoints).replace('@', AT)
}

#[track_caller]
fn warns(text: &str, words: &str) {
    let found = warnings_of(text);
    assert!(found.len() == 1 && found[0].contains(words), "{text}{found:#?}");
}

#[track_caller]
fn silent(text: &str) {
    assert_eq!(warnings_of(text), [""; 0], "{text}");
}

#[test]
fn a_warning_has_its_line_and_column_however_the_file_is_saved() {
    let text = "version: 1
network_policies:
  z: # é
    binaries: [{ path: /bin/é }, { path: /usr/bin/npm }]
    endpoints: &shared
      - host: a.example.com
        ports: [443, 6443]
  a:
    binaries: [{ path: /bin/tool }]
    endpoints: *shared
";
    for text in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n")), text.replace('\n', "\r")] {
        let found = warnings::of_policy(&text, &Policy::parse(&text).unwrap());
        assert_eq!(found.iter().map(|w| (w.line, w.column)).collect::<Vec<_>>(), [(4, 34), (7, 22), (10, 5)]);
    }
}

#[test]
fn a_rule_that_grants_nothing() {
    warns(&rules(&["@"]).replace("{path: /bin/tool}", ""), "rule r0: it has no `binaries`");
    warns("version: 1\nnetwork_policies: {a: {binaries: [{path: /a}]}}", "no `endpoints`");
    warns(&rules(&["@"]).replace("{binaries", "{expires: '2001-01-01T00:00:00Z', binaries"), "expired");
    silent(&rules(&["@"]).replace("{binaries", "{expires: '2999-01-01T00:00:00Z', binaries"));
}

#[test]
fn an_endpoint_that_is_never_reached() {
    for keys in [
        "host: localhost, port: 80",
        "host: '::ffff:127.0.0.1', port: 80",
        "host: 10.0.0.1, port: 80, allowed_ips: [10.1.0.0/16]",
        "host: a.example.com, port: 2379",
        "@, allowed_ips: [127.0.0.0/8, 'fe80::/10', 169.254.0.0/24, 0.0.0.0]",
    ] {
        warns(&rules(&[keys]), "never reached");
    }
    for keys in [
        "host: localhost.example.com, port: 80",
        "host: 10.0.0.1, port: 80, allowed_ips: [10.0.0.0/16]",
        "@, allowed_ips: [127.0.0.0/8, 10.0.0.1]",
        "@, allowed_ips: [127.0.0.0/7]",
        "@, allowed_ips: [0.0.0.0/0]",
    ] {
        silent(&rules(&[keys]));
    }
}

#[test]
fn a_matcher_outside_its_endpoints_path() {
    let scoped = |path| rules(&[&format!("@, path: /v1/**, rules: [{{allow: {{method: GET, path: '{path}'}}}}]")]);
    for path in ["/users", "/v2/**", "/v10"] {
        warns(&scoped(path), "never matches");
    }
    for path in ["/v1", "/v1/a", "/**", "/v*/a", "**/a"] {
        silent(&scoped(path));
    }
    warns(&rules(&["@, path: /v1/**, access: full, deny_rules: [{method: '*', path: /admin/**}]"]), "never matches");
}

#[test]
fn an_allow_that_is_always_denied() {
    let allow = "@, rules: [{allow: {method: GET, path: /a/b}}]";
    let deny = |keys: &str| format!("@, rules: [{{allow: {{method: PUT, path: /z}}}}], {keys}");
    warns(&rules(&[allow, &deny("deny_rules: [{method: '*', path: /a/**}]")]), "rule r1 denies * /a/**");
    warns(&rules(&["@, access: full, deny_rules: [{method: '*', path: /**}]"]), "allows nothing");
    for keys in [
        "deny_rules: [{method: HEAD, path: /a/**}]",
        "deny_rules: [{method: GET, path: /a/b/**}]",
        "deny_rules: [{method: GET, path: /a/**, query: {a: b}}]",
        "deny_rules: [{method: GET, path: /a/**}], enforcement: audit",
        "deny_rules: [{method: GET, path: /**}], path: /z",
    ] {
        silent(&rules(&[allow, &deny(keys)]));
    }
}

#[test]
fn an_allow_that_another_includes() {
    warns(&rules(&["@, access: read-only", "@, access: full"]), "rule r0: `access: read-only` neither adds nor");
    warns(&rules(&["@, access: full", "@, access: full"]), "rule r1: ");
    warns(&rules(&["@, rules: [{allow: {method: HEAD, path: /a}}, {allow: {method: GET, path: /*}}]"]), "`HEAD /a`");
    for narrow in [
        "@, rules: [{allow: {method: '*', path: /a}}]",
        "@, access: read-only, deny_rules: [{method: GET, path: /a}]",
        "@, access: read-only, allowed_ips: [10.0.0.0/8]",
        "@, access: read-only, allow_encoded_slash: true",
        "@, access: read-only, enforcement: audit",
        "host: a.example.com, ports: [443, 80], access: read-only",
    ] {
        silent(&rules(&[narrow, "@, access: read-write"]));
    }
    silent(&rules(&["@, access: read-only", "host: '*.example.com', port: 443, access: full"]));
    silent(&rules(&[
        "@, access: read-only",
        "@, access: full}, {@, path: /a, rules: [{allow: {method: PUT, path: /a}}]",
    ]));
}

#[test]
fn another_protocol_or_a_budget_is_never_included() {
    for protocol in ["graphql", "websocket", "git"] {
        let other = |access| format!("@, path: /**, protocol: {protocol}, access: {access}");
        silent(&rules(&[&other("read-only"), "@, access: full"]));
        silent(&rules(&["@, access: read-only", &other("full")]));
    }
    silent(&rules(&["@, access: read-only", "@, access: full"]).replace("r0: {", "r0: {budget: {upload_bytes: 1}, "));
}

#[test]
fn a_tunnel_that_is_always_inspected() {
    let pair = |narrow, wide| {
        rules(&[&format!("host: '{narrow}', port: 443"), &format!("host: '{wide}', port: 443, access: read-only")])
    };
    for (narrow, wide) in [("a.b.com", "a.b.com"), ("a.b.com", "*.b.com"), ("*.a.b.com", "**.b.com")] {
        warns(&pair(narrow, wide), "rule r0: this endpoint adds no requests: rule r1");
    }
    for (narrow, wide) in [("*.b.com", "a.b.com"), ("**.b.com", "*.b.com"), ("*.b.com", "a*.b.com")] {
        silent(&pair(narrow, wide));
    }
    let same = pair("a.b.com", "a.b.com");
    let wide_for = |binary: &str| same.replace("r1: {binaries: [{path: /bin/tool", &format!("r1: {{{binary}"));
    warns(&wide_for("binaries: [{path: /**"), "adds no requests");
    silent(&wide_for("binaries: [{path: /bin/*"));
    silent(&wide_for(&format!("binaries: [{{path: /bin/tool, sha256: {}", "ab".repeat(32))));
}

#[test]
fn a_script_is_explained_by_the_check_and_by_the_denial() {
    let naming = |binaries| rules(&["@"]).replace("/bin/tool", binaries);
    let denial = |text: &str, program: &str| {
        let policy = Policy::parse(text).unwrap();
        policy.connect(&[program.into()], &"a.example.com".parse().unwrap(), 443).unwrap_err().to_string()
    };
    for (script, program) in [
        ("/usr/bin/npm", "/usr/local/bin/node"),
        ("/app/.venv/bin/pip3.13", "/usr/bin/python3.13"),
        ("/work/agent.py", "/usr/bin/python3.13"),
    ] {
        let explanation = format!("{script} is a script, and a script's program is its interpreter");
        warns(&naming(script), &explanation);
        assert!(denial(&naming(script), program).contains(&explanation));
        assert!(!denial(&naming(script), "/usr/bin/curl").contains("script"));
    }
    for binaries in [
        "/usr/bin/npm}, {path: /usr/bin/node",
        "/root/.volta/bin/npm",
        "/usr/bin/pipewire",
        "/usr/bin/pip}, {path: /usr/bin/*",
    ] {
        silent(&naming(binaries));
    }
}

#[test]
fn a_credential_that_no_rule_can_use() {
    let text =
        "\n[credentials.key]\nsecret = 'secret://k'\nenv = 'K'\ndestinations = ['a.example.com/v1', 'b.example.com']\n";
    let found = |policy: &str| {
        warnings::of_credentials(text, &BoxConfig::parse(text).unwrap(), &Policy::parse(policy).unwrap())
    };
    for keys in ["host: a.example.com, port: 80", "@, tls: skip", "@, protocol: tcp"] {
        let found = found(&rules(&[keys]));
        assert!(found[0].to_string().starts_with("line 2, column 14: no rule can use the credential key"), "{found:?}");
    }
    assert_eq!(found(&rules(&["@"]).replace("{path: /bin/tool}", "")).len(), 1);
    for endpoints in [&["@"][..], &["host: '*.example.com', port: 443"], &["@, tls: skip", "@, access: full"]] {
        assert_eq!(found(&rules(endpoints)), []);
    }
}

#[test]
fn an_endpoint_for_bodies_without_a_path() {
    for keys in [
        "graphql, access: read-only",
        "json-rpc, rules: [{allow: {method: a}}]",
        "mcp, mcp: {allow_all_known_mcp_methods: true}",
    ] {
        warns(&rules(&[&format!("@, protocol: {keys}")]), "every path on the host");
        silent(&rules(&[&format!("@, path: /a, protocol: {keys}")]));
    }
}

#[test]
fn a_graphql_setting_that_does_nothing() {
    let graphql = |keys: &str| rules(&[&format!("@, path: /a, protocol: graphql, access: full, {keys}")]);
    let denying = |field| graphql(&format!("deny_rules: [{{operation_type: mutation, fields: [a, '{field}']}}]"));
    warns(&denying("repository.delete"), "`repository.delete` never matches");
    warns(&denying("*.delete"), "never matches");
    silent(&denying("delete[!.]*"));
    let registry = "graphql_persisted_queries: {q: {operation_type: query}}";
    warns(&graphql(registry), "allow_registered");
    silent(&graphql(&format!("{registry}, persisted_queries: allow_registered")));
}

#[test]
fn a_setting_for_request_rules_without_any() {
    for key in ["enforcement: audit", "allow_encoded_slash: true"] {
        warns(&rules(&[&format!("@, {key}")]), "does nothing without request rules");
        silent(&rules(&[&format!("@, {key}, access: full")]));
    }
}

#[test]
fn a_credential_that_an_endpoint_expects_in_vain() {
    const TEXT: &str =
        "[credentials.key]\nsecret = 'secret://k'\npositions = ['form']\ndestinations = ['a.example.com']";
    let found = |endpoints: &[&str]| {
        let policy = Policy::parse(&rules(endpoints)).unwrap();
        let found = warnings::of_credentials(TEXT, &BoxConfig::parse(TEXT).unwrap(), &policy);
        found.iter().map(ToString::to_string).collect::<String>()
    };
    let elsewhere = "host: b.example.com, port: 443";
    assert_eq!(found(&["@, credential_binding: {provider: key}, request_body_credential_rewrite: true"]), "");
    assert_eq!(found(&["@", &format!("{elsewhere}, websocket_credential_rewrite: true")]), "");
    assert!(
        found(&["@, websocket_credential_rewrite: true"])
            .contains("add \"websocket\" to `positions` of [credentials.key]")
    );
    assert!(found(&["@, credential_binding: {provider: other}"]).contains("`destinations` of [credentials.other]"));
    assert!(
        found(&["@", &format!("{elsewhere}, credential_binding: {{provider: key}}")]).contains("of [credentials.key]")
    );
}
