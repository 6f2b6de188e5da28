//! A secret, and where it may be sent.

use http::HeaderName;
use toml::Spanned;

use super::{
    Destination, SecretSource, file_path, placeholder,
    schema::{self, Source, Text},
    variable,
};
use crate::{Error, Host, Target, text::clip};

/// Headers that frame or route a request, or that end at the next hop.
const RESERVED_HEADERS: [&str; 13] = [
    "host",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "trailer",
    "expect",
    "proxy-connection",
    "proxy-authorization",
    "http2-settings",
];

/// Binds a secret to destinations. It grants no access: only the policy does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credential {
    /// Where the keeper finds the secret.
    pub secret: SecretSource,
    /// Present if the secret stays in the keeper, which makes tokens from it.
    pub mint: Option<super::minted::Mint>,
    /// The variable in which the workload finds the placeholder.
    pub env: Option<String>,
    /// The file in which the workload finds the placeholder, as a path of `[agent.files]` is written.
    pub file: Option<String>,
    /// What the placeholder starts with, which gives it its shape; may be empty.
    pub prefix: String,
    /// The only header in which the placeholder is swapped, in lower case.
    pub header: String,
    /// Where in a request the placeholder is swapped.
    pub positions: Vec<Position>,
    /// The user that goes with the secret when git sends no credential.
    pub username: String,
    /// The fields of a query, form or message that carry it. Empty for the usual ones.
    pub fields: Vec<String>,
    /// The programs that may use it.
    pub binaries: super::carrier::Programs,
    /// Whether a request to its destinations may bring a credential of its own.
    pub allows_others: bool,
    /// Never empty.
    pub destinations: Vec<Destination>,
}

/// A part of a request that can carry a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The credential's own header.
    Header,
    /// The value of a parameter in the query.
    Query,
    /// Anywhere in the path.
    Path,
    /// The value of a field in a URL-encoded form.
    Form,
    /// A text message of a WebSocket.
    WebSocket,
}

impl Credential {
    /// Whether some request to this host and port may carry the secret.
    pub fn binds_host(&self, host: &Host, port: u16) -> bool {
        self.destinations.iter().any(|destination| destination.is_at(host, port))
    }

    /// Whether this request may carry the secret.
    pub fn binds(&self, host: &Host, port: u16, target: &Target) -> bool {
        self.destinations.iter().any(|destination| destination.is_at(host, port) && destination.holds(target))
    }

    pub(super) fn compile(source: Source, raw: &schema::Credential) -> Result<Self, Error> {
        let destinations = destinations(source, &raw.destinations)?;
        Ok(Self {
            secret: secret(source, &raw.secret)?,
            mint: super::minted::Mint::compile(source, raw)?,
            env: raw.env.as_ref().map(|text| variable(source, text)).transpose()?,
            file: raw.file.as_ref().map(|text| file_path(source, text)).transpose()?,
            prefix: placeholder::prefix(source, raw)?,
            positions: raw
                .positions
                .as_ref()
                .map_or(Ok(raw.aws.is_none().then_some(Position::Header).into_iter().collect()), |list| {
                    positions(source, list)
                })?,
            header: raw.header.as_ref().map_or(Ok("authorization".into()), |text| header(source, text))?,
            username: raw.username.as_ref().map_or(Ok("x-access-token".into()), |text| username(source, text))?,
            fields: raw.fields.clone().unwrap_or_default(),
            binaries: super::carrier::Programs::compile(source, raw.binaries.as_ref())?,
            allows_others: raw.allow_other_credentials == Some(true),
            destinations,
        })
    }
}

pub(super) fn destinations(source: Source, list: &Spanned<Vec<Text>>) -> Result<Vec<Destination>, Error> {
    if list.get_ref().is_empty() {
        return Err(source.error(list, "`destinations` is empty; list the hosts that get this secret"));
    }
    list.get_ref().iter().map(|text| text.get_ref().parse().map_err(|why| source.error(text, why))).collect()
}

pub(super) fn secret(source: Source, text: &Text) -> Result<SecretSource, Error> {
    SecretSource::compile(source, text)
}

pub(super) fn header(source: Source, text: &Text) -> Result<String, Error> {
    let fault = match text.get_ref().parse::<HeaderName>() {
        Ok(name) if RESERVED_HEADERS.contains(&name.as_str()) => format!("`{name}` cannot carry a credential"),
        Ok(name) => return Ok(name.to_string()),
        Err(_) => "this is not a header's name".into(),
    };
    Err(source.error(text, format!("{fault}; name one such as `Authorization` or `X-Api-Key`")))
}

fn username(source: Source, text: &Text) -> Result<String, Error> {
    match text.get_ref().contains(|c: char| c == ':' || c.is_control()) {
        true => {
            Err(source.error(text, "`username` cannot hold `:` or a control character; write only the user's name"))
        }
        false => Ok(text.get_ref().clone()),
    }
}

fn positions(source: Source, list: &Spanned<Vec<Text>>) -> Result<Vec<Position>, Error> {
    const FIX: &str = "write `header`, `query`, `path`, `form` or `websocket`";
    if list.get_ref().is_empty() {
        return Err(source.error(list, format!("`positions` is empty; {FIX}")));
    }
    let position = |text: &Text| match text.get_ref().as_str() {
        "header" => Ok(Position::Header),
        "query" => Ok(Position::Query),
        "path" => Ok(Position::Path),
        "form" => Ok(Position::Form),
        "websocket" => Ok(Position::WebSocket),
        other => Err(source.error(text, format!("the position `{}` is unknown; {FIX}", clip(other)))),
    };
    list.get_ref().iter().map(position).collect()
}
