//! Bodies that are a row of messages, each of which starts with its length. None is held past its end.

use bytes::Bytes;
use http::HeaderMap;

use super::coding::Coding;
use super::{Fit, Scrubber, Stream, Unreadable};
use crate::limits;

/// gRPC's flags and length, or the length of an AWS event and one more byte.
const HEAD_BYTES: usize = 5;
const COMPRESSED: u8 = 1;

pub struct Messages {
    is_aws: bool,
    coding: Result<Option<Coding>, Unreadable>,
    /// The current message's head, and if it is compressed, all that has come of it.
    gathered: Vec<u8>,
    /// What is still to come after the head.
    left: usize,
    /// To be fed again, since one call opens at most one compressed message.
    pub left_over: Option<Bytes>,
}

impl Messages {
    /// `kind` is the media type, in lower case.
    pub fn of(kind: &[u8], headers: &HeaderMap) -> Option<Self> {
        let base = kind.split(|byte| *byte == b'+').next()?.strip_prefix(b"application/")?;
        let is_aws = base == b"vnd.amazon.eventstream";
        (is_aws || matches!(base, b"grpc" | b"grpc-web" | b"connect")).then(|| Self {
            is_aws,
            coding: Coding::of(headers, &["grpc-encoding", "connect-content-encoding"]),
            gathered: Vec::new(),
            left: 0,
            left_over: None,
        })
    }

    pub fn feed(&mut self, scrubber: &Scrubber, mut chunk: Bytes, stream: &mut Stream) -> Result<(), Unreadable> {
        while !chunk.is_empty() {
            let is_in_head = self.gathered.len() < HEAD_BYTES;
            let wanted = if is_in_head { HEAD_BYTES - self.gathered.len() } else { self.left };
            let part = chunk.split_to(wanted.min(chunk.len()));
            if is_in_head || self.is_compressed() {
                self.gathered.extend_from_slice(&part);
            }
            match self.gathered[..] {
                _ if !is_in_head => self.left -= part.len(),
                [a, b, c, d, _] if self.is_aws => {
                    self.left = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(HEAD_BYTES);
                }
                [_, a, b, c, d] => self.left = u32::from_be_bytes([a, b, c, d]) as usize,
                _ => {}
            }
            let has_ended = self.gathered.len() >= HEAD_BYTES && self.left == 0;
            if !self.is_compressed() {
                stream.feed(scrubber, part, has_ended);
            } else if self.left > limits::COMPRESSED_MESSAGE_BYTES {
                return Err("a compressed message in it is too large");
            } else if has_ended {
                stream.feed(scrubber, self.opened(scrubber)?, true);
                self.left_over = Some(chunk);
                break;
            }
            if has_ended {
                self.gathered = Vec::new();
            }
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<(), Unreadable> {
        if self.is_compressed() { Err("it ends in the middle of a compressed message") } else { Ok(()) }
    }

    fn is_compressed(&self) -> bool {
        let has_coding = !self.is_aws && !matches!(self.coding, Ok(None));
        has_coding && self.gathered.first().is_some_and(|flags| flags & COMPRESSED != 0)
    }

    /// The gathered message as it is or, if it holds a secret, scrubbed and no longer compressed.
    fn opened(&mut self, scrubber: &Scrubber) -> Result<Bytes, Unreadable> {
        let message = Bytes::from(std::mem::take(&mut self.gathered));
        let Some(coding) = self.coding? else { return Ok(message) };
        let plain = coding.decode(message.slice(HEAD_BYTES..), limits::COMPRESSED_MESSAGE_BYTES)?;
        Ok(match scrubber.scrubbed(&plain, Fit::SameLength) {
            Some(new) => [&[message[0] & !COMPRESSED][..], &(new.len() as u32).to_be_bytes(), &new].concat().into(),
            None => message,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_compressed_message_past_the_limit_fails_the_reply() {
        let feed = |length: usize, packed: &[u8]| {
            let headers = HeaderMap::from_iter([("grpc-encoding".parse().unwrap(), "gzip".parse().unwrap())]);
            let message = [&[COMPRESSED][..], &(length as u32).to_be_bytes(), packed].concat();
            let scrubber = Scrubber::new([(&b"a-secret"[..], "its-stand-in")].into_iter());
            let mut messages = Messages::of(b"application/grpc", &headers).unwrap();
            messages.feed(&scrubber, message.into(), &mut Stream::new(Fit::SameLength))
        };
        for (length, fits) in [(16 << 20, true), ((16 << 20) + 1, false)] {
            let mut packed = Vec::new();
            flate2::read::GzEncoder::new(&vec![0; length][..], flate2::Compression::fast())
                .read_to_end(&mut packed)
                .unwrap();
            assert_eq!([feed(length, &[]).is_ok(), feed(packed.len(), &packed).is_ok()], [fits; 2]);
        }
    }
}
