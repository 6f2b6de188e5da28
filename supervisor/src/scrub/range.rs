//! Keeps byte ranges from cutting a secret into pieces that cannot be recognised.
//!
//! The server is asked for a margin more on either side, which is searched and then dropped.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};

use super::Unreadable;

/// Azure's prevails over the standard one.
const NAMES: [HeaderName; 2] = [HeaderName::from_static("x-ms-range"), header::RANGE];

/// What the workload asked for.
#[derive(Clone, Copy)]
pub enum Wish {
    Between(u64, u64),
    Last(u64),
    /// Not a range of bytes to download, so it was forwarded as it came.
    Other,
}

/// The part of a reply that the workload gets.
pub struct Slice {
    skip: u64,
    pub length: u64,
}

impl Wish {
    /// A request for several ranges loses them, and gets the whole.
    pub fn widen(method: &Method, headers: &mut HeaderMap, margin: u64) -> Option<Self> {
        let (name, value) = NAMES.into_iter().find_map(|name| headers.get(&name).map(|value| (name, value)))?;
        let text = String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
        let Some(ranges) = text.strip_prefix("bytes=").filter(|_| [Method::GET, Method::POST].contains(method)) else {
            return Some(Self::Other);
        };
        let wish = Self::parse(ranges);
        let wider = match wish {
            Some(Self::Between(first, u64::MAX)) => format!("bytes={}-", first.saturating_sub(margin)),
            Some(Self::Between(first, last)) => {
                format!("bytes={}-{}", first.saturating_sub(margin), last.saturating_add(margin))
            }
            Some(Self::Last(length)) => format!("bytes=-{}", length.saturating_add(margin)),
            _ => String::new(),
        };
        NAMES.iter().for_each(|name| drop(headers.remove(name)));
        if wish.is_some() {
            headers.insert(name, wider.try_into().ok()?);
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        wish
    }

    fn parse(range: &str) -> Option<Self> {
        match range.trim().split_once('-')? {
            ("", length) => length.parse().ok().map(Self::Last),
            (first, last) => {
                let (first, last) = (first.parse().ok()?, if last.is_empty() { u64::MAX } else { last.parse().ok()? });
                (first <= last).then_some(Self::Between(first, last))
            }
        }
    }

    /// Makes the head of a partial reply answer the wish.
    pub fn narrow(
        self,
        status: &mut StatusCode,
        headers: &mut HeaderMap,
        margin: u64,
    ) -> Result<Option<Slice>, Unreadable> {
        const UNASKED: Unreadable = "it is not the range that was asked for";
        let given = headers.get(header::CONTENT_RANGE).and_then(|value| value.to_str().ok()?.strip_prefix("bytes "));
        let (range, size) = match (self, given.and_then(|given| given.split_once('/'))) {
            (Self::Other, None) if headers.contains_key(header::CONTENT_RANGE) => return Ok(None),
            (_, given) => given.ok_or(UNASKED)?,
        };
        let (Some(Self::Between(start, end)), total) = (Self::parse(range), size.parse::<u64>().ok()) else {
            return Err(UNASKED);
        };
        let (first, last) = match self {
            Self::Between(first, last) => (first, last),
            Self::Last(length) => (total.ok_or(UNASKED)?.saturating_sub(length), u64::MAX),
            Self::Other => return Err(UNASKED),
        };
        // A server may send less than it was asked for.
        let last = last.min(if total == end.checked_add(1) { end } else { end.checked_sub(margin).ok_or(UNASKED)? });
        let (range, slice) = if total.is_some_and(|total| first >= total) {
            *status = StatusCode::RANGE_NOT_SATISFIABLE;
            ("*".into(), Slice { skip: 0, length: 0 })
        } else if first <= last && start <= first.saturating_sub(margin) {
            (format!("{first}-{last}"), Slice { skip: first - start, length: (last - first).saturating_add(1) })
        } else {
            return Err(UNASKED);
        };
        headers.insert(header::CONTENT_RANGE, format!("bytes {range}/{size}").try_into().map_err(|_| UNASKED)?);
        Ok(Some(slice))
    }
}

impl Slice {
    /// What the workload gets of the next chunk.
    pub fn of(&mut self, chunk: &Bytes) -> Bytes {
        let start = self.skip.min(chunk.len() as u64);
        let length = self.length.min(chunk.len() as u64 - start);
        (self.skip, self.length) = (self.skip - start, self.length - length);
        chunk.slice(start as usize..(start + length) as usize)
    }
}
