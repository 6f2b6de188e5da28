//! JSON-RPC 2.0 over HTTP, and MCP, which is built on it.

use http::header;
use serde_json::Value;

use super::{
    Fault, Reader, envelope,
    json::{self, Object},
};
use crate::{
    Request,
    action::{Action, CALL_TOOL, Call, LIST_TOOLS},
    decide::dialect::Form,
    policy::protocol::Protocol,
    text::folds_to,
};

const MAX_TOOL_BYTES: usize = 128;
/// What a server assumes of a request that names no version.
const UNNAMED_VERSION: &str = "2025-03-26";

impl Reader<'_> {
    pub(super) fn rpc(&mut self, request: Request, body: &[u8]) -> Result<Vec<Action>, Fault> {
        envelope::check_query_lacks(request.target, &["method", "params"])?;
        if body.is_empty() && ["GET", "HEAD", "OPTIONS", "DELETE"].contains(&request.method) {
            let accepts = request.headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
            let mut kinds = accepts.flat_map(|value| value.split([',', ';'])).map(str::trim);
            let is_stream = request.method == "GET" && kinds.any(|it| it.eq_ignore_ascii_case("text/event-stream"));
            return Ok(vec![if is_stream { Action::McpStream } else { Action::Http }]);
        }
        self.dialect.0 = Form::Rpc { ids: Vec::new(), is_batch: false };
        envelope::check_unencoded(request.headers)?;
        let parsed = self.parse(body).inspect_err(|_| self.dialect.0 = Form::rpc_despite_fault(body))?;
        let members = json::members(&parsed)?;
        let calls = members.iter().filter(|member| member.contains_key("method"));
        let ids = calls.filter_map(|call| call.get("id")).cloned().collect();
        self.dialect.0 = Form::Rpc { ids, is_batch: parsed.is_array() };
        if request.method != "POST" {
            return Err(Fault::malformed("JSON-RPC is sent by POST"));
        }
        envelope::check_json(request.headers, body)?;
        self.members = members.len();
        let read = |member| {
            let action = self.action(request, member)?;
            let own = if matches!(action, Action::McpAnswer) { ["result", "error"] } else { ["method", "params"] };
            json::check_defined(member, |key| ["jsonrpc", "id"].contains(&key) || own.contains(&key)).map(|()| action)
        };
        members.into_iter().map(read).collect()
    }

    fn action(&self, request: Request, message: &Object) -> Result<Action, Fault> {
        if json::string(message, "jsonrpc")? != Some("2.0") {
            return Err(Fault::malformed("it lacks `\"jsonrpc\": \"2.0\"`"));
        }
        let is_mcp = self.protocol == Protocol::Mcp;
        let is_answer = message.contains_key("result") || message.contains_key("error");
        let method = match (json::string(message, "method")?, is_answer) {
            (Some(method), false) if is_name(method) => method,
            (None, true) if is_mcp && message.contains_key("id") => return Ok(Action::McpAnswer),
            _ => return Err(Fault::malformed("it is not a call with a plain `method`")),
        };
        let mut call = Call { method: method.into(), tool: None, arguments: Some(Value::Null) };
        if !is_mcp {
            return Ok(Action::Call(call));
        }
        if [CALL_TOOL, LIST_TOOLS].iter().any(|known| method != *known && folds_to(method, known)) {
            return Err(Fault::ambiguous("its `method` is in another letter case", "have the client use lower case"));
        }
        if method == CALL_TOOL {
            let params = json::object(message, "params")?.ok_or_else(|| Fault::malformed("it names no tool"))?;
            let tool = json::string(params, "name")?.unwrap_or_default();
            self.check_tool_name(tool)?;
            call.tool = Some(tool.into());
            call.arguments = Some(json::object(params, "arguments")?.cloned().into());
        }
        self.check_mcp_headers(request, &call)?;
        Ok(Action::Call(call))
    }

    pub fn check_tool_name(&self, tool: &str) -> Result<(), Fault> {
        if !is_name(tool) {
            return Err(Fault::malformed("it names no tool, or one with control characters or outer spaces"));
        }
        let is_usual = tool.len() <= MAX_TOOL_BYTES && tool.chars().all(crate::host::is_name_char);
        if is_usual || self.endpoints.iter().any(|rest| !rest.options.strict_tool_names) {
            return Ok(());
        }
        let why = format!("its tool's name is not up to {MAX_TOOL_BYTES} letters, digits, `_`, `-` and dots");
        Err(Fault::unlisted(&why, "set `mcp.strict_tool_names: false`"))
    }

    fn check_mcp_headers(&self, request: Request, call: &Call) -> Result<(), Fault> {
        // A gateway may route by these. A name that is not plain ASCII comes encoded.
        let tool = call.tool.as_deref().filter(|tool| tool.is_ascii());
        for (name, judged) in [("mcp-method", Some(call.method.as_str())), ("mcp-name", tool)] {
            if envelope::only(request.headers, name)?.zip(judged).is_some_and(|(sent, judged)| sent != judged) {
                let why = format!("its header {name} disagrees with its body");
                return Err(Fault::ambiguous(why, "have the client send the same in both"));
            }
        }
        let version = envelope::only(request.headers, "mcp-protocol-version")?.unwrap_or(UNNAMED_VERSION);
        let mut lists = self.endpoints.iter().map(|rest| &rest.options.versions).filter(|list| !list.is_empty());
        // `initialize` only proposes a version.
        if call.method != "initialize" && lists.any(|list| !list.iter().any(|listed| listed == version)) {
            return Err(Fault::unlisted("its version of MCP is not listed", "add the client's to `mcp.versions`"));
        }
        Ok(())
    }
}

/// Whether no server would trim or cut it.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(char::is_control)
}
