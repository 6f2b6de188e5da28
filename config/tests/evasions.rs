//! Other endpoints, spellings and encodings do not get a request past a deny.

mod common;

use agent_box_config::{Begun, Cause::*, Target};
use common::{assert_verdicts, bodies::*, grant};
use serde_json::json;

const REST: &str = "path: '/**', access: read-write";
const NO_WIPE: &str = "deny_rules: [{operation_type: mutation, fields: [wipe]}]";
const MCP: &str = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}";

fn subscribe(query: &str) -> Vec<u8> {
    json!({"type": "subscribe", "id": "1", "payload": {"query": query}}).to_string().into()
}

#[test]
fn a_more_literal_rest_path_leaves_denies_on_bodies_in_force() {
    let graphql = format!("protocol: graphql, access: read-only, {NO_WIPE}");
    let grant = grant(&[&graphql, &format!("{MCP}, deny_rules: [{{tool: wipe}}]"), REST]);
    let wipe = query("mutation{wipe}");
    let upload = format!("PUT /a\ncontent-type: image/png\n\n{}", "x".repeat(70_000));
    let plain = "POST /a\n\n{\"id\":1,\"query\":\"cats\",\"method\":\"card\"}";
    let form = "POST /a\ncontent-type: application/x-www-form-urlencoded\n\nquery=mutation%7Bwipe}";
    assert_causes(
        &grant,
        &[
            (None, &[&query("mutation{star}"), &call("read", "{}"), "GET /a?query=cats&id=1", plain, &upload]),
            (Some(DenyRule), &[&wipe, &call("wipe", "{}"), "GET /a?query=mutation{wipe}"]),
            (Some(Ambiguous), &[&wipe.replace("query", "Query"), form, "POST /a\ncontent-encoding: gzip\n\nx"]),
            (Some(MalformedBody), &[&wipe.replace("\n\n", "\n\n\u{feff}")]),
            (Some(BodyTooLarge), &[&query(&" ".repeat(65_536))]),
        ],
    );
}

#[test]
fn a_more_literal_rest_path_leaves_denies_on_messages_in_force() {
    let grant = grant(&[&format!("protocol: websocket, access: read-only, {NO_WIPE}"), REST]);
    let passes =
        |message: &[u8]| grant.message_ruling(&Target::parse("/a").unwrap(), true, message).unwrap().verdict.is_ok();
    assert!(passes(b"hello") && passes(&subscribe("mutation{star}")) && !passes(&subscribe("mutation{wipe}")));
}

#[test]
fn capitals_in_an_endpoints_path_open_no_way_around_it() {
    let git = "path: '/MyOrg/**', protocol: git, access: read-only, deny_rules: [{operation: push, repository: '**'}]";
    let to = |org| push(&format!("/{org}/app.git/git-receive-pack"), '2', "refs/heads/main");
    assert_causes(
        &grant(&["access: read-write", git, "path: /GraphQL/, protocol: graphql, access: read-only"]),
        &[
            (None, &[&to("other"), "GET /myorg/app"]),
            (Some(Ambiguous), &[&to("myorg"), &to("MYORG"), &query("mutation{a}")]),
        ],
    );
    assert_causes(
        &grant(&["protocol: git, access: full", git]),
        &[(None, &[&to("other")]), (Some(DenyRule), &[&to("myorg")])],
    );
}

#[test]
fn a_denied_fetch_is_denied_in_the_dumb_protocol() {
    let git = "protocol: git, access: read-only, deny_rules: [{operation: fetch, repository: org/secret}]";
    assert_verdicts(
        &grant(&["access: read-only", git]),
        &["GET /org/app.git/HEAD", "GET /org/app/objects/info/packs", "GET /org/secret/issues"],
        &[
            "GET /org/secret.git/HEAD",
            "HEAD /org/Secret/objects/ab/cd",
            "GET /org/secret/.git/config",
            "GET /org/secret%2FHEAD",
        ],
    );
}

#[test]
fn a_deny_sees_json_in_strings_and_coerced_booleans() {
    let denies =
        ["paths: '/etc/*'", "opts.mode: wipe", "force: 'true'"].map(|it| format!("{{tool: t, arguments: {{{it}}}}}"));
    let grant = grant(&[&format!("{MCP}, deny_rules: [{}]", denies.join(", "))]);
    let cases = [
        (
            None,
            json!({"paths": ["[\"/tmp\"]", "[draft"], "opts": ["{\"mode\":\"keep\"}", "wipe"], "force": [0, "no", 2]}),
        ),
        (
            Some(DenyRule),
            json!({
                "paths": [r#"["\/etc/passwd"]"#, r#"["/etc/passwd", NaN]"#, r#"["\ud800", "/etc/a"]"#],
                "opts": [r#" {"mode":"wipe"}"#],
                "force": [1, 1.0, "1", "yes", "ON", "True", "t"],
            }),
        ),
    ];
    for (cause, arguments) in cases {
        for (name, values) in arguments.as_object().unwrap() {
            for value in values.as_array().unwrap() {
                assert_causes(&grant, &[(cause, &[&call("t", &json!({ name: value }).to_string())])]);
            }
        }
    }
}

#[test]
fn members_that_the_protocol_lacks_are_refused() {
    for (keys, members) in [
        ("protocol: graphql, access: read-only", r#""query":"{a}","variables":{},"operationName":null"#),
        (MCP, r#""jsonrpc":"2.0","id":1,"result":{}"#),
        (MCP, r#""jsonrpc":"2.0","id":1,"method":"ping","params":{}"#),
    ] {
        let with = |more| format!("POST /issues\n\n{{{members}{more}}}");
        assert_causes(&grant(&[keys]), &[(None, &[&with("")]), (Some(MalformedBody), &[&with(r#","hunter2":1"#)])]);
    }
}

#[test]
fn a_batch_counts_as_its_members() {
    let batch = format!("POST /\n\n{}", json!(vec![json!({"jsonrpc": "2.0", "method": "ping"}); 3]));
    assert_eq!(rule(&grant(&[MCP]), &batch).verdict.unwrap().requests(), 3);
}

#[test]
fn what_a_socket_has_begun_is_judged_again() {
    let allowing = |fields| {
        grant(&[&format!(
            "protocol: websocket, rules: [{{allow: {{operation_type: subscription, fields: [{fields}]}}}}]"
        )])
    };
    let (target, any, mut begun) = (&Target::parse("/").unwrap(), allowing("'*'"), Begun::default());
    let begin = |begun: &mut Begun, field: &str| {
        let message = subscribe(&format!("subscription {{{field}}}"));
        begun.add(&any.message_ruling(target, true, &message).unwrap().verdict.unwrap());
    };
    (0..600).for_each(|_| begin(&mut begun, "a"));
    assert!(allowing("a").check_begun(target, &begun).is_ok() && allowing("b").check_begun(target, &begun).is_err());
    (0..600).for_each(|n| begin(&mut begun, &format!("a{n}")));
    assert!(any.check_begun(target, &begun).is_err());
}

#[test]
fn a_push_past_the_limit_of_its_commands_is_refused() {
    let one = push("/r/git-receive-pack", '2', "refs/heads/a").replace("0000PACK", "");
    let line = format!("0062{} {} refs/heads/b", "1".repeat(40), "2".repeat(40));
    let of = |refs| format!("{one}{}0000PACK", line.repeat(refs));
    let (fits, is_over) = (of(10_000), of(11_000));
    assert_causes(&grant(&["protocol: git, access: full"]), &[(None, &[&fits]), (Some(BodyTooLarge), &[&is_over])]);
}

#[test]
fn a_binary_message_needs_what_text_needs() {
    let target = &Target::parse("/a").unwrap();
    let denying = "protocol: websocket, access: read-write, deny_rules: [{method: WEBSOCKET_TEXT, path: /a}]";
    for (endpoints, is_allowed) in [
        (&["protocol: websocket, access: read-write"][..], true),
        (&["protocol: websocket, access: read-only"], false),
        (&[denying], false),
        (&[denying, REST], false),
    ] {
        assert_eq!(grant(endpoints).message_ruling(target, false, b"a").unwrap().verdict.is_ok(), is_allowed);
    }
}
