//! The parts of a reply that is scrubbed: its messages and its range.

use bytes::Bytes;
use http::header::{CONTENT_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use supervisor::parsers::{Fit, Messages, Stream, Wish};

use crate::streams::{SCRUBBER, SECRET};
use crate::{holds, however_split, text};

pub const MESSAGES: &[&[u8]] = &[
    b"\0\0\0\0\x03abc\0\0\0\0\0\x80\0\0\0\x01a",
    b"\0\0\0\x10\0\0\0\0abcdefgh",
    b"\x01\0\0\0\x0b\x78\x9c\x4b\x4c\x4a\x06\0\x02\x4d\x01\x27",
];
pub const RANGES: &[&[u8]] =
    &[b"bytes=0-9", b"bytes=50-", b"bytes=-20", b"Bytes=95-200", b"bytes=1-2,5-6", b"bytes 0-99/100"];

/// Any bytes read the same however they are cut, and as a message they hide no secret.
pub fn messages(input: &[u8]) {
    let input = &input[..input.len().min(256)];
    let payload = [input, SECRET].concat();
    for (kind, coding) in [("grpc", "identity"), ("grpc", "deflate"), ("vnd.amazon.eventstream", "identity")] {
        let headers =
            HeaderMap::from_iter([(http::HeaderName::from_static("grpc-encoding"), HeaderValue::from_static(coding))]);
        let read = |chunks: &[&[u8]]| {
            let mut messages = Messages::of(format!("application/{kind}").as_bytes(), &headers).unwrap();
            let mut stream = Stream::new(Fit::SameLength);
            for chunk in chunks {
                let mut rest = Some(Bytes::copy_from_slice(chunk));
                while let Some(chunk) = rest {
                    messages.feed(&SCRUBBER, chunk, &mut stream).ok()?;
                    rest = messages.left_over.take();
                }
            }
            stream.feed(&SCRUBBER, Bytes::new(), true);
            messages.finish().ok().map(|()| Vec::from(stream.ready).concat())
        };
        however_split(input, read);
        let length = payload.len() as u32;
        let head =
            if kind == "grpc" { [&[0][..], &length.to_be_bytes()].concat() } else { (length + 4).to_be_bytes().into() };
        let passed = however_split(&[&head[..], &payload].concat(), read).unwrap();
        assert!(passed.len() == head.len() + payload.len() && !holds(&passed, SECRET), "{}", text(&passed));
    }
}

/// An honest server's answer is cut to the bytes that its new head states, and a margin of them was searched.
pub fn range(input: &[u8]) {
    const MARGIN: u64 = 7;
    let file = Bytes::from_iter(0..100);
    let Ok(value) = HeaderValue::from_bytes(input) else { return };
    let mut status = StatusCode::PARTIAL_CONTENT;
    for wish in [Wish::Between(10, 20), Wish::Last(5), Wish::Other] {
        let _ = wish.narrow(&mut status, &mut HeaderMap::from_iter([(CONTENT_RANGE, value.clone())]), MARGIN);
    }
    let mut request = HeaderMap::from_iter([(RANGE, value)]);
    let (first, last) = match Wish::widen(&Method::GET, &mut request, MARGIN) {
        Some(Wish::Between(first, last)) if first < 100 => (first, last.min(99)),
        Some(Wish::Last(length)) if length > 0 => (100u64.saturating_sub(length), 99),
        _ => return,
    };
    let (start, end): (u64, u64) = match request[RANGE].to_str().unwrap()["bytes=".len()..].split_once('-').unwrap() {
        ("", length) => (100u64.saturating_sub(length.parse().unwrap()), 99),
        (start, end) => (start.parse().unwrap(), end.parse().unwrap_or(99).min(99)),
    };
    assert!(start <= first.saturating_sub(MARGIN) && end >= (last + MARGIN).min(99));
    let mut reply = HeaderMap::from_iter([(CONTENT_RANGE, format!("bytes {start}-{end}/100").try_into().unwrap())]);
    let mut slice = Wish::Between(first, last).narrow(&mut status, &mut reply, MARGIN).unwrap().unwrap();
    assert_eq!(reply[CONTENT_RANGE], format!("bytes {first}-{last}/100"));
    let chunks = file[start as usize..=end as usize].chunks(9).map(Bytes::copy_from_slice);
    assert_eq!(Vec::from_iter(chunks.flat_map(|chunk| slice.of(&chunk))), file[first as usize..=last as usize]);
}
