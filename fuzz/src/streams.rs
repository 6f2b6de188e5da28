//! What the supervisor reads as it arrives.

use std::io::Write;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use supervisor::parsers::{Coding, Decoder, Fit, Opening, Resets, Scrubber, Sieve, Sink, Source, Stream};
use tokio::io::BufReader;

use crate::{holds, however_split, splits, text};

pub const SECRET: &[u8] = b"sk-7f3a9c1e/5b2d4086+aa";
pub static SCRUBBER: LazyLock<Scrubber> = LazyLock::new(|| Scrubber::new([(SECRET, "placeholder")].into_iter()));

pub const OPENINGS: &[&[u8]] = &[
    b"GET http://a.example/ HTTP/1.1\r\nHost: b.example\r\n\r\nbody",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"SSH-2.0-a\r\n",
    b"\x16\x03\x01\x00\x49\x01\x00\x00\x45\x03\x03................................\x00\x00\x02\xc0\x2b\x01\x00\x00\x1a\
      \x00\x00\x00\x0e\x00\x0c\x00\x00\x09a.example\x00\x0d\x00\x04\x00\x02\x04\x03",
];
pub const FRAMES: &[&[u8]] =
    &[b"\x01\x82abcd\x09\x0b\x89\x00\x80\x01x", b"\x82\x7e\x00\x03abc\x82\x7f\0\0\0\0\0\0\0\x01a"];
pub const HTTP2: &[&[u8]] = &[
    b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x01\0\0\0\x04\0\0\0\0\0\0\0\x09\x07\0\0\0\0\0\0\0\0\x01\0\0\0\x0bx",
    b"\0\0\x0d\0\0\0\0\0\x01\0\0\x04\x03\0\0\0\0\x01\0\0\0\x01\0\0\x04\x03\0\0\0\0\x01\0\0\0\x08",
];
pub const REPLIES: &[&[u8]] = &[
    b"{\"key\":\"sk-7f3a9c1e\\/5b2d4086+aa\"} sk-7f3a9c1e%2F5b2d4086%2Baa\n",
    b"c2stN2YzYTljMWUvNWIyZDQwODYrYWE= sk-7f3a9c1e/5b2d4086+a",
    b"\x28\xb5\x2f\xfd\x00\x00\x09\x00\x00a",
    b"\x0b\x00\x80a\x03",
];
pub const LISTS: &[&[u8]] = &[
    br#"[{"id":1,"result":{"tools":[{"name":"no"},{"name":"yes"}]}}]"#,
    b": hi\nid: 7\ndata: {\"result\":\ndata: {\"tools\":[{\"name\":\"no\"}]}}\n\ndata: 1\r\n\r\n",
];

/// What is not yet whole is never passed off as another protocol, and names that were found stay as they are.
pub fn opening(input: &[u8]) {
    let whole = Opening::of(input);
    for length in (0..input.len()).step_by(1 + input.len() / 128) {
        match Opening::of(&input[..length]) {
            Opening::Undecided | Opening::Incomplete | Opening::Malformed => {}
            Opening::Other => assert!(matches!(whole, Opening::Other | Opening::Malformed), "{length}: {whole:?}"),
            Opening::Tls { .. } if whole == Opening::Malformed => {}
            named => assert_eq!(named, whole),
        }
    }
}

/// Frames that are read and written again, or copied, read as the same frames, whatever the size of each read.
pub fn frames(input: &[u8]) {
    let read = async |bytes: &[u8], step| {
        let (mut source, mut frames) = (Source::new(BufReader::with_capacity(step, bytes)), Vec::new());
        while let Ok(head) = source.head().await {
            let mut payload = Vec::new();
            let Ok(()) = source.read(&head, usize::MAX, &mut payload).await else { break };
            assert_eq!(payload.len() as u64, head.1);
            frames.push((head.0, payload));
        }
        frames
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (frames, mut written, mut copied) = (read(input, 1).await, Vec::new(), Vec::new());
        let (mut source, mut writer, mut copier) =
            (Source::new(input), Sink::new(&mut written), Sink::new(&mut copied));
        for (header, payload) in frames.clone() {
            writer.frame(header, payload).await.unwrap();
            let head = source.head().await.unwrap();
            source.copy(&head, &mut copier).await.unwrap();
        }
        assert_eq!(written, copied);
        assert_eq!(read(&written, 4096).await, frames);
    });
}

/// The same resets are found however the bytes are cut, and none inside the data of a response.
pub fn resets(input: &[u8]) {
    let found = |chunks: &[&[u8]]| {
        let (mut resets, mut found) = (Resets::default(), Vec::new());
        chunks.iter().for_each(|chunk| resets.feed(chunk, |reason| found.push(u32::from(reason))));
        found
    };
    however_split(input, found);
    let data = [&(input.len() as u32).to_be_bytes()[1..], b"\0\0\0\0\0\x01", input, HTTP2[0]].concat();
    assert_eq!(however_split(&data, found), [1, 11]);
}

/// Whatever surrounds the secret, and wherever chunks end, neither it nor its base64 comes out.
pub fn scrub(input: &[u8]) {
    let (before, after) = input[..input.len().min(256)].split_at(input.len().min(256) / 2);
    let plain = [before, SECRET, after].concat();
    for reply in [BASE64_STANDARD.encode(&plain).into_bytes(), plain] {
        for (fit, chunks) in [Fit::Exact, Fit::SameLength].into_iter().flat_map(|it| splits(&reply).map(|c| (it, c))) {
            let mut stream = Stream::new(fit);
            chunks.iter().for_each(|chunk| stream.feed(&SCRUBBER, Bytes::copy_from_slice(chunk), false));
            stream.feed(&SCRUBBER, Bytes::new(), true);
            let passed = Vec::from(stream.ready).concat();
            assert!(!holds(&passed, SECRET) && !SCRUBBER.finds(&passed), "{}", text(&passed));
            assert!(!BASE64_STANDARD.decode(&passed).is_ok_and(|decoded| holds(&decoded, SECRET)));
            assert!(fit == Fit::Exact || passed.len() == reply.len());
        }
    }
}

/// What was compressed comes back however it is cut, and any other bytes decode to no more than was asked for.
pub fn coding(input: &[u8]) {
    for coding in [Coding::Gzip, Coding::Deflate, Coding::Brotli, Coding::Zstd] {
        assert!(coding.decode(Bytes::copy_from_slice(input), 1 << 16).unwrap_or_default().len() <= 1 << 16);
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(input).unwrap();
    let decoded = however_split(&gzip.finish().unwrap(), |chunks| {
        let (mut decoder, mut all) = (Decoder::new(Coding::Gzip), Vec::new());
        for chunk in chunks {
            decoder.input = Bytes::copy_from_slice(chunk);
            all.extend(std::iter::from_fn(|| decoder.next().unwrap()).flatten());
        }
        decoder.finish().map(|()| all)
    });
    assert_eq!(decoded.unwrap(), input);
}

/// What lists no tools passes as it is, and a second pass takes nothing more.
pub fn tools(input: &[u8]) {
    for kind in ["application/json", "text/event-stream"] {
        let headers = http::HeaderMap::from_iter([(http::header::CONTENT_TYPE, kind.parse().unwrap())]);
        let sift = |chunks: &[&[u8]]| {
            let (mut sieve, keep) = (Sieve::of(&headers).unwrap(), |name: &str| name != "no");
            let passed = Vec::from_iter(chunks.iter().flat_map(|chunk| sieve.feed(chunk, &keep).ok().unwrap()));
            [passed, sieve.finish(&keep)].concat()
        };
        let once = however_split(input, sift);
        assert_eq!(text(&sift(&[&once])), text(&once));
        assert!(holds(input, b"tools") || input.contains(&b'\\') || once == input);
    }
}
