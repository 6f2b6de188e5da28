//! Headers and query keys that change what a request means.

use std::borrow::Cow;

use http::{HeaderMap, header};

use super::{Fault, graphql};
use crate::{Request, Target, action::WEBSOCKET_TEXT, text::folds_to};

/// Headers that some servers obey in place of the method or the path.
const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];

pub fn check_overrides(request: Request) -> Result<(), Fault> {
    let refuse = |what: String| {
        let fix = "no rule in policy.yaml can allow this; have the client send the real method and path";
        Err(Fault::ambiguous(format!("{what}, which a server may obey in place of what is judged"), fix))
    };
    for name in request.headers.keys().map(|name| name.as_str().as_bytes()).filter(|name| name.starts_with(b"x")) {
        // CGI makes `_`, `.` and `-` the same.
        let spelt = || name.iter().map(|byte| if b"_.".contains(byte) { b'-' } else { *byte });
        if let Some(known) = OVERRIDES.iter().find(|known| known.len() == name.len() && spelt().eq(known.bytes())) {
            return refuse(format!("it has the header {known}"));
        }
    }
    if request.method.eq_ignore_ascii_case("POST") && query_keys(request.target).any(|key| key == "_method") {
        return refuse("its query has `_method`".into());
    }
    if request.method.eq_ignore_ascii_case(WEBSOCKET_TEXT) {
        return Err(Fault::malformed("that is not a method of HTTP"));
    }
    Ok(())
}

/// The keys that any server could find in the query: also after a `;`, and without a `[...]`.
fn query_keys<'a>(target: &'a Target) -> impl Iterator<Item = Cow<'a, str>> {
    let parts = target.query().into_iter().flat_map(|query| query.split(';'));
    parts.flat_map(|part| form_urlencoded::parse(part.as_bytes())).map(|(key, _)| match key.contains(['[', ']', ' ']) {
        true => key.split(['[', ']', ' ']).find(|part| !part.is_empty()).unwrap_or_default().to_owned().into(),
        false => key,
    })
}

/// How often a server could find this key in the query.
pub fn count_in_query(target: &Target, name: &str) -> usize {
    query_keys(target).filter(|key| folds_to(key, name)).count()
}

pub fn has_operation_in_url(target: &Target) -> bool {
    graphql::KEYS.iter().any(|name| count_in_query(target, name) > 0)
}

/// Refuses a `POST` whose URL has one of the keys that its body is judged by.
pub fn check_query_lacks(target: &Target, names: &[&str]) -> Result<(), Fault> {
    let Some(name) = names.iter().find(|name| count_in_query(target, name) > 0) else { return Ok(()) };
    let why = format!("its query has `{name}`, which a server may prefer to the body");
    Err(Fault::ambiguous(why, "have the client send it in the body alone"))
}

pub fn check_unencoded(headers: &HeaderMap) -> Result<(), Fault> {
    if headers.get_all(header::CONTENT_ENCODING).iter().all(|it| it.as_bytes().eq_ignore_ascii_case(b"identity")) {
        return Ok(());
    }
    Err(Fault::ambiguous("its body is encoded, which hides it from the rules", "have the client send it uncompressed"))
}

/// Refuses a body that a server may read as something other than JSON in UTF-8.
pub fn check_json(headers: &HeaderMap, body: &[u8]) -> Result<(), Fault> {
    check_unencoded(headers)?;
    let kind = only(headers, "content-type")?.unwrap_or_default().to_ascii_lowercase();
    let mut parts = kind.split(';').map(str::trim);
    let is_json = match parts.next().unwrap_or_default() {
        "application/json" | "application/json-rpc" | "application/jsonrequest" => true,
        "application/graphql+json" | "application/graphql-response+json" => true,
        // What `curl -d` sends. As a form it is one field, whose name starts like JSON.
        "" | "text/plain" | "application/x-www-form-urlencoded" => {
            body.trim_ascii_start().starts_with(b"{") && !body.iter().any(|byte| b"&;".contains(byte))
        }
        _ => false,
    };
    if is_json && parts.all(|part| matches!(part, "" | "charset=utf-8" | "charset=\"utf-8\"" | "charset=utf8")) {
        return Ok(());
    }
    let why = "its Content-Type lets a server read the body as something other than JSON in UTF-8";
    Err(Fault::ambiguous(why, "have the client send `Content-Type: application/json`"))
}

/// A header that may come once at most, and must reach the server.
pub fn only<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Fault> {
    let mut hops =
        headers.get_all(header::CONNECTION).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    if hops.any(|hop| hop.trim_ascii().eq_ignore_ascii_case(name.as_bytes())) {
        let why = format!("its header Connection names {name}, which would then not reach the server");
        return Err(Fault::ambiguous(why, "have the client leave it out of Connection"));
    }
    let mut values = headers.get_all(name).iter().map(|value| value.to_str().ok());
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Some(value)), None) => Ok(Some(value)),
        _ => {
            Err(Fault::ambiguous(format!("its header {name} is repeated or not ASCII"), "have the client send it once"))
        }
    }
}
