//! Credentials where they do not belong, and replies that could hide one.

use super::Refusal;
use crate::limits;

const MISPLACED: &str = "credential_misplaced";
const FOREIGN: &str = "credential_foreign";

impl Refusal {
    /// Whether it suggests an attempt to steal a key, or to reach somebody else's account.
    pub fn is_finding(&self) -> bool {
        [MISPLACED, FOREIGN].contains(&self.cause)
    }

    pub fn misplaced_credential(name: &str, place: &str, path: &str) -> Self {
        let message =
            format!("a request to {place}{path} is denied: it carries credential {name}, which is not meant for there");
        let fix = format!(
            "leave the placeholder out, or add the place to `destinations` of [credentials.{name}] in box.toml"
        );
        Self::denied(MISPLACED, message, fix)
    }

    pub fn credential_of_others(name: &str, place: &str, program: &str) -> Self {
        let message = format!("a request to {place} is denied: {program} may not use credential {name}");
        Self::denied(MISPLACED, message, format!("add that path to `binaries` of [credentials.{name}] in box.toml"))
    }

    pub fn foreign_credential(name: &str, place: &str) -> Self {
        let message = format!("a request to {place} is denied: it carries a credential other than the box's {name}");
        let fix = format!(
            "send this run's placeholder, or set `allow_other_credentials = true` in [credentials.{name}] of box.toml"
        );
        Self::denied(FOREIGN, message, fix)
    }

    pub fn form_too_large(place: &str) -> Self {
        let message = format!("a request to {place} is denied: its form is over {} KiB", limits::SWAPPED_BYTES / 1024);
        Self::denied(
            "limit",
            message,
            "send less at once, or remove `form` from the credential's `positions` in box.toml",
        )
    }

    pub fn unscrubbable(place: &str, why: &str) -> Self {
        Self::failed("unscrubbable", format!("the response from {place} cannot be searched for secrets: {why}"), None)
    }
}
