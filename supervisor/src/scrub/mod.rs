//! Takes secrets out of what a server sends back.
//!
//! `search` finds each `form` of a secret, and [`Stream`] does so across the borders of chunks. A `response` passes
//! through its `coding`, the `messages` that it is made of, that stream, and its `range`, in that order.

pub mod coding;
mod form;
pub mod messages;
pub mod range;
mod response;
mod search;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use bytes::Bytes;

pub use self::response::{Asked, Fault, Scrub};
pub use self::search::Scrubber;

/// Why a reply cannot be searched, and so cannot be passed on.
pub type Unreadable = &'static str;

/// How long what stands in for a secret is.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// It is the placeholder.
    Exact,
    /// It is the placeholder, cut or padded, because some length or offset counts on it.
    SameLength,
}

impl Scrubber {
    /// A whole text, if it had a secret in it.
    pub fn scrubbed(&self, text: &[u8], fit: Fit) -> Option<Vec<u8>> {
        Some(self.rewrite(text, text.len(), fit)?.0)
    }

    /// Replaces the secrets that start before `end`, if there are any. Also returns how much of `text` that took.
    fn rewrite(&self, text: &[u8], end: usize, fit: Fit) -> Option<(Vec<u8>, usize)> {
        let (mut new, mut taken) = (Vec::new(), 0);
        for (span, replacement) in self.edits(text, fit).into_iter().take_while(|(span, _)| span.start < end) {
            // Two secrets in base64 can share a digit.
            let overlap = taken.max(span.start) - span.start;
            if span.end > taken {
                new.extend_from_slice(&text[taken..span.start + overlap]);
                new.extend_from_slice(replacement.get(overlap..).unwrap_or_default());
                taken = span.end;
            }
        }
        (taken > 0).then(|| {
            new.extend_from_slice(&text[taken..end.max(taken)]);
            (new, end.max(taken))
        })
    }
}

/// Scrubs a text that comes in chunks. A chunk without a secret is passed on without being copied.
pub struct Stream {
    fit: Fit,
    held: Bytes,
    /// What may be passed on. None of it is empty.
    pub ready: VecDeque<Bytes>,
}

impl Stream {
    pub fn new(fit: Fit) -> Self {
        Self { fit, held: Bytes::new(), ready: VecDeque::new() }
    }

    /// Nothing is held back if this chunk `is_last` in its message.
    pub fn feed(&mut self, scrubber: &Scrubber, mut chunk: Bytes, is_last: bool) {
        let held = std::mem::take(&mut self.held);
        if !held.is_empty() {
            match chunk.get(..scrubber.reach) {
                Some(start) if !scrubber.finds(&[&held, start].concat()) => self.pass(held),
                _ => chunk = [held, chunk].concat().into(),
            }
        }
        let end = chunk.len() - if is_last { 0 } else { scrubber.unsettled(&chunk) };
        let (passed, taken) = match scrubber.rewrite(&chunk, end, self.fit) {
            Some((new, taken)) => (new.into(), taken),
            None => (chunk.slice(..end), end),
        };
        self.pass(passed);
        // A copy, so that the buffer that the chunk is part of can be used again.
        self.held = Bytes::copy_from_slice(&chunk[taken..]);
    }

    fn pass(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.ready.push_back(bytes);
        }
    }
}
