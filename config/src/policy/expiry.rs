//! A rule's `expires`.

use std::time::SystemTime;

use jiff::Timestamp;

use super::{schema::Text, yaml::Located};
use crate::{Error, text::clip};

#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub at: Timestamp,
    pub time: SystemTime,
    /// As of the time at which the policy was parsed.
    pub has_passed: bool,
}

impl Expiry {
    pub(super) fn compile(text: &Text, now: SystemTime) -> Result<Self, Error> {
        let parsed = text.value.parse().and_then(|at: Timestamp| Ok((at, SystemTime::try_from(at)?)));
        let (at, time) = parsed.map_err(|_| {
            let value = clip(&text.value);
            text.error(format!("`{value}` is not a time with its zone; write one such as `2030-01-31T18:00:00Z`"))
        })?;
        Ok(Self { at, time, has_passed: time <= now })
    }
}
