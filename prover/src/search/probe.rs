//! One request to try, and what the enforcer may read in it.

use config::model::Action;
use http::{HeaderName, HeaderValue};
use serde_json::Value;

use super::requests::Start;
use crate::Sent;

#[derive(Clone)]
pub struct Probe {
    pub start: Start,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    pub padded_to: usize,
    /// What it does under any protocol that reads it, beside [`Action::Http`].
    pub actions: Vec<Action>,
    /// Two probes with one tag, method and form are read alike, so they differ only in the clauses that they match.
    pub tag: String,
}

impl Probe {
    pub fn plain(start: &Start, tag: &str) -> Self {
        let (headers, body, padded_to, actions) = Default::default();
        Self { start: start.clone(), headers, body, padded_to, actions, tag: tag.into() }
    }

    pub fn with_json(self, body: &Value, actions: Vec<Action>) -> Self {
        Self { body: body.to_string(), actions, ..self }
    }

    pub fn sent(self, path: &str) -> Sent {
        let Self { start: Start { method, form, query }, mut headers, body, padded_to, .. } = self;
        headers.extend((!body.is_empty()).then(|| ("content-type", "application/json".into())));
        let header =
            |(name, value): (_, String)| Some((HeaderName::from_static(name), HeaderValue::try_from(value).ok()?));
        let target = if query.is_empty() { path.into() } else { format!("{path}?{query}") };
        Sent {
            method,
            target,
            headers: headers.into_iter().filter_map(header).collect(),
            form,
            body: body.into(),
            padded_to,
        }
    }
}
