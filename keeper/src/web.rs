//! The keeper's HTTP client, for token endpoints and collectors. It blocks, and follows no redirect.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use config::{Host, SecretSource, Upstream};
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Limited};
use reqwest::{Url, redirect, retry};
use tokio::runtime::{Builder, Runtime};
use wire::Secret;

use crate::trust;

const MAX_REPLY_BYTES: usize = 1 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/2 where TLS negotiates it, and else HTTP/1.1.
    Any,
    /// HTTP/2 alone, also without TLS, as gRPC needs.
    Http2,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

/// A client for one server. It keeps its connection between calls, and runs nothing meanwhile.
pub struct Client {
    client: reqwest::Client,
    /// Absent only while it is dropped.
    runtime: Option<Runtime>,
}

impl Client {
    /// `server` is any URL of the server. `read` gives the proxy's secret, if there is one.
    pub fn new(
        server: &str,
        protocol: Protocol,
        upstream: &Upstream,
        read: impl FnOnce(&SecretSource) -> Result<Secret>,
    ) -> Result<Self> {
        let roots = [trust::host_roots()?, trust::extra_roots(&upstream.ca_files)?].concat();
        let mut tls = tls::client(Arc::new(tls::Verifier::new(&roots)))?.with_no_client_auth();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("agent-box/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(CONNECT_LIMIT)
            .no_proxy();
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        if protocol == Protocol::Http2 {
            tls.alpn_protocols.truncate(1);
            builder = builder.http2_prior_knowledge();
        }
        let host: Host = Url::parse(server)?.host_str().context("the URL has no host")?.parse()?;
        if let Some(proxy) = upstream.proxy.as_ref().filter(|proxy| !proxy.exempts(&host) && !host.is_loopback()) {
            builder = builder.proxy(through(proxy, proxy.secret.as_ref().map(read).transpose()?)?);
        }
        let client = builder.tls_backend_preconfigured(tls).build()?;
        Ok(Self { client, runtime: Some(Builder::new_current_thread().enable_all().build()?) })
    }

    /// Any status is a reply. An error names only the cause: no URL, header or body.
    pub fn post(&self, url: &str, headers: HeaderMap, body: impl Into<Bytes>, limit: Duration) -> Result<Reply> {
        let request = self.client.post(url).headers(headers).body(body.into());
        let exchange = async {
            // Lets a kept connection notice that the server has closed it.
            tokio::time::sleep(Duration::from_millis(1)).await;
            let (head, body) = http::Response::from(request.send().await.map_err(cause)?).into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
            let body = body.map_err(|error| anyhow!("cannot read the reply: {}", anyhow!(error).root_cause()))?;
            let trailers = body.trailers().cloned().unwrap_or_default();
            Ok(Reply { status: head.status, headers: head.headers, body: body.to_bytes(), trailers })
        };
        let timed = self
            .runtime
            .as_ref()
            .context("it has ended")?
            .block_on(async { tokio::time::timeout(limit, exchange).await });
        timed.map_err(|_| anyhow!("there was no answer within {} seconds", limit.as_secs()))?
    }
}

impl Drop for Client {
    /// A name lookup that hangs cannot be cancelled, and must not be waited for.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn cause(error: reqwest::Error) -> anyhow::Error {
    let stage = if error.is_connect() { "cannot connect" } else { "the request failed" };
    anyhow!("{stage}: {}", anyhow!(error.without_url()).root_cause())
}

fn through(proxy: &config::Proxy, secret: Option<Secret>) -> Result<reqwest::Proxy> {
    let scheme = if proxy.is_tls { "https" } else { "http" };
    let plain = reqwest::Proxy::all(format!("{scheme}://{}", proxy.host.with_port(proxy.port)))?;
    let Some(secret) = secret else { return Ok(plain) };
    let pair = str::from_utf8(secret.expose()).ok().and_then(|text| text.split_once(':'));
    let (user, password) = pair.context("[upstream] proxy_secret has no colon: store it as USER:PASSWORD")?;
    Ok(plain.basic_auth(user, password))
}
