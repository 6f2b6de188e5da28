//! Tells a request that is plainly not GraphQL or JSON-RPC from one that some server could run as such.

use http::header;
use serde_json::Value;

use super::{Reader, envelope, graphql};
use crate::{
    Request,
    action::Call,
    policy::{
        matcher::{Effect, Kind},
        protocol::Protocol,
    },
    text::folds_to,
};

impl Reader<'_> {
    /// Whether the request may be of this protocol. One that hides what it is may be.
    pub fn could_read(&self, request: Request, body: &[u8]) -> bool {
        if self.is_in_form(request.target.query().unwrap_or_default().as_bytes()) {
            return true;
        }
        if body.is_empty() {
            return false;
        }
        let kinds = request.headers.get_all(header::CONTENT_TYPE).iter();
        let kind = kinds.map(|it| String::from_utf8_lossy(it.as_bytes()).to_lowercase()).collect::<String>();
        if envelope::check_unencoded(request.headers).is_err() {
            return true;
        }
        if self.protocol == Protocol::Graphql {
            let (is_cut, has) = (body.len() > self.limit(), |word| String::from_utf8_lossy(body).contains(word));
            if (kind.contains("graphql") && !kind.contains("json"))
                || (kind.contains("multipart") && (is_cut || has("operations") || has("query")))
                || (kind.contains("urlencoded") && (is_cut || self.is_in_form(body)))
            {
                return true;
            }
        }
        if !kind.contains("json") && !starts_like_json(body) {
            return false;
        }
        let is_recoded = kind.split("charset").skip(1).any(|it| !it.replace(['"', '-'], "").starts_with("=utf8"));
        let Some(parsed) = self.parse(body).ok().filter(|_| !is_recoded) else { return true };
        let items = parsed.as_array().map_or(std::slice::from_ref(&parsed), Vec::as_slice);
        items.iter().filter_map(Value::as_object).flatten().any(|(key, value)| self.is_telling(key, value))
    }

    /// Whether a WebSocket's message may start a GraphQL operation.
    pub fn could_read_message(&self, message: &[u8]) -> bool {
        let starts = |(key, value): (&String, &Value)| {
            folds_to(key, "type") && value.as_str().is_some_and(|it| folds_to(it, "subscribe") || folds_to(it, "start"))
        };
        starts_like_json(message)
            && self.parse(message).ok().is_none_or(|it| it.as_object().is_none_or(|it| it.iter().any(starts)))
    }

    fn is_in_form(&self, form: &[u8]) -> bool {
        let parts = std::iter::once(form).chain(form.split(|byte| *byte == b';'));
        parts.flat_map(form_urlencoded::parse).any(|(key, value)| {
            let key = key.split(['[', ']', ' ']).find(|part| !part.is_empty()).unwrap_or_default();
            self.is_telling(key, &serde_json::from_str(&value).ok().filter(Value::is_object).unwrap_or(value.into()))
        })
    }

    /// Whether a top-level member marks a request of this protocol. `id`, `query` and `method` are common elsewhere.
    fn is_telling(&self, key: &str, value: &Value) -> bool {
        let is = |name| folds_to(key, name);
        if self.protocol != Protocol::Graphql {
            let call = |method: &str| Call { method: method.trim().into(), tool: None, arguments: None };
            let mut denies = self.endpoints.iter().flat_map(|rest| &rest.denies);
            let is_judged = |method: &str| {
                method.to_lowercase().contains("tools/")
                    || denies.any(|it| matches!(&it.kind, Kind::Call(it) if it.matches(Effect::Deny, &call(method))))
            };
            return is("jsonrpc") || (is("method") && value.as_str().is_some_and(is_judged));
        }
        let text = || value.as_str().map_or_else(|| value.to_string(), String::from);
        (is("query") && !value.is_object() && text().contains('{'))
            || (is("extensions") && text().to_lowercase().contains("persistedquery"))
            || (is("id") && self.endpoints.iter().any(|rest| rest.options.registry.contains_key(&text())))
            || graphql::KEYS[4..].iter().copied().any(is)
    }
}

/// Also in UTF-16 or UTF-32, after a byte order mark, and when nothing but padding has been read.
fn starts_like_json(body: &[u8]) -> bool {
    let first = body.iter().find(|byte| !byte.is_ascii_whitespace() && !b"\0\xEF\xBB\xBF\xFE\xFF".contains(byte));
    first.is_none_or(|byte| b"{[".contains(byte))
}
