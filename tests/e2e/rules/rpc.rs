//! JSON-RPC by curl, and MCP between its own SDK's client and server.

use super::{Origin, assert_logged, assert_no_value_recorded};

#[test]
fn a_denied_call_gets_an_error_with_its_id() {
    let origin = Origin::start();
    let test_box = origin
        .allowing(&["protocol: json-rpc, rules: [{allow: {method: '*'}}], deny_rules: [{method: reports.delete}]"]);
    let call =
        |id: &str, method: &str| format!(r#"{{"jsonrpc":"2.0",{id}"method":"reports.{method}","params":["hunter2"]}}"#);
    let post = |body: String| format!("$URL/rpc --json '{body}'");
    let (list, delete) = (call(r#""id":1,"#, "list"), call(r#""id":"b","#, "delete"));
    origin.answers(
        &test_box,
        &[
            (
                &post(format!("[{list},{delete}]")),
                &[r#"[{"#, r#""id":1"#, r#""id":"b""#, "denies reports.delete", " 200"],
            ),
            (&post(delete), &[r#""error":{"#, r#""id":"b""#, " 200"]),
            (&post(call("", "delete")), &[r#""id":null"#, " 403"]),
            (&post(call(r#""id":3,"Method":"reports.delete","#, "list")), &[r#""id":3"#, "letter case"]),
            (&post(list), &[r#""result":"reports.list""#, " 200"]),
        ],
    );
    assert_eq!(origin.ran(), "reports.list");
    assert_no_value_recorded(&test_box);
}

#[test]
fn an_mcp_client_sees_and_calls_only_allowed_tools_with_allowed_arguments() {
    let origin = Origin::start();
    let test_box = origin.allowing(&["protocol: mcp, mcp: {allow_all_known_mcp_methods: true},
        rules: [{allow: {tool: 's*'}}, {allow: {tool: read_file, arguments: {path: '/work/**'}}}],
        deny_rules: [{tool: 'send_*'}]"]);
    origin.sh(&test_box, "client mcp").ok();
    assert_eq!(origin.ran(), "read /work/a.txt, read /work/a.txt");
    assert_logged(&test_box, &["allowed POST", "for tools/call read_file"]);
    assert_logged(&test_box, &["denied  POST", "for tools/call send_email"]);
    assert_no_value_recorded(&test_box);
}
