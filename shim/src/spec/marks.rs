//! The texts by which a secret is recognised: all of it, and each part that is a key by itself.

use serde_json::Value;

/// A shorter value turns up by chance.
pub(super) const SHORTEST_SECRET: usize = 8;
const SHORTEST_PART: usize = 16;
/// A line of a PEM key has 64 characters.
const KEY_LINE: usize = 60;
const KEY_ENDINGS: [&str; 4] = ["key", "token", "secret", "password"];

pub(super) fn marks(secret: &str) -> Vec<String> {
    let mut marks = match serde_json::from_str(secret) {
        Ok(login @ Value::Object(_)) => in_json(&login),
        _ if secret.contains("-----BEGIN ") => key_lines(secret),
        // As in `KEY_ID:SECRET:SESSION_TOKEN` and `USER:PASSWORD`.
        _ if !secret.contains("://") => secret.splitn(3, ':').skip(1).map(|part| part.trim().into()).collect(),
        _ => Vec::new(),
    };
    marks.retain(|part| part.len() >= SHORTEST_PART);
    marks.extend((secret.len() >= SHORTEST_SECRET).then(|| secret.into()));
    marks
}

fn in_json(value: &Value) -> Vec<String> {
    let of_field = |(name, value): (&String, &Value)| match value {
        Value::String(text) if KEY_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending)) => {
            marks(text)
        }
        _ => in_json(value),
    };
    value.as_object().into_iter().flatten().flat_map(of_field).collect()
}

/// A key of several lines is recognised however its lines were joined.
fn key_lines(pem: &str) -> Vec<String> {
    let is_base64 = |line: &str| line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let lines = pem.lines().map(str::trim).filter(|line| line.len() >= KEY_LINE && is_base64(line));
    lines.take(4).map(String::from).collect()
}
