//! Rules on a request's method, path and query.

use std::borrow::Cow;

use serde_saphyr::Spanned;

use super::{Effect, Head, Kind, globs, required};
use crate::{
    Error,
    action::WEBSOCKET_TEXT,
    glob::{self, Glob, Syntax},
    policy::{
        protocol::Protocol,
        schema::{self, Text},
        yaml::Located,
    },
    target,
    text::clip,
};

#[derive(Clone, Debug)]
pub struct HttpMatcher {
    /// In upper case; `None` is any method.
    pub method: Option<String>,
    pub path: Glob,
    pub query: Vec<(String, Vec<Glob>)>,
}

pub fn compile(raw: &Spanned<schema::Matcher>, effect: Effect, protocol: Protocol) -> Result<(Kind, String), Error> {
    let (verb, path) = (required(raw, "method", &raw.value.method)?, required(raw, "path", &raw.value.path)?);
    let syntax = if effect == Effect::Allow { Syntax::AllowedValue } else { Syntax::DeniedValue };
    let mut summary = format!("{} {}", verb.value, path.value);
    let mut query = Vec::new();
    for (key, patterns) in &raw.value.query {
        summary.extend([if query.is_empty() { " with query " } else { ", " }, key]);
        query.push((key.clone(), globs(patterns, &patterns.value.0, syntax)?));
    }
    let matcher = HttpMatcher { method: method(verb, protocol)?, path: path_glob(path, Syntax::Path)?, query };
    Ok((Kind::Http(matcher), summary))
}

impl HttpMatcher {
    pub fn matches(&self, effect: Effect, Head { method, path, query }: Head) -> bool {
        self.method.as_deref().is_none_or(|listed| covers(listed, method))
            && self.path.matches(path)
            && self.query.iter().all(|(key, globs)| Self::matches_values(effect, key, globs, query))
    }

    /// Some servers split a query at `;` as well as at `&`, so the values that they would see count too.
    fn matches_values(effect: Effect, key: &str, globs: &[Glob], query: &str) -> bool {
        let fits = |value: Cow<str>| globs.iter().any(|glob| glob.matches(&value));
        match effect {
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

fn method(text: &Text, protocol: Protocol) -> Result<Option<String>, Error> {
    let method = text.value.to_ascii_uppercase();
    match method.as_str() {
        "*" => Ok(None),
        WEBSOCKET_TEXT if protocol != Protocol::Websocket => {
            Err(text.error("`WEBSOCKET_TEXT` needs `protocol: websocket`; add that to the endpoint"))
        }
        _ if !method.is_empty() && method.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b)) => {
            Ok(Some(method))
        }
        _ => Err(text.error(format!("`{}` is not a method; write one, such as `GET`, or \"*\"", clip(&text.value)))),
    }
}

/// Compiles a glob over decoded request paths, and refuses one that no canonical path can match.
pub fn path_glob(text: &Text, syntax: Syntax) -> Result<Glob, Error> {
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

pub fn is_rooted(pattern: &str) -> bool {
    pattern.starts_with('/') || pattern == "**" || pattern.starts_with("**/")
}

pub fn is_resolved(pattern: &str) -> bool {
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
