//! `[records]`: how much of its journal a box keeps.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::schema::{Source, Text};
use crate::{Error, policy::parse_period, text::clip};

const HOUR: Duration = Duration::from_secs(3600);
const LEAST_SIZE: ByteSize = ByteSize::mib(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [records]")]
pub struct Table {
    max_size: Option<Text>,
    max_age: Option<Text>,
    min_age: Option<Text>,
    heartbeat: Option<Text>,
}

/// `[records]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Records {
    /// The bytes that all the box's runs may take together.
    pub max_size: u64,
    /// Older records are removed.
    pub max_age: Duration,
    /// Younger ones are not removed to make room.
    pub min_age: Duration,
    /// The time between heartbeats.
    pub heartbeat: Duration,
}

impl Default for Records {
    fn default() -> Self {
        let (max_size, heartbeat) = (ByteSize::gib(4).0, Duration::from_secs(60));
        Self { max_size, max_age: 90 * 24 * HOUR, min_age: 6 * HOUR, heartbeat }
    }
}

impl Records {
    pub(super) fn compile(source: Source, raw: &Table) -> Result<Self, Error> {
        let period = |text: &Text| match parse_period(text.get_ref()) {
            Ok(period) if period < Duration::from_secs(1) => Err(source.error(text, "write at least `1s`")),
            parsed => parsed.map_err(|why| source.error(text, why)),
        };
        let size = |text: &Text| {
            let size = text.get_ref().trim().parse().ok().filter(|size| *size >= LEAST_SIZE);
            let why = || format!("`{}` is not a size of 1MiB or more; write one such as `4GiB`", clip(text.get_ref()));
            size.map(|size: ByteSize| size.0).ok_or_else(|| source.error(text, why()))
        };
        let default = Self::default();
        let max_age = raw.max_age.as_ref().map_or(Ok(default.max_age), period)?;
        let min_age = raw.min_age.as_ref().map_or(Ok(default.min_age.min(max_age)), period)?;
        if let Some(text) = raw.min_age.as_ref().filter(|_| min_age > max_age) {
            return Err(source.error(text, "`min_age` is longer than `max_age`; shorten it, or raise `max_age`"));
        }
        let max_size = raw.max_size.as_ref().map_or(Ok(default.max_size), size)?;
        Ok(Self {
            max_size,
            max_age,
            min_age,
            heartbeat: raw.heartbeat.as_ref().map_or(Ok(default.heartbeat), period)?,
        })
    }
}
