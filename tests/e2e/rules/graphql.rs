//! GraphQL, by curl and over WebSocket.

use super::{Origin, assert_logged, assert_no_value_recorded};

#[test]
fn only_allowed_operations_reach_the_server_however_they_are_written() {
    let origin = Origin::start();
    let test_box = origin.allowing(&[
        "access: read-write",
        "path: /graphql, protocol: graphql, persisted_queries: allow_registered,
         graphql_persisted_queries: {abc: {operation_type: query, fields: [viewer]}},
         rules: [{allow: {operation_type: query, fields: [viewer]}}, {allow: {operation_type: mutation}}],
         deny_rules: [{operation_type: mutation, fields: [wipe]}]",
    ]);
    let denied = |words| [r#"{"errors":[{"#, words, " 403"];
    origin.answers(
        &test_box,
        &[
            (r#"$URL/graphql --json '{"query":"query Me {viewer}","variables":{"a":"hunter2"}}'"#, &["viewer", " 200"]),
            (r#"$URL/graphql --http1.1 -d '{"query":"mutation {star}"}'"#, &["star", " 200"]),
            ("$URL/graphql -G --data-urlencode 'query={viewer}'", &["viewer", " 200"]),
            (r#"$URL/graphql --json '{"documentId":"abc"}'"#, &["viewer", " 200"]),
            (r#"$URL/graphql --json '{"documentId":"abd"}'"#, &denied("not registered")),
            (r#"$URL/graphql --json '{"query":"{viewer: secrets(a: \"hunter2\")}"}'"#, &denied("query {secrets}")),
            (r#"$URL/graphql --json '{"query":"mutation {...F} fragment F on Mutation {wipe}"}'"#, &denied("denies")),
            (r#"$URL/graphql --json '[{"query":"{viewer}"},{"query":"mutation {wipe}"}]'"#, &denied("}]},{\"errors")),
            ("$URL/graphql -G --data-urlencode 'query=mutation {wipe}'", &denied("denies")),
            (r#"$URL/graphql --json '{"query":"{viewer}","query":"mutation {wipe}"}'"#, &denied("repeats a key")),
            (r#"$URL/graphql --json '{"query":"{viewer}"}' -H 'Content-Encoding: gzip'"#, &denied("encoded")),
            (r#"$URL/graphql --json "{\"query\":\"{viewer}\"}$(printf %70000s)""#, &denied("65536 bytes")),
            (r#"$URL/graphql/ --json '{"query":"mutation {wipe}"}'"#, &["another protocol", " 403"]),
        ],
    );
    assert_eq!(origin.ran(), "viewer, star, viewer, viewer");
    assert_logged(&test_box, &["allowed POST", "for query Me {viewer}"]);
    assert_logged(&test_box, &["denied  GET", "for mutation {wipe}"]);
    assert_no_value_recorded(&test_box);
}

#[test]
fn an_operation_on_a_websocket_is_refused_and_the_socket_lives_on() {
    let origin = Origin::start();
    let test_box = origin.allowing(&[
        "protocol: websocket, rules: [{allow: {method: GET, path: /graphql}}, {allow: {operation_type: query}}]",
    ]);
    origin.sh(&test_box, "client graphql").ok();
    assert_eq!(origin.ran(), "viewer");
    assert_logged(&test_box, &["denied  WEBSOCKET_TEXT", "for mutation {wipe}"]);
}
