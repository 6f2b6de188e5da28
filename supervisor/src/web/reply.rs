//! What the workload gets back: the server's response as it streams in, or a refusal that explains itself.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Response, Version};
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;

use super::hops;
use crate::gauge::Held;
use crate::refusal::Refusal;
use crate::upstream::Lease;

const MAX_REASON_CHARS: usize = 1024;

type Content = Either<Incoming, Full<Bytes>>;

/// A response's body, and what is held until its end.
pub struct Reply {
    content: Content,
    _lease: Option<Lease>,
    _owed: Held,
}

impl Reply {
    pub fn relay(mut response: Response<Incoming>, lease: Lease, owed: Held) -> Response<Self> {
        hops::strip(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        response.map(|body| Self { content: Either::Left(body), _lease: Some(lease), _owed: owed })
    }

    /// Many clients hide an error's body, so the reason phrase says it too.
    pub fn explain(refusal: &Refusal, box_name: &str, owed: Held) -> Response<Self> {
        let Refusal { status, cause, message, fix, .. } = refusal;
        let advice = match fix {
            Some(fix) => format!("Fix for box {box_name}: {fix}"),
            None => format!("Box {box_name} allows it"),
        };
        let lines = [format!("agent-box: {message}."), advice].map(|line| config::printable(&line));
        let ascii = |character: char| if character.is_ascii() { character } else { '?' };
        let reason: String = lines.join(" ").chars().map(ascii).take(MAX_REASON_CHARS).collect();

        let content = Either::Right(Full::from(lines.join("\n") + "\n"));
        let mut response = Response::new(Self { content, _lease: None, _owed: owed });
        *response.status_mut() = *status;
        if let Ok(reason) = ReasonPhrase::try_from(reason) {
            response.extensions_mut().insert(reason);
        }
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert("x-agent-box-cause", HeaderValue::from_static(cause));
        if status.is_server_error() {
            // The fault may pass, and a new connection is decided afresh.
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = <Content as Body>::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.content).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.content.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.content.size_hint()
    }
}
