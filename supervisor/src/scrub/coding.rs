//! Undoes a reply's compression a step at a time, so that a bomb takes no more memory than any other download.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use http::header::{self, HeaderMap, HeaderValue};
use zstd::stream::raw::{DParameter, Operation};

use super::Unreadable;

const STEP_BYTES: usize = 32 * 1024;
const DEFLATE_WINDOW_BITS: u8 = 15;
/// RFC 9659.
const ZSTD_WINDOW_BITS: u32 = 23;
const CORRUPT: Unreadable = "its compression is corrupt";

#[derive(Clone, Copy)]
pub enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// The coding that these headers name between them.
    pub fn of(headers: &HeaderMap, names: &[&str]) -> Result<Option<Self>, Unreadable> {
        let mut found = None;
        for word in names.iter().flat_map(|name| headers.get_all(*name)).flat_map(words) {
            let coding = match &word.to_ascii_lowercase()[..] {
                // Object stores repeat whatever an uploader has put there.
                b"" | b"identity" | b"chunked" | b"aws-chunked" | b"none" | b"binary" | b"utf-8" => continue,
                b"gzip" | b"x-gzip" => Self::Gzip,
                b"deflate" => Self::Deflate,
                b"br" => Self::Brotli,
                b"zstd" => Self::Zstd,
                _ => return Err("its compression is not gzip, deflate, br or zstd"),
            };
            if found.replace(coding).is_some() {
                return Err("it is compressed twice");
            }
        }
        Ok(found)
    }

    /// Narrows what a request accepts to gzip, whose decoder needs the least memory.
    pub fn narrow(headers: &mut HeaderMap) {
        if let header::Entry::Occupied(mut accepted) = headers.entry(header::ACCEPT_ENCODING) {
            let takes_gzip =
                accepted.iter().flat_map(words).any(|word| word.starts_with(b"gzip") && !word.ends_with(b"=0"));
            accepted.insert(HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" }));
        }
    }

    /// Decodes all of `input`, unless that makes over `most` bytes.
    pub fn decode(self, input: Bytes, most: usize) -> Result<Vec<u8>, Unreadable> {
        let (mut decoder, mut all) = (Decoder::new(self), Vec::new());
        decoder.input = input;
        while let Some(part) = decoder.next()? {
            all.extend_from_slice(&part);
            if all.len() > most {
                return Err("a compressed message in it is too large");
            }
        }
        decoder.finish().map(|()| all)
    }
}

fn words(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

enum State {
    Flate(Decompress),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    Zstd(zstd::stream::raw::Decoder<'static>),
}

pub struct Decoder {
    coding: Coding,
    /// Absent between the members of a stream.
    state: Option<State>,
    /// To be filled once [`Self::next`] has no more.
    pub input: Bytes,
}

impl Decoder {
    pub fn new(coding: Coding) -> Self {
        Self { coding, state: None, input: Bytes::new() }
    }

    /// The next part of what the input so far decodes to. It may be empty.
    #[expect(clippy::should_implement_trait, reason = "more input lets it go on")]
    pub fn next(&mut self) -> Result<Option<Bytes>, Unreadable> {
        let state = match (&mut self.state, self.input.first()) {
            (Some(state), _) => state,
            (state, Some(first)) => state.insert(State::new(self.coding, *first).ok_or(CORRUPT)?),
            (None, None) => return Ok(None),
        };
        let mut output = vec![0; STEP_BYTES];
        let (read, written, has_ended) = state.step(&self.input, &mut output).ok_or(CORRUPT)?;
        self.input.advance(read);
        if has_ended {
            self.state = None;
        }
        output.truncate(written);
        if read + written == 0 {
            return if self.input.is_empty() { Ok(None) } else { Err(CORRUPT) };
        }
        Ok(Some(output.into()))
    }

    pub fn finish(&self) -> Result<(), Unreadable> {
        if self.state.is_none() { Ok(()) } else { Err("it ends in the middle of its compression") }
    }
}

impl State {
    fn new(coding: Coding, first_byte: u8) -> Option<Self> {
        Some(match coding {
            Coding::Gzip => Self::Flate(Decompress::new_gzip(DEFLATE_WINDOW_BITS)),
            // Some servers leave out zlib's header.
            Coding::Deflate => Self::Flate(Decompress::new(first_byte & 0x8f == 8)),
            Coding::Brotli => {
                let memory = StandardAlloc::default();
                Self::Brotli(BrotliState::new_strict(memory, memory, memory).into())
            }
            Coding::Zstd => {
                let mut decoder = zstd::stream::raw::Decoder::new().ok()?;
                decoder.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_BITS)).ok()?;
                Self::Zstd(decoder)
            }
        })
    }

    /// The bytes read and written, and whether that ended the member.
    fn step(&mut self, input: &[u8], output: &mut [u8]) -> Option<(usize, usize, bool)> {
        match self {
            Self::Flate(state) => {
                let (read, written) = (state.total_in(), state.total_out());
                let status = state.decompress(input, output, FlushDecompress::None).ok()?;
                let (read, written) = (state.total_in() - read, state.total_out() - written);
                Some((read as usize, written as usize, status == Status::StreamEnd))
            }
            Self::Brotli(state) => {
                let (mut unread, mut read, mut room, mut written) = (input.len(), 0, output.len(), 0);
                match BrotliDecompressStream(
                    &mut unread,
                    &mut read,
                    input,
                    &mut room,
                    &mut written,
                    output,
                    &mut 0,
                    state,
                ) {
                    BrotliResult::ResultFailure => None,
                    result => Some((read, written, matches!(result, BrotliResult::ResultSuccess))),
                }
            }
            Self::Zstd(state) => {
                let status = state.run_on_buffers(input, output).ok()?;
                Some((status.bytes_read, status.bytes_written, status.remaining == 0))
            }
        }
    }
}
