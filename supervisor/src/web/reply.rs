//! What the workload gets back: the server's response as it streams in, or a refusal that explains itself.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::Reason;
use http::header::{self, HeaderValue};
use http::{Method, Request, Response, StatusCode, Version};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;

use super::request::Exchange;
use super::{hops, upgrade};
use crate::gauge::Held;
use crate::refusal::{Refusal, source_of};

const MAX_REASON_CHARS: usize = 1024;
const GRPC: &str = "application/grpc";
const GRPC_PERMISSION_DENIED: u16 = 7;
const GRPC_UNAVAILABLE: u16 = 14;

/// A response's body, and what is held until its end.
pub struct Reply {
    content: Content,
    _owed: Held,
}

enum Content {
    Relayed(Incoming, Exchange),
    Own(Option<Bytes>),
}

/// How the sender of a request can be told of a refusal.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Text,
    Bodiless,
    Grpc,
}

impl Manner {
    pub fn of<B>(request: &Request<B>) -> Self {
        let is_grpc =
            |kind: &HeaderValue| matches!(kind.as_bytes().strip_prefix(GRPC.as_bytes()), Some([] | [b'+', ..]));
        if request.method() == Method::HEAD {
            Self::Bodiless
        } else if request.version() == Version::HTTP_2
            && request.headers().get(header::CONTENT_TYPE).is_some_and(is_grpc)
        {
            Self::Grpc
        } else {
            Self::Text
        }
    }
}

impl Reply {
    pub fn relay(mut response: Response<Incoming>, exchange: Exchange, owed: Held) -> Response<Self> {
        let is_switch = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        let protocol = is_switch.then(|| response.headers().get(header::UPGRADE).cloned()).flatten();
        hops::strip(response.headers_mut());
        if let Some(protocol) = protocol {
            upgrade::restore(response.headers_mut(), protocol);
        }
        *response.version_mut() = Version::HTTP_11;
        response.map(|body| Self { content: Content::Relayed(body, exchange), _owed: owed })
    }

    /// Many clients hide an error's body, so the reason phrase says it too.
    pub fn explain(refusal: &Refusal, box_name: &str, manner: Manner, owed: Held) -> Response<Self> {
        let Refusal { status, cause, message, fix, .. } = refusal;
        let advice = match fix {
            Some(fix) => format!("Fix for box {box_name}: {fix}"),
            None => format!("Box {box_name} allows it"),
        };
        let lines = [format!("agent-box: {message}."), advice].map(|line| config::printable(&line));
        let ascii = |character: char| if character.is_ascii() { character } else { '?' };
        let reason: String = lines.join(" ").chars().map(ascii).take(MAX_REASON_CHARS).collect();

        let content = Content::Own((manner == Manner::Text).then(|| (lines.join("\n") + "\n").into()));
        let mut response = Response::new(Self { content, _owed: owed });
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert("x-agent-box-cause", HeaderValue::from_static(cause));
        if manner == Manner::Grpc {
            let code = if status.is_server_error() { GRPC_UNAVAILABLE } else { GRPC_PERMISSION_DENIED };
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC));
            headers.insert("grpc-status", code.into());
            if let Ok(message) = reason.replace('%', "%25").try_into() {
                headers.insert("grpc-message", message);
            }
            return response;
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        if status.is_server_error() {
            // The fault may pass, and a new connection is decided afresh.
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        *response.status_mut() = *status;
        if let Ok(reason) = ReasonPhrase::try_from(reason) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

impl Body for Reply {
    type Data = Bytes;
    /// Resets an HTTP/2 stream with its reason, or an HTTP/1 connection.
    type Error = h2::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        Poll::Ready(match &mut self.content {
            Content::Own(text) => text.take().map(|text| Ok(Frame::data(text))),
            Content::Relayed(body, exchange) => ready!(Pin::new(body).poll_frame(context)).map(|frame| {
                frame.map_err(|error| {
                    exchange.record_cut(&error);
                    // These two would tell the client that all is well, or that nothing happened.
                    let is_honest = |reason: &Reason| ![Reason::NO_ERROR, Reason::REFUSED_STREAM].contains(reason);
                    let reason = source_of::<h2::Error>(&error).and_then(h2::Error::reason).filter(is_honest);
                    reason.unwrap_or(Reason::INTERNAL_ERROR).into()
                })
            }),
        })
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Relayed(body, _) => body.is_end_stream(),
            Content::Own(text) => text.is_none(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Relayed(body, _) => body.size_hint(),
            Content::Own(text) => SizeHint::with_exact(text.as_ref().map_or(0, Bytes::len) as u64),
        }
    }
}
