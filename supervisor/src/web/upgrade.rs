//! Lets an HTTP/1 request that was judged switch to WebSocket, and carries what follows.

use bytes::Bytes;
use config::Grant;
use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::{Method, Version};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, join, split};

use super::socket;
use crate::Stream;
use crate::standing::Underway;
use crate::upstream::Route;

const WEBSOCKET: &[u8] = b"websocket";
const BUFFER_BYTES: usize = 16 * 1024;

/// Whether a request is the opening of a WebSocket.
pub fn is_websocket(head: &Parts, has_body: bool) -> bool {
    let is_named = |protocol: &HeaderValue| protocol.as_bytes().eq_ignore_ascii_case(WEBSOCKET);
    head.version == Version::HTTP_11
        && head.method == Method::GET
        && !has_body
        && head.headers.get(header::UPGRADE).is_some_and(is_named)
}

/// The protocol that a request may ask its server for. Any other wish is dropped, and the exchange stays HTTP.
pub fn allowed(route: &Route, grant: &Grant, head: &Parts, is_websocket: bool) -> Option<HeaderValue> {
    let protocol = head.headers.get(header::UPGRADE).filter(|_| head.version == Version::HTTP_11)?;
    let name = protocol.as_bytes().to_ascii_lowercase();
    // Plain HTTP without request rules has only its `Host` to keep to, which a switch to HTTP/2 or TLS would hide.
    let hides_host = name.windows(2).any(|part| part == b"h2") || name.windows(3).any(|part| part == b"tls");
    let is_unjudged = !route.is_tls && !grant.inspects() && !hides_host;
    (is_websocket || is_unjudged).then(|| protocol.clone())
}

/// Puts back the hop-by-hop headers of a switch. Extensions go, as compression would hide the frames.
pub fn restore(headers: &mut HeaderMap, protocol: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, protocol);
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
}

/// Whether a 101 with these headers agrees to what was asked, and to no more.
pub fn is_agreed(asked: Option<&HeaderValue>, headers: &HeaderMap) -> bool {
    let is_same =
        |(asked, given): (&HeaderValue, &HeaderValue)| asked.as_bytes().eq_ignore_ascii_case(given.as_bytes());
    asked.zip(headers.get(header::UPGRADE)).is_some_and(is_same)
        && !headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS)
}

/// `early` is what the client sent before the switch. WebSocket has a closing frame, so a cut shows by itself.
pub async fn relay(route: &Route, request: &Underway, client: impl Stream, early: Bytes, server: Upgraded) {
    let (from_client, to_client) = split(client);
    let trace = request.trace.get().unwrap_or(&route.connection.trace);
    let from_client = trace.sent.reading(AsyncReadExt::chain(&early[..], from_client));
    let server = trace.received.reading(TokioIo::new(server));
    if route.connection.standing.is_inspected.get() {
        return socket::relay(route, request, join(from_client, to_client), server).await;
    }
    let (from_server, to_server) = split(server);
    tokio::join!(carry(from_client, to_server), carry(from_server, to_client));
}

/// However one direction ends, the other still delivers what it has, which may be the closing frame.
async fn carry(mut source: impl AsyncRead + Unpin, mut sink: impl AsyncWrite + Unpin) {
    let mut buffer = vec![0; BUFFER_BYTES];
    while let Ok(length @ 1..) = source.read(&mut buffer).await
        && sink.write_all(&buffer[..length]).await.is_ok()
        && sink.flush().await.is_ok()
    {}
    let _ = sink.shutdown().await;
}
