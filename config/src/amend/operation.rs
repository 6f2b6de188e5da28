//! A denied GraphQL, JSON-RPC, MCP, WebSocket or git operation, of which a record holds only the fix.

use serde_json::{Value, json};

use super::{RULES, Refusal, Wish, document, limits};
use crate::{Policy, Target, policy::rest::Rest, printable};

/// Kept from the denying endpoint, so that the new one reads and enforces alike.
const SETTINGS: [&str; 4] = ["enforcement", "graphql_max_body_bytes", "json_rpc", "mcp"];

/// The endpoint that a denial's fix proposes.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(super) target: Target<'static>,
    endpoint: Value,
}

impl Operation {
    /// `None` unless `fix` adds to `rule` an endpoint that spells the operation out.
    pub fn from_fix(rule: &str, fix: &str, target: Target<'static>) -> Option<Self> {
        let text = fix.strip_prefix(&format!("in policy.yaml, add to {RULES}.{}.endpoints: ", printable(rule)))?;
        // A name was cut or escaped for display.
        if text.contains("...'") || text.contains("\\u{") {
            return None;
        }
        let endpoint = document(text)?;
        let allow = endpoint["rules"][0]["allow"].as_object()?;
        let is_any_field = allow.contains_key("operation_type") && !allow.contains_key("fields");
        (!is_any_field && endpoint["protocol"].is_string()).then_some(Self { target, endpoint })
    }

    /// Whether `rest` has the proposed protocol and `path`.
    fn is_like(&self, rest: &Rest) -> bool {
        self.endpoint["protocol"] == rest.protocol.as_str()
            && self.endpoint["path"].as_str() == rest.path.as_ref().map(|scope| scope.pattern.as_str())
    }

    /// The key of a live rule of the program's that has the proposed allow.
    pub(super) fn allowed_by(&self, policy: &Policy, wish: &Wish) -> Result<Option<String>, Refusal> {
        let alone = json!({ "version": 1, RULES: { "new": { "endpoints": [self.endpoint] } } });
        let alone = Policy::parse(&alone.to_string()).map_err(|error| Refusal::Unwritable(error.message))?;
        let proposed = alone.network.rules.iter().flat_map(|rule| &rule.endpoints).flat_map(|it| &it.rest);
        let proposed: Vec<_> = proposed.flat_map(Rest::allow_rules).map(|allow| &allow.summary).collect();
        let has = |rest: &Rest| self.is_like(rest) && rest.allow_rules().iter().any(|it| proposed == [&it.summary]);
        let mut own = limits::neighbours(policy, wish).filter(|it| limits::admits(policy, it, wish));
        Ok(own.find(|it| it.expired.is_none() && it.rest.as_ref().is_some_and(has)).map(|it| it.rule.to_string()))
    }

    /// The endpoint to add. It has the twin's protocol and `path`, so it changes how no request is read.
    pub(super) fn endpoint(&self, policy: &Policy, document: &Value, wish: &Wish) -> Result<Value, Refusal> {
        let mut own = limits::neighbours(policy, wish).filter(|it| limits::is_own(policy, it, wish));
        let twin = own.find(|it| it.rest.as_ref().is_some_and(|rest| self.is_like(rest))).ok_or_else(|| {
            Refusal::Unwritable("the program has no endpoint with this protocol and `path`; add one by hand".into())
        })?;
        let (mut endpoint, written) = (self.endpoint.clone(), limits::written(policy, document, twin));
        for (key, value) in SETTINGS.into_iter().filter_map(|key| Some((key, written.get(key)?))) {
            endpoint[key] = value.clone();
        }
        if let Some(mcp) = endpoint.get_mut("mcp").and_then(Value::as_object_mut) {
            mcp.remove("allow_all_known_mcp_methods");
        }
        if let Some(keys) = endpoint.as_object_mut() {
            keys.retain(|_, value| !value.is_null() && *value != json!({}));
        }
        Ok(endpoint)
    }
}
