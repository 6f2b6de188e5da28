//! Rules on JSON-RPC and MCP calls.

use serde_saphyr::Spanned;

use super::{Effect, Kind, Names, arguments::Argument, required};
use crate::{
    Error,
    action::{CALL_TOOL, Call},
    glob::{self, Syntax},
    policy::{protocol::Options, schema, yaml::Located},
};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// `None` is any.
#[derive(Clone, Debug)]
pub struct CallMatcher {
    pub method: Option<Names>,
    pub tool: Option<Names>,
    pub arguments: Vec<Argument>,
}

pub fn compile_json_rpc(raw: &Spanned<schema::Matcher>, effect: Effect) -> Result<(Kind, String), Error> {
    let text = required(raw, "method", &raw.value.method)?;
    let method = match text.value.as_str() {
        "*" => None,
        name if name.is_empty() || name.contains(WILDCARDS) => {
            return Err(text.error("a JSON-RPC rule takes one exact method, or \"*\" for all"));
        }
        name => Some(Names::compile(text, &[glob::escape(name)], Syntax::AllowedValue, effect)?),
    };
    Ok((Kind::Call(CallMatcher { method, tool: None, arguments: Vec::new() }), text.value.clone()))
}

pub fn compile_mcp(
    spanned: &Spanned<schema::Matcher>,
    effect: Effect,
    options: &Options,
) -> Result<(Kind, String), Error> {
    let raw = &spanned.value;
    if let (Some(tool), Some(_)) = (&raw.tool, &raw.params) {
        return Err(tool.error("`tool` and `params.name` say the same; keep one of them"));
    }
    let tools = raw.tool.as_ref().or(raw.params.as_ref().map(|params| &params.name));
    let method = match &raw.method {
        None if options.allows_all_methods => None,
        Some(text) if options.allows_all_methods && text.value == "*" => None,
        text => Some(mcp_method(required(spanned, "method", text)?, effect)?),
    };
    let mut summary = raw.method.as_ref().map_or(tools.map_or("*", |_| CALL_TOOL), |text| &text.value).to_owned();
    let mut matcher = CallMatcher { method, tool: None, arguments: Vec::new() };
    if let Some(tools) = tools {
        if matcher.method.as_ref().is_some_and(|method| !method.matches(CALL_TOOL)) {
            return Err(tools.error("only `tools/call` has a tool; write `method: tools/call`, or remove this"));
        }
        if !options.strict_tool_names && tools.value.0.iter().any(|tool| tool.contains(WILDCARDS)) {
            return Err(tools.error("a wildcard needs `strict_tool_names`; list exact tools, or remove that `false`"));
        }
        matcher.tool = Some(Names::compile(tools, &tools.value.0, Syntax::AllowedValue, effect)?);
        summary.extend([" ", &tools.value.0.join(" ")]);
    }
    if let Some(arguments) = &raw.arguments {
        if tools.is_none() || arguments.value.is_empty() {
            return Err(arguments.error("`arguments` needs a `tool` beside it, and at least one argument's name"));
        }
        for (name, patterns) in &arguments.value {
            summary.extend([if matcher.arguments.is_empty() { " with certain " } else { " and " }, name]);
            matcher.arguments.push(Argument::compile(name, patterns, effect)?);
        }
    }
    Ok((Kind::Call(matcher), summary))
}

fn mcp_method(text: &schema::Text, effect: Effect) -> Result<Names, Error> {
    if text.value.is_empty() || (text.value.contains(WILDCARDS) && !text.value.starts_with("tools/")) {
        return Err(text.error(
            "an MCP rule takes one exact method, or a glob under `tools/`; for all, set `allow_all_known_mcp_methods`",
        ));
    }
    Names::one(text, Syntax::AllowedValue, effect)
}

impl CallMatcher {
    pub fn matches(&self, effect: Effect, call: &Call) -> bool {
        self.method.as_ref().is_none_or(|names| names.matches(&call.method))
            && self.tool.as_ref().is_none_or(|names| call.tool.as_ref().is_some_and(|tool| names.matches(tool)))
            && self.arguments.iter().all(|argument| match &call.arguments {
                Some(given) => argument.matches(effect, given),
                None => effect == Effect::Allow,
            })
    }
}
