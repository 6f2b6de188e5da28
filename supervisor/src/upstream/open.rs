//! Opens an upstream connection in the client's HTTP version or, if the server lacks that, in the other.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::rc::Rc;

use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use rustls::AlertDescription::NoApplicationProtocol;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::pool::{Shared, Single, Upstream};
use super::route::Needs;
use super::{Dialled, Route};
use crate::opening::{HTTP2_PREFACE, is_http2_settings};
use crate::recorder::Permit;
use crate::refusal::{Refusal, tls_error};
use crate::{HTTP1, HTTP2, Spawn, Stream, limits};

/// What servers take at least, in practice, until they say.
const FIRST_STREAMS: usize = 100;
const EMPTY_SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";

type Boxed = Box<dyn Stream + Send>;

impl Route {
    pub(super) async fn open(&self, permit: &Permit, needs: Needs) -> Result<Upstream, Refusal> {
        if self.is_tls { self.open_tls(permit, needs).await } else { self.open_plain(permit, needs).await }
    }

    async fn dial(&self, permit: &Permit, may_forward: bool) -> Result<Dialled, Refusal> {
        match self.dialled.take() {
            Some(dialled) => Ok(dialled),
            None => {
                self.connection
                    .supervisor
                    .dialler
                    .dial(permit, &self.connection, &self.connection.grant()?, may_forward)
                    .await
            }
        }
    }

    async fn open_tls(&self, permit: &Permit, needs: Needs) -> Result<Upstream, Refusal> {
        let (to, shelf) = (&self.connection, &self.shelf);
        let identity = to.supervisor.config.upstream.certificate_for(&to.host, to.port);
        loop {
            // Offered both, most servers would choose HTTP/2 for a client that speaks HTTP/1.
            let offers_both = !needs.upgrade && (needs.http2 || shelf.may_lack_http1.get());
            let may_offer_more = !needs.upgrade && !offers_both;
            let Dialled { link, address, .. } = self.dial(permit, false).await?;
            let offer: &[_] = if offers_both { &[HTTP2, HTTP1] } else { &[HTTP1] };
            match to.supervisor.dialler.tls.secure(link, &to.host, identity, offer).await {
                Ok(stream) if stream.get_ref().1.alpn_protocol() == Some(HTTP2) => {
                    return self.start_http2(Box::new(stream), address).await;
                }
                Ok(stream) if stream.get_ref().1.alpn_protocol().is_some() || !may_offer_more => {
                    shelf.lacks_http2.update(|lacks| lacks || offers_both);
                    return self.start_http1(Box::new(stream), address, false).await;
                }
                Err(error) if !(may_offer_more && refuses_offer(&error)) => {
                    return Err(Refusal::upstream_handshake(&to.place(), &error));
                }
                _ => shelf.may_lack_http1.set(true),
            }
        }
    }

    async fn open_plain(&self, permit: &Permit, needs: Needs) -> Result<Upstream, Refusal> {
        if needs.http2 && !self.shelf.lacks_http2.get() {
            if self.shelf.has_http2.get() || answers_preface(self.dial(permit, false).await?.link).await {
                self.shelf.has_http2.set(true);
                let Dialled { link, address, .. } = self.dial(permit, false).await?;
                return self.start_http2(Box::new(link), address).await;
            }
            self.shelf.lacks_http2.set(true);
        }
        let Dialled { link, address, ends_at_proxy } = self.dial(permit, needs.may_forward).await?;
        self.start_http1(Box::new(link), address, ends_at_proxy).await
    }

    async fn start_http1(&self, stream: Boxed, address: IpAddr, ends_at_proxy: bool) -> Result<Upstream, Refusal> {
        let (sender, driver) = http1::Builder::new()
            .max_header_size(limits::HEAD_BYTES)
            .max_headers(limits::HEADERS)
            .preserve_header_case(self.keeps_case)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Refusal::no_response(&self.connection.place(), &error))?;
        // Its errors reach whoever waits for the response or reads the body.
        spawn_local(driver.with_upgrades());
        Ok(Upstream::Single(Single { sender, address, ends_at_proxy, last_used: None }))
    }

    async fn start_http2(&self, stream: Boxed, address: IpAddr) -> Result<Upstream, Refusal> {
        let (sender, driver) = http2::Builder::new(Spawn)
            .initial_max_send_streams(FIRST_STREAMS)
            .initial_stream_window_size(limits::STREAM_WINDOW)
            .initial_connection_window_size(limits::CONNECTION_WINDOW)
            .max_send_buf_size(limits::STREAM_BUFFER)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Refusal::no_response(&self.connection.place(), &error))?;
        let driver = Rc::new(RefCell::new(driver));
        let watched = Rc::downgrade(&driver);
        spawn_local(poll_fn(move |context| Pin::new(&mut *driver.borrow_mut()).poll(context)));
        let capacity = Box::new(move || watched.upgrade().map_or(0, |it| it.borrow().current_max_send_streams()));
        Ok(self.shelf.share(Shared { sender, address, capacity, has_seen_sweep: false.into() }))
    }
}

fn refuses_offer(error: &io::Error) -> bool {
    matches!(tls_error(error), Some(rustls::Error::AlertReceived(NoApplicationProtocol)))
}

/// Without TLS nothing is negotiated, so a connection of its own asks whether the server speaks HTTP/2.
async fn answers_preface(mut link: impl Stream) -> bool {
    let mut answer = [0; EMPTY_SETTINGS.len()];
    let ask = async {
        link.write_all(&[HTTP2_PREFACE, EMPTY_SETTINGS].concat()).await?;
        link.flush().await?;
        link.read_exact(&mut answer).await
    };
    matches!(timeout(limits::HANDSHAKE, ask).await, Ok(Ok(_))) && is_http2_settings(&answer)
}
