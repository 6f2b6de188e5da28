//! Rules on what a body or a WebSocket's message does.

mod common;

use agent_box_config::{Cause::*, Policy, Request, Target};
use common::{HOST, bodies::*, connect, grant, text};
use http::HeaderMap;
use serde_json::json;

#[test]
fn graphql_is_judged_by_the_real_root_fields_of_the_chosen_operation() {
    let grant = grant(&[
        "access: full",
        "path: /graphql, protocol: graphql, rules: [{allow: {operation_type: query, fields: [a, 'b*']}}]",
    ]);
    let chosen =
        |name| format!("POST /graphql\n\n{}", json!({"query": "query A {a} mutation B {a}", "operationName": name}));
    assert_causes(
        &grant,
        &[
            (
                None,
                &[
                    &query("{x: a {c} ... on Query {bb}}"),
                    &query("{...F} fragment F on Q {a ...F}"),
                    &chosen("A"),
                    "PUT /other",
                ],
            ),
            (
                Some(OperationNotAllowed),
                &[&query("{a: c(k: \"hunter2\")}"), &query("{a ... {c}}"), &chosen("B"), "GET /graphql?query={c}"],
            ),
            (
                Some(MalformedBody),
                &[
                    &chosen(""),
                    &query("{a hunter2("),
                    &query("{...F}"),
                    &query(&"{a".repeat(500)),
                    "POST /graphql\n\n[]",
                    "PUT /graphql",
                ],
            ),
        ],
    );
}

#[test]
fn a_graphql_document_past_its_limits_is_refused() {
    let grant = grant(&["path: /graphql, protocol: graphql, access: read-only"]);
    let wide = |fields| query(&format!("{{{}}}", "a ".repeat(fields)));
    let deep = |levels| query(&("{a".repeat(levels) + &"}".repeat(levels)));
    // White space is a token too.
    assert_causes(&grant, &[(None, &[&wide(9_990), &deep(128)]), (Some(MalformedBody), &[&wide(10_000), &deep(129)])]);
}

#[test]
fn what_a_server_could_read_otherwise_is_refused_even_under_audit() {
    let grant = grant(&["access: full", "path: /graphql, protocol: graphql, access: read-only, enforcement: audit"]);
    let body = r#"{"query":"{a}","variables":{"x":"&query=mutation{b}"}}"#;
    let with = |header| format!("POST /graphql\n{header}\n\n{body}");
    let ambiguous: &[&str] = &[
        "POST /graphql\n\n{\"query\":\"{a}\",\"variables\":{\"hunter2\":1,\"hunter\\u0032\":2}}",
        "POST /graphql\n\n{\"query\":\"{a}\",\"QUERY\":\"mutation {b}\"}",
        "POST /graphql\n\n{\"query\":\"{a}\",\"extenſions\":{}}",
        &format!("POST /graphql?query=b\n\n{body}"),
        &with("content-type: application/x-www-form-urlencoded"),
        &with("content-type: application/json; charset=utf-7"),
        &with("content-encoding: br"),
        &with("connection: Content-Type"),
        &with("x_http_method_override: GET"),
        &query("{...F} fragment F on Q {a} fragment F on Q {b}"),
        &query("{a #\u{2028} b\n}"),
        "GET /graphql?query={a}&query={b}",
        "GET /graphql?query={a}&x=1;query={b}",
        "GET /graphql?query={a}&query[]={b}",
        "POST /GraphQL/",
        "POST /graphql%3Bx",
    ];
    assert_causes(&grant, &[(Some(Ambiguous), ambiguous), (Some(BodyTooLarge), &[&query(&" ".repeat(65_536))])]);
    let batch = |count| format!("POST /graphql\n\n{}", json!(vec![json!({"query": "{a}"}); count]));
    assert_causes(&grant, &[(None, &[&batch(1_000)]), (Some(BodyTooLarge), &[&batch(1_001)])]);
    assert!(rule(&grant, &query("mutation {b}")).verdict.unwrap().audited().is_some());
    assert!(!rule(&grant, "GET /graphql?query={a}\nupgrade: websocket").is_plain);
}

#[test]
fn the_opening_of_a_graphql_socket_carries_no_operation() {
    let grant =
        grant(&["protocol: websocket, rules: [{allow: {method: GET, path: /}}, {allow: {operation_type: query}}]"]);
    assert_causes(
        &grant,
        &[(None, &["GET /?a=b\nupgrade: websocket"]), (Some(Ambiguous), &["GET /?query={a}\nupgrade: websocket"])],
    );
}

#[test]
fn a_persisted_query_runs_only_if_it_is_registered_or_sent_along() {
    let registry = "protocol: graphql, access: read-only, graphql_persisted_queries: {q: {operation_type: query}, m: {operation_type: mutation}}";
    let stored = |hash: &str, query: Option<&str>| {
        format!("POST /\n\n{}", json!({"query": query, "extensions": {"persistedQuery": {"sha256Hash": hash}}}))
    };
    let own = stored(&hex::encode(<sha2::Sha256 as sha2::Digest>::digest("{a}")), Some("{a}"));
    assert_causes(&grant(&[registry]), &[(None, &[&own]), (Some(OperationNotAllowed), &[&stored("q", None)])]);
    let denied: &[&str] = &[&stored("m", None), &stored("x", None), &stored("m", Some("{a}")), "GET /?id=q&doc_id=m"];
    assert_causes(
        &grant(&[&format!("{registry}, persisted_queries: allow_registered")]),
        &[(None, &[&stored("q", None), "GET /?documentId=q"]), (Some(OperationNotAllowed), denied)],
    );
}

#[test]
fn an_allow_needs_every_value_of_an_argument_and_a_deny_any() {
    let grant = grant(&["protocol: mcp, rules: [{allow: {method: tools/call, tool: read, arguments: {file.path: '/work/**'}}},
        {allow: {method: 'tools/*', params: {name: 'run*'}}}],
        deny_rules: [{method: tools/call, tool: '*', arguments: {in: {any: ['/etc/*', '1']}}}, {method: tools/call, tool: 'run_x*'}]"]);
    let read = |file: &str| call("read", &format!(r#"{{"file":{file}}}"#));
    let run = |arguments| call("run", arguments);
    assert_causes(
        &grant,
        &[
            (None, &[&read(r#"{"path":["/work/hunter2","/work/a/b.c"]}"#), &run("null"), &run(r#"{"in":"/tmp"}"#)]),
            (
                Some(OperationNotAllowed),
                &[
                    &read("{}"),
                    &read(r#"{"path":[]}"#),
                    &read(r#"{"path":["/work/a","/hunter2"]}"#),
                    &read(r#"{"path":"/work/../a"}"#),
                    &read(r#"{"path":"/work/a","Path":"/a"}"#),
                    &read(r#"[{"path":"/work/a"},{}]"#),
                    &call("run a", "{}"),
                ],
            ),
            (
                Some(DenyRule),
                &[&run(r#"{"IN":["/tmp/..//etc/a/hunter2"]}"#), &run(r#"{"in":1.0}"#), &call("run_X.y", "{}")],
            ),
            (Some(DenyRule), &[&call("run_x", "{}").replace("\"id\":1,", "")]),
            (
                Some(Ambiguous),
                &[&run("{}").replace("tools/call", "Tools/Call"), &run("{}").replacen('\n', "\nmcp-name: read\n", 1)],
            ),
        ],
    );
    let listed = ["read", "run", "run_x", "other"].map(|tool| grant.lists_tool(&Target::parse("/mcp").unwrap(), tool));
    assert_eq!(listed, [true, true, false, false]);
}

#[test]
fn only_mcp_has_answers_an_event_stream_and_versions() {
    let (answer, stream) =
        ("POST /\n\n{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":null}", "GET /\naccept: text/event-stream");
    let ping =
        |version| format!("POST /\nmcp-protocol-version: {version}\n\n{{\"jsonrpc\":\"2.0\",\"method\":\"ping\"}}");
    let mcp = grant(&["protocol: mcp, mcp: {versions: [2025-11-25]}, rules: [{allow: {method: ping}}]"]);
    assert_causes(
        &mcp,
        &[
            (None, &[answer, stream, &ping("2025-11-25")]),
            (Some(OperationNotAllowed), &[&ping("2025-06-18")]),
            (Some(RequestNotAllowed), &["GET /", "DELETE /"]),
        ],
    );
    assert!(rule(&mcp, stream).may_list_tools);
    let rpc = grant(&["protocol: json-rpc, rules: [{allow: {method: '*'}}]"]);
    assert_causes(&rpc, &[(Some(MalformedBody), &[answer]), (Some(RequestNotAllowed), &[stream])]);
}

#[test]
fn only_git_rules_allow_a_push_and_no_spelling_slips_past_them() {
    let grant = grant(&[
        "path: '/o/**', access: full",
        "protocol: git, access: read-write, deny_rules: [{operation: push, repository: o/a.git, ref: 'refs/heads/ma*'}]",
    ]);
    let to = |path: &str| push(path, '2', "refs/heads/main");
    let at = |new, name| push("/o/a.git/git-receive-pack", new, name);
    assert_causes(
        &grant,
        &[
            (
                None,
                &[
                    &at('2', "refs/heads/b"),
                    &to("/o/b/git-receive-pack"),
                    "POST /o/a/git-receive-pack\n\n0000",
                    "GET /o/a/releases",
                ],
            ),
            (
                Some(DenyRule),
                &[&to("/o/A/git-receive-pack"), &to("/o/a.git/.git/git-receive-pack"), &at('2', "refs/heads/ma/x")],
            ),
            (Some(OperationNotAllowed), &[&at('0', "refs/heads/b")]),
            (
                Some(MalformedBody),
                &[
                    &to("/o/a/git-receive-pack/"),
                    &to("/o/a/GIT-RECEIVE-PACK"),
                    &to("/o%2Fa/git-receive-pack"),
                    &to("/o/a/git-receive-pack/git-upload-pack"),
                    &at('2', "refs/heads/b/../main"),
                    &at('2', "main"),
                    &at('2', "refs/heads/b").replace("0000PACK", ""),
                ],
            ),
        ],
    );
    let (target, headers) = (&Target::parse("/o/a/git-receive-pack").unwrap(), &HeaderMap::new());
    let mut appetite = grant.appetite(Request { method: "POST", target, headers, upgrades: false }).unwrap();
    assert_eq!([&b"0005a00"[..], b"0005a0000"].map(|read| appetite.is_sated(read)), [false, true]);
}

#[test]
fn the_fix_for_an_operation_allows_it() {
    for (keys, request) in [
        ("path: /graphql, protocol: graphql, access: read-only", query("mutation {a b}")),
        ("protocol: mcp, rules: [{allow: {method: ping}}]", call("a.b", "{}")),
        ("protocol: git, access: read-only", push("/o/it's/git-receive-pack", '0', "refs/heads/{a}")),
    ] {
        let fix = rule(&grant(&[keys]), &request).verdict.unwrap_err().fix();
        let endpoint = fix.split_once(": {").unwrap().1.strip_suffix('}').unwrap();
        assert_causes(
            &connect(&Policy::parse(&text(&[endpoint])).unwrap(), HOST, 443).unwrap(),
            &[(None, &[&request])],
        );
    }
}

#[test]
fn a_request_spends_the_budget_of_every_rule_that_allows_it() {
    let with = |budget: &str, keys: [&str; 2]| {
        let endpoints = keys.map(|keys| format!("host: {HOST}, port: 443, {keys}"));
        Policy::parse(&text(&[&endpoints[0], &endpoints[1]]).replace("r1: {", &format!("r1: {{budget: {budget}, ")))
    };
    let keys = ["access: full", "access: read-only"];
    let grant = connect(&with("{requests: '5', per: 1M, upload_bytes: 2 KiB}", keys).unwrap(), HOST, 443).unwrap();
    let budgets = |line| rule(&grant, line).verdict.unwrap().budgets().to_vec();
    let budget = &budgets("GET /")[0];
    assert_eq!((budget.requests, budget.upload_bytes), (Some((5, std::time::Duration::from_secs(60))), Some(2048)));
    assert!(budgets("POST /").is_empty());
    for bad in ["{}", "~", "{requests: 5}", "{requests: 0, per: 1s}", "{requests: 1, per: 60}", "{upload_bytes: -1}"] {
        assert_eq!(with(bad, keys).unwrap_err().line, 4, "{bad}");
    }
    assert!(with("{upload_bytes: 1}", ["", ""]).unwrap_err().message.contains("only what is inspected"));
}

#[test]
fn among_many_rules_on_one_host_each_keeps_its_own_paths() {
    let keys =
        |n| format!("rules: [{{allow: {{method: GET, path: '/{n}/**'}}}}, {{allow: {{method: PUT, path: '/{n}*'}}}}]");
    let keys: Vec<_> = (0..120).map(keys).collect();
    let grant = grant(&keys.iter().map(String::as_str).collect::<Vec<_>>());
    let by = |line: String| rule(&grant, &line).verdict.map(|allowed| allowed.rule().to_owned()).ok();
    for n in 0..130 {
        assert_eq!(by(format!("GET /{n}/a")), (n < 120).then(|| format!("r{n}")));
        assert_eq!(by(format!("PUT /{n}x")), Some(format!("r{}", &n.to_string()[..1])));
    }
}
