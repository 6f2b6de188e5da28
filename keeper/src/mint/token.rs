//! A token, and when to replace it. Times are the wall clock's, which goes on while a machine is suspended.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use wire::Secret;
use zeroize::Zeroizing;

/// Text that is wiped when dropped.
pub type Hidden = Zeroizing<String>;

/// However short a token's life, its endpoint is asked no more often than this.
const LEAST_USE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub value: Hidden,
    issued: Timestamp,
    pub expires: Timestamp,
}

impl Token {
    /// One that goes in a header.
    pub fn bearer(value: Hidden, issued: Timestamp, expires: Timestamp) -> Result<Self> {
        ensure!(is_word(&value), "the token in the reply is empty, or holds what no header can carry");
        Self::new(value, issued, expires)
    }

    pub fn new(value: Hidden, issued: Timestamp, expires: Timestamp) -> Result<Self> {
        ensure!(value.len() <= Secret::MAX_LEN, "the token is longer than {} bytes", Secret::MAX_LEN);
        ensure!(expires > issued, "the token expired at {expires}: check this machine's clock");
        Ok(Self { value, issued, expires })
    }

    /// A quarter of its life is left for failures. After the clock was set back, its age is unknown.
    pub fn is_due(&self, now: Timestamp) -> bool {
        let age = now.duration_since(self.issued);
        age < -LEAST_USE || age >= LEAST_USE.max(self.expires.duration_since(self.issued) / 4 * 3)
    }
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn after(time: Timestamp, seconds: i64) -> Result<Timestamp> {
    time.checked_add(SignedDuration::from_secs(seconds)).ok().context("the token's lifetime is out of range")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_due_at_three_quarters_of_its_life_and_whenever_the_clock_has_jumped() {
        let at = |seconds| after(Timestamp::UNIX_EPOCH, seconds).unwrap();
        let token = Token::bearer("t".to_owned().into(), at(1000), at(4600)).unwrap();
        assert_eq!([1000, 3699, 3700, 90_000, 500].map(|now| token.is_due(at(now))), [false, false, true, true, true]);
    }

    #[test]
    fn a_token_that_would_split_a_header_or_has_expired_is_refused() {
        let now = Timestamp::now();
        assert!(Token::bearer("a\r\nb: c".to_owned().into(), now, after(now, 60).unwrap()).is_err());
        assert!(Token::bearer("a".to_owned().into(), now, now).is_err());
    }
}
