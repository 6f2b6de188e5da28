//! Why a request is not signed for AWS.

use super::Refusal;

const MAX_NAME_CHARS: usize = 32;

impl Refusal {
    pub fn unsignable(place: &str, why: &str, fix: &str) -> Self {
        Self::denied("unsignable", format!("a request to {place} is denied, and not signed: {why}"), fix)
    }

    pub fn no_signing_key(place: &str) -> Self {
        let fix = "in box.toml, list the host in the `destinations` of a credential with an `aws` table";
        Self::unsignable(place, "its endpoint has `credential_signing`, but no AWS key may go with it", fix)
    }

    /// The workload chose `name`.
    pub fn unlisted_scope(place: &str, credential: &str, key: &str, name: &str) -> Self {
        let name: String = name.chars().filter(char::is_ascii_graphic).take(MAX_NAME_CHARS).collect();
        let fix = format!("in box.toml, add it to `{key}` of [credentials.{credential}.aws]");
        Self::unsignable(place, &format!("{name} is not among the key's {key}"), &fix)
    }

    pub fn stale_signing_key(place: &str, credential: &str) -> Self {
        let message = format!("a request to {place} cannot be signed: credential {credential} has no key for today");
        Self::failed("credential_expired", message, Some("`agent-box logs` says why it was not renewed"))
    }
}
