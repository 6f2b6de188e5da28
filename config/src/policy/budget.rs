//! A rule's `budget`.

use std::{sync::Arc, time::Duration};

use serde_saphyr::Spanned;

use super::{
    schema::{self, Text},
    yaml::Located,
};
use crate::{Error, text::clip};

/// The time of each request in a period is kept.
const MAX_REQUESTS: usize = 1_000_000;

/// How much one rule allows. Whoever forwards requests keeps the count.
#[derive(Debug, PartialEq, Eq)]
pub struct Budget {
    /// The rule's key.
    pub rule: Arc<str>,
    /// At most so many requests in any period of this length.
    pub requests: Option<(usize, Duration)>,
    /// At most so many bytes of bodies and WebSocket frames in a run.
    pub upload_bytes: Option<u64>,
}

impl Budget {
    pub(super) fn compile(spanned: &Spanned<schema::Budget>, rule: Arc<str>) -> Result<Self, Error> {
        let raw = &spanned.value;
        let requests = match (&raw.requests, &raw.per, &raw.upload_bytes) {
            (Some(count), Some(per), _) => Some((requests(count)?, period(per)?)),
            (None, None, Some(_)) => None,
            _ => return Err(spanned.error("give `budget` both `requests` and `per`, or `upload_bytes`, or all three")),
        };
        Ok(Self { rule, requests, upload_bytes: raw.upload_bytes.as_ref().map(size).transpose()? })
    }
}

fn requests(text: &Text) -> Result<usize, Error> {
    let count = text.value.parse().ok().filter(|count| (1..=MAX_REQUESTS).contains(count));
    count.ok_or_else(|| text.error(format!("`requests` must be a number from 1 to {MAX_REQUESTS}")))
}

fn period(text: &Text) -> Result<Duration, Error> {
    parse_period(&text.value).map_err(|why| text.error(why))
}

pub(crate) fn parse_period(text: &str) -> Result<Duration, String> {
    // In lower case, or `1M` would be a month.
    let period = humantime::parse_duration(&text.to_ascii_lowercase()).ok().filter(|period| !period.is_zero());
    period.ok_or_else(|| format!("`{}` is not a period; write one such as `30s`, `1m`, `2h` or `1d`", clip(text)))
}

pub(super) fn size(text: &Text) -> Result<u64, Error> {
    text.value.parse().map(|size: bytesize::ByteSize| size.0).map_err(|_| {
        text.error(format!("`{}` is not a size; write a number of bytes, or one such as `10MiB`", clip(&text.value)))
    })
}
