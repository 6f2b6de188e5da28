//! Speaks to `[upstream] proxy`. What it says itself may quote its credentials, so only its status is passed on.

use std::cell::RefCell;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{HeaderValue, PROXY_AUTHORIZATION};
use http::{Request, Response, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use wire::Secret;
use zeroize::Zeroizing;

use crate::refusal::Refusal;
use crate::{Stream, limits};

pub struct Proxy {
    pub config: config::Proxy,
    authorization: RefCell<Option<HeaderValue>>,
}

impl Proxy {
    pub fn new(config: config::Proxy, secret: Option<Secret>) -> io::Result<Self> {
        let proxy = Self { config, authorization: RefCell::default() };
        secret.iter().try_for_each(|secret| proxy.renew(secret))?;
        Ok(proxy)
    }

    pub(super) fn renew(&self, secret: &Secret) -> io::Result<()> {
        if !secret.expose().contains(&b':') {
            return Err(io::Error::other("[upstream] proxy_secret has no colon: store it as USER:PASSWORD"));
        }
        let encoded = Zeroizing::new(BASE64_STANDARD.encode(secret.expose()));
        let value = Bytes::from_owner(Zeroizing::new([b"Basic ", encoded.as_bytes()].concat()));
        let mut value = HeaderValue::from_maybe_shared(value).map_err(io::Error::other)?;
        value.set_sensitive(true);
        self.authorization.replace(Some(value));
        Ok(())
    }

    pub fn place(&self) -> String {
        self.config.host.with_port(self.config.port)
    }

    pub fn authorize<B>(&self, request: &mut Request<B>) {
        request.headers_mut().extend(self.authorization.borrow().clone().map(|value| (PROXY_AUTHORIZATION, value)));
    }

    /// Has the proxy join `link` to `target`, a `host:port`.
    pub async fn tunnel(&self, link: &mut impl Stream, target: &str) -> Result<(), Refusal> {
        let exchange = async {
            let mut request = Zeroizing::new(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes());
            if let Some(value) = &*self.authorization.borrow() {
                request.extend([b"Proxy-Authorization: ", value.as_bytes(), b"\r\n"].into_iter().flatten());
            }
            request.extend(b"\r\n");
            link.write_all(&request).await?;
            link.flush().await?;
            read_status(link).await
        };
        match exchange.await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Refusal::proxy_declines(&self.place(), target, status)),
            Err(error) => Err(Refusal::proxy_unreachable(&self.place(), &error)),
        }
    }

    /// Refuses a response to a forwarded request that the proxy made up itself.
    pub fn screen<B>(&self, response: &Response<B>, target: &str) -> Result<(), Refusal> {
        let (status, headers) = (response.status(), response.headers());
        let is_error = |value: &HeaderValue| value.to_str().is_ok_and(|text| text.contains("error="));
        let is_own = status == StatusCode::PROXY_AUTHENTICATION_REQUIRED
            || headers.contains_key("x-squid-error")
            || headers.get_all("proxy-status").iter().any(is_error);
        if is_own { Err(Refusal::proxy_declines(&self.place(), target, status)) } else { Ok(()) }
    }
}

/// Reads byte by byte, so that a server's greeting stays in the link.
async fn read_status(link: &mut impl Stream) -> io::Result<StatusCode> {
    let mut head = Vec::new();
    while head.len() < limits::HEAD_BYTES {
        head.push(link.read_u8().await?);
        if head.ends_with(b"\n") {
            let mut headers = [httparse::EMPTY_HEADER; limits::HEADERS];
            let mut response = httparse::Response::new(&mut headers);
            if response.parse(&head).map_err(io::Error::other)?.is_complete() {
                return StatusCode::from_u16(response.code.unwrap_or_default()).map_err(io::Error::other);
            }
        }
    }
    Err(io::Error::other("its answer is too long"))
}
