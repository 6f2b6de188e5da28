//! Finds secrets in a text, looking at only a fraction of its bytes.
//!
//! Each form has an anchor: a stretch that encoders leave alone. An anchor is long, so a word of eight bytes that is read
//! at wide, even steps must fall within it. Unlike a search that starts at a secret's first byte, this takes no longer
//! over a guess that is nearly right, and it keeps no copy of a secret that could not be wiped.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use zeroize::Zeroizing;

use super::Fit;
use super::form::Form;

/// A shorter secret would turn up by chance, and spoil downloads.
const MIN_SECRET_BYTES: usize = 6;
const MAX_ANCHOR_BYTES: usize = 32;
const WORD_BYTES: usize = 8;
const FILTER_BITS: u32 = 16;

pub struct Scrubber {
    forms: Vec<Form>,
    /// Each word of each anchor with the index of its form, sorted.
    words: Zeroizing<Vec<[u64; 2]>>,
    /// A bit for the hash of each word.
    filter: Box<[u64; 1 << (FILTER_BITS - 6)]>,
    multiplier: u64,
    word_bytes: usize,
    step: usize,
    /// The most bytes that any spelling takes.
    pub reach: usize,
    /// Whether each secret keeps to the alphabet of tokens.
    are_tokens: bool,
}

impl Scrubber {
    /// Takes each secret with its placeholder.
    pub fn new<'a>(secrets: impl Iterator<Item = (&'a [u8], &'a str)>) -> Self {
        let (mut forms, mut anchors) = (Vec::new(), Vec::new());
        for (secret, placeholder) in secrets.filter(|(secret, _)| secret.len() >= MIN_SECRET_BYTES) {
            anchors.extend(escaped(anchor(secret)).map(|text| (text, forms.len())));
            for form in Form::all(secret, placeholder) {
                anchors.push((anchor(&form.text).to_vec().into(), forms.len()));
                forms.push(form);
            }
        }
        let shortest = anchors.iter().map(|(text, _)| text.len()).min().unwrap_or(MAX_ANCHOR_BYTES);
        let word_bytes = shortest.min(WORD_BYTES);
        let mut scrubber = Self {
            words: Vec::with_capacity(anchors.len() * shortest).into(),
            filter: Box::new([0; _]),
            multiplier: RandomState::new().hash_one(0) | 1,
            word_bytes,
            step: shortest - word_bytes + 1,
            reach: forms.iter().map(Form::reach).max().unwrap_or(0),
            are_tokens: forms.iter().all(|form| form.text.iter().copied().all(is_of_token)),
            forms,
        };
        for (text, form) in &anchors {
            for word in text[text.len() - shortest..].windows(word_bytes).map(word_of) {
                let (index, bit) = scrubber.slot(word);
                scrubber.filter[index] |= bit;
                scrubber.words.push([word, *form as u64]);
            }
        }
        scrubber.words.sort_unstable();
        scrubber.words.dedup();
        scrubber
    }

    fn slot(&self, word: u64) -> (usize, u64) {
        let hash = word.wrapping_mul(self.multiplier) >> (64 - FILTER_BITS);
        ((hash >> 6) as usize, 1 << (hash & 63))
    }

    /// What to replace and with what, in order. Spans may overlap.
    pub fn edits(&self, text: &[u8], fit: Fit) -> Vec<(Range<usize>, Vec<u8>)> {
        let (mut edits, mut at) = (Vec::new(), 0);
        while let Some(word) = self.next_candidate(text, &mut at) {
            let first = self.words.partition_point(|[own, _]| *own < word);
            for [_, form] in self.words[first..].iter().take_while(|[own, _]| *own == word) {
                let form = &self.forms[*form as usize];
                edits.extend(form.around(text, at).map(|span| form.replacement(text, span, fit)));
            }
            at += self.step;
        }
        edits.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
        edits
    }

    /// Moves `at` on to a word that passes the filter. All of a download passes through this loop.
    fn next_candidate(&self, text: &[u8], at: &mut usize) -> Option<u64> {
        let mask = u64::MAX >> (8 * (WORD_BYTES - self.word_bytes));
        loop {
            let rest = text.get(*at..)?;
            let word = match rest.first_chunk() {
                Some(bytes) => u64::from_le_bytes(*bytes) & mask,
                None => word_of(rest.get(..self.word_bytes)?),
            };
            let (index, bit) = self.slot(word);
            if self.filter[index] & bit != 0 {
                return Some(word);
            }
            *at += self.step;
        }
    }

    pub fn finds(&self, text: &[u8]) -> bool {
        !self.edits(text, Fit::Exact).is_empty()
    }

    /// How many bytes at the end of `text` could begin a secret, going only by the secrets' lengths and alphabet.
    pub fn unsettled(&self, text: &[u8]) -> usize {
        let may_be = |byte: &&u8| if self.are_tokens { is_of_token(**byte) } else { !byte.is_ascii_control() };
        text.iter().rev().take(self.reach).take_while(may_be).count()
    }
}

fn word_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// With the characters of escapes.
fn is_of_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'~' | b'+' | b'/' | b'=' | b':' | b'%' | b'\\')
}

/// The end of the longest stretch that encoders leave alone. The first third is left out, as anyone may know a prefix.
fn anchor(text: &[u8]) -> &[u8] {
    let unknown = &text[(text.len() / 3).min(text.len().saturating_sub(WORD_BYTES))..];
    let stretches = unknown.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte));
    match stretches.max_by_key(|stretch| stretch.len()) {
        Some(stretch @ [_, ..]) => &stretch[stretch.len().saturating_sub(MAX_ANCHOR_BYTES)..],
        _ => &text[..1],
    }
}

/// An anchor as written by encoders that leave nothing alone.
fn escaped(anchor: &[u8]) -> impl Iterator<Item = Zeroizing<Vec<u8>>> {
    let styles =
        [&b"%"[..], b"\\u00"].into_iter().flat_map(|lead| [(lead, b"0123456789ABCDEF"), (lead, b"0123456789abcdef")]);
    styles.map(move |(lead, digits)| {
        let mut text = Zeroizing::new(Vec::with_capacity(anchor.len() * (lead.len() + 2)));
        for byte in anchor {
            text.extend(lead.iter().chain(&[digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]]));
        }
        text
    })
}
