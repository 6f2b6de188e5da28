//! Each protocol that the supervisor reads, with messages of a usual size and of ten times that.

use anyhow::Result;
use serde_json::{Value, json};

use crate::nginx::{ORIGIN, SMALL};
use crate::proxy::{self, CLIENT, Client, Leg};
use crate::{Args, grpc, sink, table};

/// Each takes about 30 bytes.
const FIELDS: [usize; 2] = [30, 300];

pub fn report(args: &Args) -> Result<()> {
    table::header(&["direct".into(), "agent-box".into()]);
    grpc::start()?;
    for (protocol, allow) in [
        ("grpc", json!([{"method": "POST", "path": "/*"}])),
        ("rest", json!([{"method": "POST", "path": "/*"}])),
        ("graphql", json!([{"operation_type": "query", "fields": ["repository*"]}])),
        ("json-rpc", json!([{"method": "tools/call"}])),
        ("mcp", json!([{"method": "tools/call", "tool": "search", "arguments": {"path0": "/work/**"}}])),
        ("websocket", json!([{"method": "GET", "path": "/*"}, {"method": "WEBSOCKET_TEXT", "path": "/*"}])),
    ] {
        let is_socket = protocol == "websocket";
        let rules: Vec<_> = allow.as_array().into_iter().flatten().map(|allow| json!({"allow": allow})).collect();
        let (port, judged_as) = match protocol {
            "websocket" => (sink::PORT, protocol),
            "grpc" => (grpc::PORT, "rest"),
            _ => (443, protocol),
        };
        let endpoint = json!({"host": ORIGIN, "port": port, "protocol": judged_as, "rules": rules});
        let new_box = || proxy::for_load(proxy::keyed_box(vec![endpoint.clone()], &[CLIENT]));
        let client = Client { action: if is_socket { "connect" } else { "request" }, ..Client::load(&new_box)? };
        for body in FIELDS.map(|fields| body(protocol, fields).to_string()) {
            let label = format!("{protocol}, {:.0} KB, a second", body.len() as f64 / 1e3);
            let message = match protocol {
                "websocket" => format!("--bytes={} --websocket --connections=32", body.len()),
                "grpc" => format!("--bytes={} --grpc --streams=32", body.len()),
                _ => format!("--bytes={SMALL} --json={body} --connections=32"),
            };
            let flags = format!("{message} --seconds={}", args.seconds);
            client.compare(args, &[Leg::Direct, Leg::AgentBox], &flags, &[(&label, "per_second")])?;
        }
    }
    Ok(())
}

/// With no space in it.
fn body(protocol: &str, fields: usize) -> Value {
    if protocol == "graphql" {
        let field = |n| format!("r{n}:repository(id:{n}){{name,url}}");
        return json!({"query": format!("query{{{}}}", (0..fields).map(field).collect::<String>())});
    }
    let arguments: Value = (0..fields).map(|n| (format!("path{n}"), format!("/work/src/file-{n}.rs"))).collect();
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search", "arguments": arguments}})
}
