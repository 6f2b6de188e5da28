//! What a placeholder looks like, and how a text asks for one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

use super::schema::{self, Source, Text};
use crate::{Error, text::clip};

const MAX_PREFIX_BYTES: usize = 64;
const MAX_CLAIMS_BYTES: usize = 4096;
const JWT_HEADER: &str = r#"{"alg":"RS256","typ":"JWT"}"#;
/// The start of 2100, so that no client tries to renew it.
const JWT_EXPIRY: u64 = 4_102_444_800;
const MENTION: [&str; 2] = ["{{credentials.", "}}"];

/// All of a placeholder but its random end. In a JWT, that end is the signature.
pub(super) fn prefix(source: Source, raw: &schema::Credential) -> Result<String, Error> {
    let is_jwt = match &raw.shape {
        Some(shape) if !["token", "jwt"].contains(&shape.get_ref().as_str()) => {
            return Err(source.error(shape, "this is not a shape; write `token` or `jwt`"));
        }
        shape => shape.as_ref().is_some_and(|shape| shape.get_ref() == "jwt"),
    };
    let vendors = raw.prefix.as_ref().map_or(Ok(""), |text| vendors_prefix(source, text))?;
    let mut claims = Map::from_iter([("exp".to_owned(), JWT_EXPIRY.into())]);
    if let Some(given) = &raw.claims {
        if !is_jwt {
            return Err(source.error(given, "only a JWT has `claims`; add `shape = \"jwt\"`"));
        }
        let fault = |_| source.error(given, r#"`claims` is a JSON object in a string, such as '{"sub": "me"}'"#);
        claims.extend(serde_json::from_str::<Map<_, _>>(given.get_ref()).map_err(fault)?);
    }
    let claims = Value::from(claims).to_string();
    if let Some(given) = raw.claims.as_ref().filter(|_| claims.len() > MAX_CLAIMS_BYTES) {
        return Err(source.error(given, format!("`claims` is over {MAX_CLAIMS_BYTES} bytes; keep what clients read")));
    }
    let parts = [JWT_HEADER, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part) + ".");
    Ok(vendors.to_owned() + &if is_jwt { parts.concat() } else { String::new() })
}

fn vendors_prefix<'a>(source: Source, text: &'a Text) -> Result<&'a str, Error> {
    let prefix = text.get_ref();
    if prefix.len() > MAX_PREFIX_BYTES || !prefix.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.~".contains(&b)) {
        let fix = format!("use up to {MAX_PREFIX_BYTES} letters, digits, `-`, `_`, `.` and `~`");
        return Err(source.error(text, format!("`prefix` is how the key itself starts, such as `ghp_`; {fix}")));
    }
    Ok(prefix)
}

/// Refuses a text that asks for the placeholder of a credential that the box lacks.
pub(super) fn check_mentions(source: Source, text: &Text, is_known: impl Fn(&str) -> bool) -> Result<(), Error> {
    let mut names = text.get_ref().split(MENTION[0]).skip(1).filter_map(|rest| Some(rest.split_once(MENTION[1])?.0));
    match names.find(|name| !is_known(name)) {
        Some(name) => Err(source.error(text, format!("there is no [credentials.{}]; check the name", clip(name)))),
        None => Ok(()),
    }
}

/// Replaces each `{{credentials.NAME}}` in a text of `[agent.env]` or `[agent.files]`. `placeholders` are by name.
pub fn fill_in(text: &str, placeholders: &BTreeMap<String, String>) -> String {
    placeholders
        .iter()
        .fold(text.to_owned(), |text, (name, placeholder)| text.replace(&MENTION.join(name), placeholder))
}
