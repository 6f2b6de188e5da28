//! Scrubs an HTTP response, and keeps what its head says of its body true.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::ext::ReasonPhrase;

use super::coding::{Coding, Decoder};
use super::messages::Messages;
use super::range::{Slice, Wish};
use super::stored::{Stored, is_stored};
use super::{Fit, Scrubber, Stream, Unreadable};
use crate::credentials::Credentials;
use crate::limits;
use crate::refusal::Refusal;

/// What must be remembered of a request to scrub its response.
pub struct Asked {
    range: Option<Wish>,
    margin: u64,
}

/// A body on its way through.
pub struct Scrub {
    decoder: Option<Decoder>,
    /// In place of a decoder.
    stored: Option<Stored>,
    messages: Option<Messages>,
    stream: Stream,
    slice: Option<Slice>,
    trailers: Option<HeaderMap>,
    /// Whether the server has sent everything.
    has_ended: bool,
}

pub enum Fault {
    Cut(hyper::Error),
    Unreadable(Unreadable),
}

impl Fault {
    pub fn refusal(&self, place: &str) -> Refusal {
        match self {
            Self::Cut(error) => Refusal::response_cut(place, error),
            Self::Unreadable(why) => Refusal::unscrubbable(place, why),
        }
    }
}

impl From<Unreadable> for Fault {
    fn from(why: Unreadable) -> Self {
        Self::Unreadable(why)
    }
}

impl Asked {
    /// Has the request ask for a response that can be searched.
    pub fn new(scrubber: &Scrubber, head: &mut Parts) -> Self {
        Coding::narrow(&mut head.headers);
        let margin = scrubber.reach as u64;
        Self { range: Wish::widen(&head.method, &mut head.headers, margin), margin }
    }

    /// Scrubs the head. A short body of a stated length is read first, so that the head can state its new one.
    pub async fn answered(
        self,
        credentials: &Credentials,
        response: &mut Response<Incoming>,
    ) -> Result<Option<Box<Scrub>>, Fault> {
        let scrubber = &credentials.scrubber();
        scrub_headers(scrubber, response.headers_mut());
        if let Some(reason) = response.extensions_mut().remove::<ReasonPhrase>() {
            let new = scrubber.scrubbed(reason.as_bytes(), Fit::Exact).map_or(Ok(reason), ReasonPhrase::try_from);
            new.ok().and_then(|reason| response.extensions_mut().insert(reason));
        }
        if response.body().is_end_stream() || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(None);
        }
        let (mut status, length) = (response.status(), response.body().size_hint().exact());
        let headers = response.headers_mut();
        let coding = Coding::of(headers, &["content-encoding", "transfer-encoding"])?;
        let kind =
            headers.get(header::CONTENT_TYPE).and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
        let kind = kind.unwrap_or_default().trim_ascii().to_ascii_lowercase();
        let mut scrub = Box::new(Scrub {
            decoder: coding.map(Decoder::new),
            stored: None,
            messages: Messages::of(&kind, headers),
            stream: Stream::new(Fit::SameLength),
            slice: None,
            trailers: None,
            has_ended: false,
        });
        if status == StatusCode::PARTIAL_CONTENT {
            if coding.is_some() && !is_stored(headers) {
                return Err("it is a part of something compressed".into());
            }
            // No part of a compressed file can be decoded, so it is searched as an archive is.
            (scrub.decoder, scrub.messages) = (None, None);
            scrub.slice = self.range.map_or(Ok(None), |wish| wish.narrow(&mut status, headers, self.margin))?;
            scrub.slice.as_ref().inspect(|slice| restate(headers, Some(slice.length)));
            *response.status_mut() = status;
            return Ok(Some(scrub));
        }
        let is_stream = scrub.messages.is_some() || kind.ends_with(b"event-stream") || kind.ends_with(b"ndjson");
        let is_short = length.is_some_and(|length| length <= limits::WHOLE_REPLY_BYTES as u64);
        let stored = coding.filter(|_| length.is_some() && is_stored(headers) && scrub.messages.is_none());
        if let Some(coding) = stored.filter(|_| !is_short || is_stream) {
            (scrub.decoder, scrub.stored) = (None, Some(Stored::new(coding)));
            return Ok(Some(scrub));
        }
        if scrub.messages.is_none() && is_text(&kind) && (is_short || length.is_none() || coding.is_some()) {
            scrub.stream.fit = Fit::Exact;
        }
        if is_short && !is_stream {
            scrub.gather(credentials, coding, response).await?;
        } else if is_short || coding.is_some() || scrub.messages.is_some() {
            restate(headers, None);
        }
        Ok(Some(scrub))
    }
}

impl Scrub {
    /// A body without a secret stays as it came, even if it is compressed.
    async fn gather(
        &mut self,
        credentials: &Credentials,
        coding: Option<Coding>,
        response: &mut Response<Incoming>,
    ) -> Result<(), Fault> {
        let whole = response.body_mut().collect().await.map_err(Fault::Cut)?;
        (self.trailers, self.has_ended) = (whole.trailers().cloned(), true);
        let (scrubber, mut body) = (credentials.scrubber(), whole.to_bytes());
        if let Some((coding, decoder)) = coding.zip(self.decoder.as_mut()) {
            let plain = coding.decode(body.clone(), limits::WHOLE_DECODED_BYTES);
            if plain.is_err() && is_stored(response.headers()) {
                (self.decoder, self.stream.fit) = (None, Fit::SameLength);
                return Ok(self.stored.insert(Stored::new(coding)).take(body)?);
            }
            if !plain.is_ok_and(|plain| !scrubber.finds(&plain)) || scrubber.finds(&body) {
                decoder.input = body;
                restate(response.headers_mut(), None);
                return Ok(());
            }
        } else if let Some(new) = scrubber.scrubbed(&body, self.stream.fit) {
            restate(response.headers_mut(), Some(new.len() as u64));
            body = new.into();
        }
        self.decoder = None;
        self.stream.pass(body);
        Ok(())
    }

    pub fn poll(
        &mut self,
        scrubber: &Scrubber,
        body: &mut Incoming,
        context: &mut Context,
    ) -> Poll<Result<Option<Frame<Bytes>>, Fault>> {
        loop {
            while let Some(chunk) = self.stream.ready.pop_front() {
                let chunk = self.slice.as_mut().map(|slice| slice.of(&chunk)).unwrap_or(chunk);
                if !chunk.is_empty() {
                    return Poll::Ready(Ok(Some(Frame::data(chunk))));
                }
            }
            let left_over = self.messages.as_mut().and_then(|messages| messages.left_over.take());
            if let Some(plain) =
                left_over.map_or_else(|| self.decoder.as_mut().map_or(Ok(None), Decoder::next), |it| Ok(Some(it)))?
            {
                self.feed(scrubber, plain)?;
                return give_way(context);
            }
            if let Some(stored) = &mut self.stored {
                if stored.search(scrubber)? {
                    return give_way(context);
                }
                if let Some(chunk) = stored.cleared(scrubber, self.has_ended)? {
                    self.stream.feed(scrubber, chunk, false);
                    continue;
                }
            }
            if self.has_ended {
                self.stored = None;
                self.decoder.take().map_or(Ok(()), |decoder| decoder.finish())?;
                self.messages.take().map_or(Ok(()), |messages| messages.finish())?;
                if self.stream.held.is_empty() {
                    self.trailers.iter_mut().for_each(|trailers| scrub_headers(scrubber, trailers));
                    return Poll::Ready(Ok(self.trailers.take().map(Frame::trailers)));
                }
                self.stream.feed(scrubber, Bytes::new(), true);
                continue;
            }
            let frame = ready!(Pin::new(&mut *body).poll_frame(context)).transpose().map_err(Fault::Cut)?;
            match (frame.map(Frame::into_data), &mut self.decoder) {
                (Some(Ok(data)), Some(decoder)) => decoder.input = data,
                (Some(Ok(data)), None) => {
                    self.has_ended = body.is_end_stream();
                    self.feed(scrubber, data)?;
                }
                (last, _) => {
                    (self.trailers, self.has_ended) = (last.and_then(|last| last.err()?.into_trailers().ok()), true)
                }
            }
        }
    }

    fn feed(&mut self, scrubber: &Scrubber, plain: Bytes) -> Result<(), Unreadable> {
        match (&mut self.stored, &mut self.messages) {
            (Some(stored), _) => stored.take(plain)?,
            (_, Some(messages)) => messages.feed(scrubber, plain, &mut self.stream)?,
            _ => self.stream.feed(scrubber, plain, self.has_ended && self.decoder.is_none()),
        }
        Ok(())
    }

    pub fn is_end_stream(&self) -> bool {
        let is_empty = self.stream.ready.is_empty() && self.stream.held.is_empty() && self.trailers.is_none();
        self.has_ended && is_empty && self.decoder.is_none() && self.stored.is_none() && self.messages.is_none()
    }
}

/// Decoding can go on for long without any I/O, and other connections share the thread.
fn give_way<T>(context: &Context) -> Poll<T> {
    context.waker().wake_by_ref();
    Poll::Pending
}

/// Whether nothing in a body of this media type counts its bytes.
fn is_text(kind: &[u8]) -> bool {
    let endings: [&[u8]; 6] = [b"json", b"xml", b"yaml", b"javascript", b"urlencoded", b"/http"];
    kind.is_empty() || kind.starts_with(b"text/") || endings.iter().any(|ending| kind.ends_with(ending))
}

/// For a body that is no longer the bytes that the server sent. Without a `length`, it is decoded too.
fn restate(headers: &mut HeaderMap, length: Option<u64>) {
    let is_stale = |name: &&HeaderName| {
        let name = name.as_str();
        (name == "content-encoding" && length.is_none())
            || matches!(name, "transfer-encoding" | "content-length" | "content-md5" | "x-goog-hash")
            || matches!(name, "digest" | "content-digest" | "repr-digest" | "x-amz-crc32" | "x-ms-content-crc64")
            || name.starts_with("x-amz-checksum-")
    };
    remove(headers, |name| is_stale(&name));
    headers.extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));
}

fn remove(headers: &mut HeaderMap, is_doomed: impl Fn(&HeaderName) -> bool) {
    for name in headers.keys().filter(|name| is_doomed(name)).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn scrub_headers(scrubber: &Scrubber, headers: &mut HeaderMap) {
    remove(headers, |name| scrubber.finds(name.as_ref()));
    for (name, value) in headers.iter_mut() {
        // gRPC puts protobuf, in base64, under these names.
        let fit = if name.as_str().ends_with("-bin") { Fit::SameLength } else { Fit::Exact };
        if let Some(new) = scrubber.scrubbed(value.as_bytes(), fit) {
            *value = new.try_into().unwrap_or(HeaderValue::from_static(""));
        }
    }
}
