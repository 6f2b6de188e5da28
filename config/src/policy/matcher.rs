//! One entry of `rules` or `deny_rules`.

use std::borrow::Cow;

use super::{
    schema::{self, Text},
    yaml::Located,
};
use crate::{
    Error,
    glob::{self, Glob, Syntax},
    target,
    text::clip,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Deny,
}

#[derive(Debug)]
pub struct Matcher {
    effect: Effect,
    /// In upper case; `None` is any method.
    method: Option<String>,
    path: Glob,
    query: Vec<(String, Vec<Glob>)>,
    /// The method and path as written, and the query's keys.
    pub summary: String,
}

impl Matcher {
    pub(super) fn compile(raw: &schema::Matcher, effect: Effect) -> Result<Self, Error> {
        let syntax = if effect == Effect::Allow { Syntax::AllowedValue } else { Syntax::DeniedValue };
        let mut summary = format!("{} {}", raw.method.value, raw.path.value);
        let mut query = Vec::new();
        for (key, patterns) in &raw.query {
            if patterns.value.0.is_empty() {
                return Err(patterns.error("`any` is empty; list at least one glob"));
            }
            let globs = patterns.value.0.iter().map(|pattern| Glob::parse(pattern, syntax));
            summary.extend([if query.is_empty() { " with query " } else { ", " }, key]);
            query.push((key.clone(), globs.collect::<Result<_, _>>().map_err(|why| patterns.error(why))?));
        }
        Ok(Self { effect, method: method(&raw.method)?, path: path_glob(&raw.path, Syntax::Path)?, query, summary })
    }

    pub fn matches(&self, method: &str, path: &str, query: &str) -> bool {
        self.method.as_deref().is_none_or(|listed| covers(listed, method))
            && self.path.matches(path)
            && self.query.iter().all(|(key, globs)| self.matches_values(key, globs, query))
    }

    /// Some servers split a query at `;` as well as at `&`, so the values that they would see count too.
    fn matches_values(&self, key: &str, globs: &[Glob], query: &str) -> bool {
        let fits = |value: Cow<str>| globs.iter().any(|glob| glob.matches(&value));
        match self.effect {
            Effect::Allow => {
                let after_semicolons = query.split('&').flat_map(|pair| pair.split(';').skip(1));
                values(query, key).next().is_some()
                    && values(query, key).chain(after_semicolons.flat_map(|pair| values(pair, key))).all(fits)
            }
            Effect::Deny => values(query, key).chain(query.split(';').flat_map(|part| values(part, key))).any(fits),
        }
    }
}

fn values<'a>(query: &'a str, key: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    form_urlencoded::parse(query.as_bytes()).filter(move |(name, _)| name == key).map(|(_, value)| value)
}

/// Whether a rule for the upper-case method `listed` applies to `method`.
pub fn covers(listed: &str, method: &str) -> bool {
    listed.eq_ignore_ascii_case(method) || (listed == "GET" && method.eq_ignore_ascii_case("HEAD"))
}

fn method(text: &Text) -> Result<Option<String>, Error> {
    let method = text.value.to_ascii_uppercase();
    match method.as_str() {
        "*" => Ok(None),
        "WEBSOCKET_TEXT" => {
            Err(text.error("`WEBSOCKET_TEXT` is not supported by this version of agent-box; remove it"))
        }
        _ if !method.is_empty() && method.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) => {
            Ok(Some(method))
        }
        _ => Err(text.error(format!("`{}` is not a method; write one, such as `GET`, or \"*\"", clip(&text.value)))),
    }
}

/// Compiles a glob over decoded request paths, and refuses one that no canonical path can match.
pub(super) fn path_glob(text: &Text, syntax: Syntax) -> Result<Glob, Error> {
    let pattern = &text.value;
    let fix = if !is_rooted(pattern) {
        "start it with `/`, or write \"/**\" for every path"
    } else if pattern.split_once('?').is_some_and(|(_, after)| after.contains('=')) {
        "move what follows `?` into `query`"
    } else if !is_resolved(pattern) || pattern.contains([';', '#']) {
        "remove `//`, `.` and `..` segments, `;` and `#`, as requests are matched without them"
    } else {
        return Glob::parse(&decode_escapes(pattern), syntax).map_err(|why| text.error(why));
    };
    Err(text.error(format!("the path `{}` can never match; {fix}", clip(pattern))))
}

pub(super) fn is_rooted(pattern: &str) -> bool {
    pattern.starts_with('/') || pattern == "**" || pattern.starts_with("**/")
}

pub(super) fn is_resolved(pattern: &str) -> bool {
    !pattern.contains("//") && !pattern.split('/').any(|segment| matches!(segment, "." | ".."))
}

/// Decodes each run of `%XX` as a request's would be. What they spell is literal: `%2A` is no wildcard.
fn decode_escapes(pattern: &str) -> String {
    let is_escape = |bytes: &&[u8]| bytes[0] == b'%' && bytes[1..].iter().all(u8::is_ascii_hexdigit);
    let mut decoded = String::with_capacity(pattern.len());
    let mut rest = pattern;
    while let Some(start) = rest.find('%') {
        let escapes = rest.as_bytes()[start..].chunks_exact(3).take_while(is_escape).count();
        let end = start + (3 * escapes).max(1);
        decoded.push_str(&rest[..start]);
        decoded.push_str(&if escapes == 0 { "%25".into() } else { glob::escape(&target::decode(&rest[start..end])) });
        rest = &rest[end..];
    }
    decoded + rest
}
