//! One exchange with a token endpoint. A server may quote what it was sent, so of its words only known ones are passed on.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Request};
use serde::de::DeserializeOwned;

use super::Host;
use super::token::Hidden;
use crate::web::{Client, Protocol};

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const JSON: &str = "application/json";
pub const TIME_LIMIT: Duration = Duration::from_secs(20);

const LOG_IN: &str = "the secret has expired or was revoked, or this machine's clock is wrong; store a new secret";
const CLOCK: &str = "check this machine's clock";
/// What refusals say, and what to do then.
const KNOWN: [(&str, &str); 18] = [
    ("refresh_token_reused", "another program has used this login; give boxes a login of their own"),
    ("refresh_token_expired", LOG_IN),
    ("refresh_token_invalidated", LOG_IN),
    ("invalid_grant", LOG_IN),
    ("invalid_client", "check `client_id`, the client's secret and `client_auth`"),
    ("invalid_scope", "check `scopes`"),
    ("unauthorized_client", "let the client use this grant and these scopes"),
    ("unsupported_grant_type", "check `token_url` and `encoding`"),
    ("invalid_request", "check `encoding` and `parameters`"),
    ("permissions requested are not granted", "check `permissions`"),
    ("repository that does not exist", "check `repositories`"),
    ("could not be decoded", "check `app_id` and the key"),
    ("'Issued at' claim", CLOCK),
    ("'Expiration time' claim", CLOCK),
    ("AccessDenied", "check `role_arn`, `external_id` and the role's trust policy"),
    ("InvalidClientTokenId", "check the access key's id"),
    ("SignatureDoesNotMatch", "check the secret access key, and this machine's clock"),
    ("ExpiredToken", "store a new key"),
];

pub fn request(url: &str, content_type: &'static str, body: Hidden) -> Result<Request<Hidden>> {
    Ok(Request::post(url).header(CONTENT_TYPE, content_type).header(ACCEPT, JSON).body(body)?)
}

pub fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Hidden {
    form_urlencoded::Serializer::new(String::with_capacity(4096)).extend_pairs(fields).finish().into()
}

pub fn authorize(request: &mut Request<Hidden>, scheme: &str, value: &str) -> Result<()> {
    let mut value = HeaderValue::from_maybe_shared(Bytes::from_owner(Hidden::new([scheme, " ", value].concat())))?;
    value.set_sensitive(true);
    request.headers_mut().insert(http::header::AUTHORIZATION, value);
    Ok(())
}

/// `read` is given the body of a success, and says nothing of why it is unfit.
pub fn exchange<T>(host: &Host, request: Request<Hidden>, read: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
    let (head, body) = request.into_parts();
    let (url, server) = (head.uri.to_string(), head.uri.authority().context("the URL has no host")?);
    // A connection of its own: one that was kept might fail after the server has spent a single-use token.
    let client = Client::new(&url, Protocol::Any, &host.upstream, |source| host.secrets.get(source))?;
    let reply = client.post(&url, head.headers, Bytes::from_owner(body), TIME_LIMIT);
    let reply = reply.with_context(|| format!("asking {server}"))?;
    let made = reply.status.is_success().then(|| read(&reply.body)).flatten();
    let text = Hidden::new(String::from_utf8_lossy(&reply.body).into_owned());
    if let Ok(body) = reply.body.try_into_mut() {
        zeroize::Zeroize::zeroize(&mut Vec::from(body));
    }
    let status = reply.status.as_u16();
    match (made, KNOWN.iter().find(|(words, _)| text.contains(words))) {
        (Some(made), _) => Ok(made),
        (None, Some((words, fix))) => bail!("{server} answered {status}, `{words}`: {fix}"),
        (None, None) => Err(anyhow!("{server} answered {status}, with no token: {}", advice(status))),
    }
}

pub fn json<T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    serde_json::from_slice(body).ok()
}

fn advice(status: u16) -> &'static str {
    match status {
        300..400 => "a secret follows no redirect, so write the final URL",
        429 | 500.. => "try again later",
        _ => "check the URL, the ids and the secret",
    }
}
