//! Rules on the arguments of an MCP tool.

use std::borrow::Cow;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Effect, Names};
use crate::{Error, glob::Syntax, policy::schema::Globs, text::folds_to};

#[derive(Debug)]
pub struct Argument {
    /// Dots lead into objects.
    pub name: String,
    pub values: Names,
}

impl Argument {
    pub fn compile(name: &str, patterns: &Spanned<Globs>, effect: Effect) -> Result<Self, Error> {
        Ok(Self { name: name.into(), values: Names::compile(patterns, &patterns.value.0, Syntax::Path, effect)? })
    }

    /// An allow needs every value that a server could find under the name, and a deny any.
    pub fn matches(&self, effect: Effect, arguments: &Value) -> bool {
        let mut found = Vec::new();
        let is_present = find(arguments, &self.name, &mut found);
        match effect {
            Effect::Allow => is_present && found.into_iter().all(|value| self.allows(value)),
            Effect::Deny => found.into_iter().any(|value| self.denies(value)),
        }
    }

    fn allows(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => !items.is_empty() && items.iter().all(|item| self.allows(item)),
            Value::Object(_) => false,
            _ => {
                let text = text(value);
                // `/work/../etc` is not under `/work`.
                self.values.matches(&text) && !text.split(['/', '\\']).any(|segment| segment == "..")
            }
        }
    }

    fn denies(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| self.denies(item)),
            Value::Object(members) => members.values().any(|member| self.denies(member)),
            _ => self.values.matches(&text(value)) || self.values.matches(&resolved(&text(value))),
        }
    }
}

/// Collects what lies under `name` in any letter case. Tells whether it is there as written, in each item of a list.
fn find<'a>(value: &'a Value, name: &str, found: &mut Vec<&'a Value>) -> bool {
    match value {
        Value::Array(items) => items.iter().filter(|item| find(item, name, found)).count() == items.len().max(1),
        Value::Object(members) => {
            let splits = name.match_indices('.').map(|(dot, _)| (&name[..dot], Some(&name[dot + 1..])));
            let mut is_present = false;
            for (first, rest) in splits.chain([(name, None)]) {
                for (key, member) in members.iter().filter(|(key, _)| folds_to(key, first)) {
                    found.extend(rest.is_none().then_some(member));
                    is_present |= rest.is_none_or(|rest| find(member, rest, found)) && key == first;
                }
            }
            is_present
        }
        _ => false,
    }
}

/// `1`, `1.0` and `1e0` read alike.
fn text(value: &Value) -> Cow<'_, str> {
    match (value.as_str(), value.as_f64().filter(|_| value.is_f64())) {
        (Some(text), _) => text.into(),
        (_, Some(float)) => float.to_string().into(),
        _ => value.to_string().into(),
    }
}

/// The value as a file system would read it, links aside.
fn resolved(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, segments.join("/"))
}
