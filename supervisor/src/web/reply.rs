//! What the workload gets back: the server's response as it streams in, or a refusal that explains itself.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use config::{Answer, Dialect};
use h2::Reason;
use http::header::{self, HeaderValue};
use http::{Method, Request, Response, StatusCode, Version};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::ext::ReasonPhrase;

use super::request::Exchange;
use super::tools::TooLarge;
use super::{hops, upgrade};
use crate::gauge::Held;
use crate::refusal::{Refusal, source_of};
use crate::scrub::Fault;

const MAX_REASON_CHARS: usize = 1024;
const GRPC: &str = "application/grpc";
const GRPC_PERMISSION_DENIED: u16 = 7;
const GRPC_RESOURCE_EXHAUSTED: u16 = 8;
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
    pub fn explain(refusal: &Refusal, box_name: &str, manner: Manner, dialect: &Dialect, owed: Held) -> Response<Self> {
        let Refusal { status, cause, retry_after, .. } = refusal;
        let lines = words(refusal, box_name);
        let reason = reason_phrase(&lines);

        let answer = dialect.answer(cause, &lines[0], &lines[1]).filter(|_| status.is_client_error());
        let Answer { content_type, body, needs_ok } = answer.unwrap_or_else(|| Answer {
            content_type: "text/plain; charset=utf-8",
            body: (lines.join("\n") + "\n").into(),
            needs_ok: false,
        });
        let content = Content::Own((manner == Manner::Text).then(|| body.into()));
        let mut response = Response::new(Self { content, _owed: owed });
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert("x-agent-box-cause", HeaderValue::from_static(cause));
        headers.extend(retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
        if manner == Manner::Grpc {
            let code = match *status {
                StatusCode::FORBIDDEN => GRPC_PERMISSION_DENIED,
                StatusCode::TOO_MANY_REQUESTS => GRPC_RESOURCE_EXHAUSTED,
                _ => GRPC_UNAVAILABLE,
            };
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC));
            headers.insert("grpc-status", code.into());
            if let Ok(message) = reason.replace('%', "%25").try_into() {
                headers.insert("grpc-message", message);
            }
            return response;
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if needs_ok && *status == StatusCode::FORBIDDEN {
            return response;
        }
        *response.status_mut() = *status;
        if let Ok(reason) = ReasonPhrase::try_from(reason) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

/// What was refused and what to do about it, each as one printable line.
pub fn words(Refusal { message, fix, cause, .. }: &Refusal, box_name: &str) -> [String; 2] {
    let advice = match fix {
        Some(fix) => format!("Fix for box {box_name}: {fix}"),
        None => format!("Box {box_name} allows it"),
    };
    let ask = if config::amend::lifts(cause) { " To ask for it, see http://policy.local" } else { "" };
    [format!("agent-box: {message}.{ask}"), advice].map(|line| config::printable(&line))
}

pub fn reason_phrase(lines: &[String]) -> String {
    let ascii = |character: char| if character.is_ascii() { character } else { '?' };
    lines.join(" ").chars().map(ascii).take(MAX_REASON_CHARS).collect()
}

type Polled = Poll<Option<Result<Frame<Bytes>, h2::Error>>>;

fn poll_relayed(body: &mut Incoming, exchange: &mut Exchange, context: &mut Context) -> Polled {
    let connection = &exchange.route.connection;
    let polled = match &mut exchange.scrub {
        Some(scrub) => scrub.poll(&connection.supervisor.credentials.scrubber(), body, context).map(Result::transpose),
        None => Pin::new(body).poll_frame(context).map_err(Fault::Cut),
    };
    polled.map_err(|fault| {
        exchange.record(&connection.scrubbed(fault.refusal(&connection.place())));
        let Fault::Cut(error) = fault else { return Reason::INTERNAL_ERROR.into() };
        // These would tell the client that all is well, that nothing happened, or that the fault is its own.
        let is_honest =
            |reason: &Reason| ![Reason::NO_ERROR, Reason::REFUSED_STREAM, Reason::PROTOCOL_ERROR].contains(reason);
        let reason = source_of::<h2::Error>(&error).and_then(h2::Error::reason).filter(is_honest);
        reason.unwrap_or(Reason::INTERNAL_ERROR).into()
    })
}

/// Passes the body through the exchange's sieve, which goes when the data ends. Trailers end it too.
fn poll_sifted(body: &mut Incoming, exchange: &mut Exchange, context: &mut Context) -> Polled {
    while exchange.sieve.is_some() {
        let data = ready!(poll_relayed(body, exchange, context)).transpose()?.and_then(|frame| frame.into_data().ok());
        let connection = &exchange.route.connection;
        let rules = connection.grant().ok().zip(exchange.request.target().ok());
        let keep = |tool: &str| rules.as_ref().is_some_and(|(grant, target)| grant.lists_tool(target, tool));
        let passed = match (data, &mut exchange.sieve) {
            (Some(data), Some(sieve)) => sieve.feed(&data, &keep),
            (_, sieve) => Ok(sieve.take().map(|mut sieve| sieve.finish(&keep)).unwrap_or_default()),
        };
        match passed {
            Ok(passed) if passed.is_empty() => {}
            Ok(passed) => return Poll::Ready(Some(Ok(Frame::data(passed.into())))),
            Err(TooLarge) => {
                exchange.record(&Refusal::unreadable_tools(&connection.place()));
                return Poll::Ready(Some(Err(Reason::INTERNAL_ERROR.into())));
            }
        }
    }
    poll_relayed(body, exchange, context)
}

impl Body for Reply {
    type Data = Bytes;
    /// Resets an HTTP/2 stream with its reason, or an HTTP/1 connection.
    type Error = h2::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Polled {
        match &mut self.content {
            Content::Own(text) => Poll::Ready(text.take().map(|text| Ok(Frame::data(text)))),
            Content::Relayed(body, exchange) => poll_sifted(body, exchange, context).map_ok(|frame| {
                exchange.request.trace.get().inspect(|trace| trace.received.add_frame(&frame));
                frame
            }),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Relayed(body, exchange) => {
                exchange.sieve.is_none()
                    && exchange.scrub.as_ref().map_or_else(|| body.is_end_stream(), |it| it.is_end_stream())
            }
            Content::Own(text) => text.is_none(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Relayed(_, Exchange { sieve: Some(_), .. } | Exchange { scrub: Some(_), .. }) => SizeHint::new(),
            Content::Relayed(body, _) => body.size_hint(),
            Content::Own(text) => SizeHint::with_exact(text.as_ref().map_or(0, Bytes::len) as u64),
        }
    }
}
