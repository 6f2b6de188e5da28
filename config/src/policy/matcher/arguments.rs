//! Rules on the arguments of an MCP tool.

use std::borrow::Cow;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Effect, Names};
use crate::{Error, glob::Syntax, policy::schema::Globs, text::folds_to};

/// What servers take for `true`, and for `false`.
pub const BOOLEANS: [&[&str]; 2] =
    [&["true", "1", "yes", "on", "y", "t"], &["false", "0", "-0", "no", "off", "n", "f"]];
/// JSON within more strings than this matches any deny.
const MAX_STRING_DEPTH: usize = 4;

#[derive(Clone, Debug)]
pub struct Argument {
    /// Dots lead into objects.
    pub name: String,
    pub values: Names,
}

impl Argument {
    pub(super) fn compile(name: &str, patterns: &Spanned<Globs>, effect: Effect) -> Result<Self, Error> {
        Ok(Self { name: name.into(), values: Names::compile(patterns, &patterns.value.0, Syntax::Path, effect)? })
    }

    /// An allow needs every value that a server could find under the name, and a deny any.
    pub fn matches(&self, effect: Effect, arguments: &Value) -> bool {
        if effect == Effect::Deny {
            return self.denies_under(arguments, Some(&self.name), 0);
        }
        let mut found = Vec::new();
        find(arguments, &self.name, &mut found) && found.into_iter().all(|value| self.allows(value))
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

    /// Whether some value under `name`, or anywhere once that is used up, is denied. `depth` counts enclosing strings.
    fn denies_under(&self, value: &Value, name: Option<&str>, depth: usize) -> bool {
        match (value, name) {
            (Value::Array(items), _) => items.iter().any(|item| self.denies_under(item, name, depth)),
            (Value::Object(members), None) => members.values().any(|member| self.denies_under(member, None, depth)),
            (Value::Object(members), Some(name)) => splits(name).any(|(first, rest)| {
                members.iter().any(|(key, member)| folds_to(key, first) && self.denies_under(member, rest, depth))
            }),
            _ => {
                let text = text(value);
                (name.is_none() && self.denies(&text)) || (value.is_string() && self.denies_within(&text, name, depth))
            }
        }
    }

    fn denies(&self, text: &str) -> bool {
        let spellings = BOOLEANS.iter().find(|all| all.iter().any(|it| it.eq_ignore_ascii_case(text.trim())));
        self.values.matches(text)
            || self.values.matches(&resolved(text))
            // Only a boolean has other spellings: a deny of `n*` is none of `0`.
            || spellings.is_some_and(|all| self.values.globs.iter().any(|glob| glob.prefix().eq_ignore_ascii_case(all[0])))
    }

    /// Servers parse a string where they expect a list or an object.
    fn denies_within(&self, text: &str, name: Option<&str>, depth: usize) -> bool {
        match serde_json::from_str::<Value>(text) {
            Ok(inner) => depth == MAX_STRING_DEPTH || self.denies_under(&inner, name, depth + 1),
            // Python reads these, so they could hide any value.
            Err(error) => {
                let is_lenient = ["NaN", "Infinity"].iter().any(|word| text.contains(word))
                    || ["recursion", "out of range", "surrogate", "hex escape"]
                        .iter()
                        .any(|it| error.to_string().contains(it));
                is_lenient && text.trim_start().starts_with(['[', '{'])
            }
        }
    }
}

/// Each way to take a member's key from the start of `name`, with what is left.
fn splits(name: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    name.match_indices('.').map(|(dot, _)| (&name[..dot], Some(&name[dot + 1..]))).chain([(name, None)])
}

/// Collects what lies under `name` in any letter case. Tells whether it is there as written, in each item of a list.
fn find<'a>(value: &'a Value, name: &str, found: &mut Vec<&'a Value>) -> bool {
    match value {
        Value::Array(items) => items.iter().filter(|item| find(item, name, found)).count() == items.len().max(1),
        Value::Object(members) => {
            let mut is_present = false;
            for (first, rest) in splits(name) {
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
