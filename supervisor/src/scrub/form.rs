//! The ways in which a server may spell a secret, and what stands in for each.

use std::ops::Range;

use base64::alphabet;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use base64::prelude::Engine;
use zeroize::Zeroizing;

use super::Fit;

/// The most bytes that spell one, as in `\\u002f`.
const MAX_ESCAPE: usize = 7;
/// A base64 digit on either side, and the padding.
const BASE64_EDGES: usize = 4;
const FILLER: u8 = b'*';

/// A secret as it is or in base64. Either may be percent-encoded or escaped for JSON.
pub struct Form {
    pub text: Zeroizing<Vec<u8>>,
    base64: Option<Base64>,
    secret_len: usize,
    placeholder: String,
}

struct Base64 {
    is_url_safe: bool,
    /// How many other bytes precede the secret in its first group of three.
    shift: usize,
}

impl Base64 {
    fn encode(&self, bytes: &[u8]) -> Vec<u8> {
        let alphabet = if self.is_url_safe { &alphabet::URL_SAFE } else { &alphabet::STANDARD };
        GeneralPurpose::new(alphabet, NO_PAD).encode(bytes).into_bytes()
    }
}

impl Form {
    /// The secret itself comes first.
    pub fn all(secret: &[u8], placeholder: &str) -> Vec<Self> {
        let form = |text: &[u8], base64| Self {
            text: text.to_vec().into(),
            base64,
            secret_len: secret.len(),
            placeholder: placeholder.into(),
        };
        let mut forms = vec![form(secret, None)];
        for (is_url_safe, shift) in [false, true].into_iter().flat_map(|safe| [(safe, 0), (safe, 1), (safe, 2)]) {
            let (base64, shifted) =
                (Base64 { is_url_safe, shift }, Zeroizing::new([&[0; 2][..shift], secret].concat()));
            let digits = Zeroizing::new(base64.encode(&shifted));
            // The digits at either end also hold bits of the secret's neighbours.
            let own = &digits[(shift * 8).div_ceil(6)..shifted.len() * 8 / 6];
            if forms.iter().all(|form| *form.text != own) {
                forms.push(form(own, Some(base64)));
            }
        }
        forms
    }

    /// The most bytes that a spelling of this form, or of any other of its secret, takes.
    pub fn reach(&self) -> usize {
        (self.secret_len.div_ceil(3) * 4 + BASE64_EDGES) * MAX_ESCAPE
    }

    /// The spelling that covers `text[at]`, if there is one.
    pub fn around(&self, text: &[u8], at: usize) -> Option<Range<usize>> {
        let starts = (at.saturating_sub(self.reach())..=at).rev();
        let starts = starts.filter(|start| [self.text[0], b'%', b'\\'].contains(&text[*start]));
        starts.filter_map(|start| Some(start..start + self.spelled(&text[start..])?)).find(|span| span.end > at)
    }

    /// How much of `text` spells it. The secret may itself hold what looks like an escape, so each kind is also tried off.
    fn spelled(&self, text: &[u8]) -> Option<usize> {
        [(true, true), (true, false), (false, true), (false, false)].into_iter().find_map(|(in_url, in_json)| {
            let (mut wanted, mut rest) = (&self.text[..], text);
            while let Some(first) = wanted.first() {
                let (taken, after) = (in_url.then(|| url_escape(*first, rest)).flatten().map(|after| (1, after)))
                    .or_else(|| in_json.then(|| json_escape(wanted, rest)).flatten())
                    .or_else(|| Some((1, rest.strip_prefix(&[*first])?)))?;
                (wanted, rest) = (&wanted[taken..], after);
            }
            Some(text.len() - rest.len())
        })
    }

    /// What to replace, of a spelling at `span` and the digits beside it, and with what.
    pub fn replacement(&self, text: &[u8], mut span: Range<usize>, fit: Fit) -> (Range<usize>, Vec<u8>) {
        let mut new = self.placeholder.as_bytes().to_vec();
        if fit == Fit::SameLength {
            new.resize(self.secret_len, FILLER);
        }
        if let Some(base64) = &self.base64 {
            let (shift, spill) = (base64.shift, (base64.shift + self.secret_len) % 3);
            let digit_at = |at: Option<usize>| digit(*text.get(at?)?);
            let before = digit_at(span.start.checked_sub(1)).filter(|_| shift > 0);
            let after = digit_at(Some(span.end)).filter(|_| spill > 0);
            span = span.start - usize::from(before.is_some())..span.end + usize::from(after.is_some());
            let is_last = digit_at(Some(span.end)).is_none() && fit == Fit::Exact;
            // What follows must stay in step.
            while !is_last && new.len() % 3 != self.secret_len % 3 {
                new.push(FILLER);
            }
            let earlier = before.map_or(0, |digit| digit >> (6 - 2 * shift));
            let later = after.filter(|_| !is_last).map(|digit| digit << (2 + 2 * spill));
            let bytes = [&[0, earlier][2 - shift..], &new, later.as_slice()].concat();
            let own = shift + new.len();
            new = base64.encode(&bytes);
            if is_last {
                let padding = text[span.end..].iter().take(2).take_while(|byte| **byte == b'=').count();
                span.end += padding;
                if padding > 0 || (spill == 0 && !base64.is_url_safe) {
                    new.resize(new.len().next_multiple_of(4), b'=');
                }
            } else {
                new.truncate(own * 8 / 6 + usize::from(after.is_some()));
            }
            new.drain(..shift + usize::from(shift > 0 && before.is_none()));
        }
        if fit == Fit::SameLength {
            new.resize(span.len(), FILLER);
        }
        (span, new)
    }
}

/// The value of a digit in either alphabet.
fn digit(byte: u8) -> Option<u8> {
    let value = |alphabet: &alphabet::Alphabet| alphabet.as_str().bytes().position(|digit| digit == byte);
    value(&alphabet::STANDARD).or_else(|| value(&alphabet::URL_SAFE)).map(|value| value as u8)
}

/// What follows a number of this many hex digits, if that is `value`.
fn after_hex(text: &[u8], digits: usize, value: u16) -> Option<&[u8]> {
    let (number, rest) = text.split_at_checked(digits)?;
    (u16::from_str_radix(str::from_utf8(number).ok()?, 16) == Ok(value)).then_some(rest)
}

/// What follows `byte`, if `text` starts with it percent-encoded once or twice.
fn url_escape(byte: u8, text: &[u8]) -> Option<&[u8]> {
    match text.split_first()? {
        (b'+', rest) if byte == b' ' => Some(rest),
        (b'%', rest) => {
            after_hex(rest, 2, byte.into()).or_else(|| after_hex(rest.strip_prefix(b"25")?, 2, byte.into()))
        }
        _ => None,
    }
}

/// If `text` starts with the first character of `wanted`, escaped once or twice: that character's length, and what follows.
fn json_escape<'a>(wanted: &[u8], text: &'a [u8]) -> Option<(usize, &'a [u8])> {
    let unslashed = |text: &'a [u8], most| {
        let slashes = text.iter().take(most).take_while(|byte| **byte == b'\\').count();
        (slashes > 0).then(|| &text[slashes..])
    };
    let short = unslashed(text, if wanted[0] == b'\\' { 1 } else { 3 })?.strip_prefix(&wanted[..1]);
    if let Some(rest) = short.filter(|_| wanted[0].is_ascii_punctuation()) {
        return Some((1, rest));
    }
    let character = wanted[..wanted.len().min(4)].utf8_chunks().next()?.valid().chars().next()?;
    let unit = |rest, unit: &u16| after_hex(unslashed(rest, 2)?.strip_prefix(b"u")?, 4, *unit);
    Some((character.len_utf8(), character.encode_utf16(&mut [0; 2]).iter().try_fold(text, unit)?))
}
