//! Lets a file that is stored compressed keep its bytes. It is decoded only to be searched.

use std::collections::VecDeque;

use bytes::Bytes;
use http::header::{self, HeaderMap};

use super::coding::{Coding, Decoder};
use super::{Scrubber, Unreadable};

/// A decoder yields nothing of a block until it has all of it, and zstd's are the longest.
const BLOCK_BYTES: u64 = 128 * 1024;
const MAX_HELD_BYTES: usize = 4 << 20;

/// Whether the server vouches for the very bytes of its reply, as one that compresses on the fly cannot.
pub fn is_stored(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT_RANGES).is_some_and(|unit| unit == "bytes")
        || headers.get(header::ETAG).is_some_and(|tag| !tag.as_bytes().starts_with(b"W/"))
}

/// Holds each chunk back until no secret can start in it.
pub struct Stored {
    decoder: Decoder,
    /// The end of what has been decoded, and how much that is in all.
    tail: Vec<u8>,
    decoded: u64,
    /// Each with what `decoded` was at its end.
    held: VecDeque<(Bytes, u64)>,
    held_bytes: usize,
}

impl Stored {
    pub fn new(coding: Coding) -> Self {
        Self { decoder: Decoder::new(coding), tail: Vec::new(), decoded: 0, held: VecDeque::new(), held_bytes: 0 }
    }

    /// To be called once [`Self::search`] has no more to do.
    pub fn take(&mut self, chunk: Bytes) -> Result<(), Unreadable> {
        if self.held_bytes > MAX_HELD_BYTES {
            return Err("megabytes of its compression decode to nothing");
        }
        self.held_bytes += chunk.len();
        self.held.push_back((chunk.clone(), self.decoded));
        self.decoder.input = chunk;
        Ok(())
    }

    /// Searches one more part, if there is one.
    pub fn search(&mut self, scrubber: &Scrubber) -> Result<bool, Unreadable> {
        let Some(plain) = self.decoder.next()? else { return Ok(false) };
        self.tail.extend_from_slice(&plain);
        if scrubber.finds(&self.tail) {
            return Err("it is a compressed file that holds one");
        }
        self.tail.drain(..self.tail.len().saturating_sub(scrubber.reach));
        self.decoded += plain.len() as u64;
        self.held.back_mut().into_iter().for_each(|(_, end)| *end = self.decoded);
        Ok(true)
    }

    /// The next chunk that may be passed on.
    pub fn cleared(&mut self, scrubber: &Scrubber, has_ended: bool) -> Result<Option<Bytes>, Unreadable> {
        if has_ended {
            self.decoder.finish()?;
        }
        let is_clear = |(_, end): &(Bytes, u64)| has_ended || self.decoded - end >= BLOCK_BYTES + scrubber.reach as u64;
        let chunk = self.held.front().is_some_and(is_clear).then(|| self.held.pop_front()).flatten();
        self.held_bytes -= chunk.as_ref().map_or(0, |(chunk, _)| chunk.len());
        Ok(chunk.map(|(chunk, _)| chunk))
    }
}
