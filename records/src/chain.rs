//! The hash chain. A line ends `,"chain":"RECORDS:HASH"}`, a field that OTLP's readers must ignore. The hash is the
//! BLAKE3 of the line up to and including that colon, keyed with the previous line's hash.

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const OPENING: &[u8] = br#","chain":""#;
const CLOSING: &[u8] = b"\"}\n";
const DIGITS: usize = 64;

/// Where a chain stands after a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Head {
    /// The number of the stream's latest record.
    pub records: u64,
    hash: [u8; 32],
}

impl Head {
    pub(crate) const START: Self = Self { records: 0, hash: [0; 32] };

    /// Ends the line that begins at `start`: a JSON object without its last brace.
    pub(crate) fn end_line(&mut self, bytes: &mut Vec<u8>, start: usize, records: u64) {
        bytes.extend_from_slice(OPENING);
        let _ = write!(bytes, "{records}:");
        *self = Self { records, hash: self.digest(&bytes[start..]) };
        bytes.extend_from_slice(&self.digits());
        bytes.extend_from_slice(CLOSING);
    }

    /// What a whole line, with its newline, claims.
    pub(crate) fn of_line(line: &[u8]) -> Option<Self> {
        let line = line.strip_suffix(CLOSING)?;
        let (rest, claim) = line.split_at(line.iter().rposition(|byte| *byte == b'"')? + 1);
        rest.ends_with(OPENING).then(|| str::from_utf8(claim).ok()?.parse().ok())?
    }

    /// The head after `line`, if that line was written right after this head.
    pub(crate) fn followed_by(&self, line: &[u8]) -> Option<Self> {
        let next = Self::of_line(line)?;
        let (hashed, rest) = line.split_at(line.len() - CLOSING.len() - DIGITS);
        (self.digest(hashed) == next.hash && rest.starts_with(&next.digits())).then_some(next)
    }

    fn digest(&self, line: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(&self.hash, line).into()
    }

    fn digits(&self) -> [u8; DIGITS] {
        let mut digits = [0; DIGITS];
        hex::encode_to_slice(self.hash, &mut digits).expect("the lengths agree");
        digits
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.records, hex::encode(self.hash))
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(records, hash): (&str, &str)| {
            Some(Self { records: records.parse().ok()?, hash: hex::FromHex::from_hex(hash).ok()? })
        };
        text.split_once(':').and_then(parse).ok_or("not the head of a chain")
    }
}

impl From<Head> for String {
    fn from(head: Head) -> Self {
        head.to_string()
    }
}

impl TryFrom<String> for Head {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
