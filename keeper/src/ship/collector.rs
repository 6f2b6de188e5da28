//! Posts one signal to a collector, over HTTP or gRPC.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use config::Upstream;
use flate2::{Compression, write::GzEncoder};
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue};
use records::transcode::{Signal, to_protobuf};

use super::answer::{self, Answer};
use super::outlet::{Outcome, Outlet};
use crate::web::{Client, Protocol};
use crate::{Definition, Secrets};

const REQUEST_LIMIT: Duration = Duration::from_secs(30);
/// How long a secret that was turned away is not shown again.
const SHUT_OUT: Duration = Duration::from_secs(300);

pub struct Collector {
    target: config::Collector,
    signal: Signal,
    url: String,
    upstream: Upstream,
    secrets: Secrets,
    client: Option<Client>,
    /// Those of the next request.
    headers: HeaderMap,
    turned_away: Option<(HeaderMap, Instant, String)>,
}

impl Collector {
    /// None if the target has no URL for `signal`.
    pub fn new(target: &config::Collector, signal: Signal, definition: &Definition) -> Option<Self> {
        Some(Self {
            url: target.urls[signal as usize].clone()?,
            target: target.clone(),
            signal,
            upstream: definition.config.upstream.clone(),
            secrets: definition.secrets.clone(),
            client: None,
            headers: HeaderMap::new(),
            turned_away: None,
        })
    }

    fn headers(&self) -> Result<HeaderMap> {
        let config::Collector { is_grpc, is_gzip, secret, headers, .. } = &self.target;
        let mut headers: HeaderMap = headers.iter().cloned().collect();
        let (kind, encoding) = match is_grpc {
            true => ("application/grpc", HeaderName::from_static("grpc-encoding")),
            false => ("application/x-protobuf", CONTENT_ENCODING),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        headers.extend(is_grpc.then_some((TE, HeaderValue::from_static("trailers"))));
        headers.extend(is_gzip.then_some((encoding, HeaderValue::from_static("gzip"))));
        if let Some((source, name)) = secret {
            let (secret, name) = (self.secrets.get(source)?, name.parse::<HeaderName>()?);
            let is_bare = name == AUTHORIZATION && !secret.expose().contains(&b' ');
            let scheme: &[u8] = if is_bare { b"Bearer " } else { b"" };
            let mut value = HeaderValue::try_from([scheme, secret.expose()].concat())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn body(&self, payload: &[u8]) -> Result<Vec<u8>> {
        let mut body = if self.target.is_grpc { vec![self.target.is_gzip.into(), 0, 0, 0, 0] } else { Vec::new() };
        if self.target.is_gzip {
            let mut gzip = GzEncoder::new(&mut body, Compression::fast());
            gzip.write_all(payload)?;
            gzip.finish()?;
        } else {
            body.extend_from_slice(payload);
        }
        if self.target.is_grpc {
            let length = u32::try_from(body.len() - 5)?;
            body[1..5].copy_from_slice(&length.to_be_bytes());
        }
        Ok(body)
    }

    /// What a collector says is recorded, and some repeat the key that they refuse.
    fn scrub(&self, text: String) -> String {
        let secrets = self.headers.values().filter(|value| value.is_sensitive());
        let keys = secrets.filter_map(|value| str::from_utf8(value.as_bytes()).ok()?.rsplit(' ').next());
        let text = keys.fold(text, |text, key| text.replace(key, "<secret>"));
        text[..text.floor_char_boundary(300)].to_owned()
    }
}

impl Outlet for Collector {
    fn add(&self, line: &[u8], payload: &mut Vec<u8>) -> Result<()> {
        Ok(to_protobuf(self.signal, line, payload)?)
    }

    fn prepare(&mut self) -> Result<()> {
        self.headers = self.headers()?;
        if self.client.is_none() {
            let protocol = if self.target.is_grpc { Protocol::Http2 } else { Protocol::Any };
            self.client = Some(Client::new(&self.url, protocol, &self.upstream, |source| self.secrets.get(source))?);
        }
        match &self.turned_away {
            Some((headers, time, why)) if *headers == self.headers && time.elapsed() < SHUT_OUT => bail!("{why}"),
            _ => Ok(()),
        }
    }

    fn send(&mut self, payload: &[u8]) -> Result<Outcome> {
        let client = self.client.as_ref().context("the client was not prepared")?;
        let reply = client.post(&self.url, self.headers.clone(), self.body(payload)?, REQUEST_LIMIT);
        // The next attempt starts afresh, and sees new roots or a new secret for the proxy.
        let reply = reply.inspect_err(|_| self.client = None)?;
        let (answer, why) = if self.target.is_grpc { answer::of_grpc(&reply) } else { answer::of_http(&reply) };
        let why = self.scrub(why);
        match answer {
            Answer::Taken { rejected } => Ok(Outcome::Taken(rejected, why)),
            Answer::Never => Ok(Outcome::Rejected(why)),
            Answer::TooLarge => Ok(Outcome::TooLarge(why)),
            Answer::Later(Some(pause)) => Ok(Outcome::Throttled(pause, why)),
            Answer::Later(None) => bail!(why),
            Answer::TurnedAway => {
                let why = format!("{why}; check `destination` and `secret`");
                self.turned_away = Some((self.headers.clone(), Instant::now(), why.clone()));
                bail!(why)
            }
        }
    }
}
