//! Writes a rule as YAML or as JSON. Every string is quoted, so no text of a workload's becomes syntax.

use serde_json::{Map, Value};

/// These keys come first, as they do in a rule that a person writes.
const FIRST: [&str; 7] = ["endpoints", "host", "port", "method", "path", "rules", "requests"];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Block,
    /// Also valid in YAML's flow style.
    Json,
}

impl Style {
    /// One entry of a mapping: a line for each key, down to lists, and in block style one for each of their entries.
    pub fn lines(self, key: &str, value: &Value, step: &str) -> Vec<String> {
        let key = self.key(key);
        let (opening, inner, closing): (_, Vec<_>, _) = match (self, value) {
            (Self::Block, Value::Object(map)) => {
                ("", ordered(map).flat_map(|(key, value)| self.lines(key, value, step)).collect(), None)
            }
            (Self::Block, Value::Array(list)) => ("", list.iter().flat_map(|it| self.item(it, step)).collect(), None),
            (Self::Json, Value::Object(map)) => {
                let entries: Vec<_> =
                    ordered(map).map(|(key, value)| self.lines(key, value, step).join("\n")).collect();
                (" {", entries.join(",\n").lines().map(String::from).collect(), Some("}".into()))
            }
            _ => return vec![format!("{key}: {}", self.value(value))],
        };
        let inner = inner.into_iter().map(|line| format!("{step}{line}"));
        std::iter::once(format!("{key}:{opening}")).chain(inner).chain(closing).collect()
    }

    /// One entry of a list in block style. An endpoint with several `rules` gets a line for each.
    fn item(self, entry: &Value, step: &str) -> Vec<String> {
        let Some(map) = entry.as_object().filter(|_| !entry["rules"][1].is_null()) else {
            return vec![format!("- {}", self.value(entry))];
        };
        let lines = ordered(map).flat_map(|(key, value)| self.lines(key, value, step));
        lines.enumerate().map(|(at, line)| format!("{} {line}", if at == 0 { '-' } else { ' ' })).collect()
    }

    /// One entry of a mapping, as JSON on one line.
    pub fn inline(key: &str, value: &Value) -> String {
        Self::Json.entry(key, value)
    }

    pub fn entry(self, key: &str, value: &Value) -> String {
        format!("{}: {}", self.key(key), self.value(value))
    }

    fn key(self, key: &str) -> String {
        let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(crate::host::is_name_char);
        if self == Self::Block && is_plain { key.into() } else { quoted(key) }
    }

    fn value(self, value: &Value) -> String {
        match value {
            Value::String(text) => quoted(text),
            Value::Array(list) => {
                format!("[{}]", list.iter().map(|entry| self.value(entry)).collect::<Vec<_>>().join(", "))
            }
            Value::Object(map) => {
                format!("{{ {} }}", ordered(map).map(|(k, v)| self.entry(k, v)).collect::<Vec<_>>().join(", "))
            }
            _ => value.to_string(),
        }
    }
}

fn ordered(map: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()));
    entries.into_iter()
}

fn quoted(text: &str) -> String {
    inert(&Value::from(text).to_string())
}

/// Escapes, as JSON does, each character that a terminal would act on or hide instead of showing.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, ' '..='~') || character.escape_debug().len() == 1 {
            shown.push(character);
        } else {
            shown.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    shown
}
