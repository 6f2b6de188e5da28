//! Credentials in headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use config::{Position, Target};
use http::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use zeroize::Zeroizing;

use super::{Credentials, Loaded, Outgoing, Used, Wiped, joined};
use crate::refusal::Refusal;

/// Watched whichever header a credential names, as many servers take a key in more than one.
const KEY_HEADERS: [&str; 5] = ["authorization", "x-api-key", "api-key", "x-goog-api-key", "private-token"];

impl Credentials {
    pub(super) fn swap_headers<'a>(
        &'a self,
        request: &Outgoing,
        headers: &mut HeaderMap,
        used: &mut Used<'a>,
    ) -> Result<(), Refusal> {
        for (name, value) in headers.iter_mut() {
            let is_own = |it: &Loaded| it.header == name && it.binding.positions.contains(&Position::Header);
            let is_for_keys = !self.all.is_empty() && KEY_HEADERS.contains(&name.as_str());
            let watches = |it: &&Loaded| is_own(it) || (is_for_keys && !it.binding.positions.is_empty());
            let Some(slot) = self.all.iter().any(|it| watches(&it)).then(|| Slot::of(value.as_bytes())).flatten()
            else {
                continue;
            };
            match self.all.iter().find(|it| slot.holds(&it.placeholder)) {
                Some(owner) => {
                    if let Some(secret) = owner.release(request)?.filter(|_| is_own(owner)) {
                        *value = sensitive(slot.swapped(&owner.placeholder, secret.expose()), request)?;
                        used.add(owner);
                    }
                }
                None => self.all.iter().filter(watches).try_for_each(|it| it.tolerate(request))?,
            }
        }
        if !is_of_git(request.target) || headers.contains_key(AUTHORIZATION) {
            return Ok(());
        }
        // Git sends a credential only after a 401, and only if something in the image tells it one.
        let takes_basic = |it: &&Loaded| it.header == AUTHORIZATION && it.binding.positions.contains(&Position::Header);
        if let Some(credential) = self.bound(request).find(takes_basic) {
            let login = basic(b"Basic ", credential.binding.username.as_bytes(), credential.secret().expose());
            headers.insert(AUTHORIZATION, sensitive(login, request)?);
            used.add(credential);
        }
        Ok(())
    }
}

/// Smart HTTP and the LFS API.
fn is_of_git(target: &Target) -> bool {
    match target.path().rsplit_once('/') {
        Some((_, "git-upload-pack" | "git-receive-pack")) => true,
        Some((_, "refs")) => target.query().is_some_and(|query| query.starts_with("service=git-")),
        _ => target.path().contains(".git/info/lfs/"),
    }
}

/// The part of a header's value that is a credential.
struct Slot<'a> {
    /// With its spaces, and the name of its one parameter; may be empty.
    scheme: &'a [u8],
    token: &'a [u8],
    /// What closes that parameter.
    quote: &'a [u8],
    /// The user and password, if the scheme is Basic.
    pair: Option<[Vec<u8>; 2]>,
}

impl<'a> Slot<'a> {
    /// Clients without a key send an empty value, or just a scheme.
    fn of(value: &'a [u8]) -> Option<Self> {
        let start = value.iter().position(|byte| *byte == b' ').unwrap_or(0);
        let (token, quote) = unnamed(value[start..].trim_ascii_start());
        let scheme = &value[..value.len() - token.len() - quote.len()];
        let is_basic = scheme.trim_ascii_end().eq_ignore_ascii_case(b"basic");
        let pair = is_basic.then(|| BASE64_STANDARD.decode(token).ok()).flatten().and_then(|pair| {
            let colon = pair.iter().position(|byte| *byte == b':')?;
            Some([pair[..colon].to_vec(), pair[colon + 1..].to_vec()])
        });
        (!value.is_empty() && !value.eq_ignore_ascii_case(b"bearer")).then_some(Self { scheme, token, quote, pair })
    }

    fn holds(&self, placeholder: &str) -> bool {
        self.token == placeholder.as_bytes() || self.pair.iter().flatten().any(|part| part == placeholder.as_bytes())
    }

    fn swapped(&self, placeholder: &str, secret: &[u8]) -> Wiped {
        match &self.pair {
            Some([user, password]) if password == placeholder.as_bytes() => basic(self.scheme, user, secret),
            Some([user, password]) if user == placeholder.as_bytes() => basic(self.scheme, secret, password),
            // A placeholder is itself base64, and may decode to what looks like a pair.
            _ => joined(&[self.scheme, secret, self.quote]),
        }
    }
}

/// The value and the closing quote of `token="VALUE"` or `key=VALUE`. Any other text is its own value.
fn unnamed(text: &[u8]) -> (&[u8], &[u8]) {
    match text.strip_prefix(b"token=").or_else(|| text.strip_prefix(b"key=")) {
        Some([b'"', value @ .., b'"']) => (value, b"\""),
        value => (value.unwrap_or(text), b""),
    }
}

fn basic(scheme: &[u8], user: &[u8], password: &[u8]) -> Wiped {
    joined(&[scheme, Zeroizing::new(BASE64_STANDARD.encode(joined(&[user, b":", password]))).as_bytes()])
}

fn sensitive(text: Wiped, request: &Outgoing) -> Result<HeaderValue, Refusal> {
    let mut value =
        HeaderValue::from_maybe_shared(Bytes::from_owner(text)).map_err(|_| Refusal::not_http(&request.place()))?;
    value.set_sensitive(true);
    Ok(value)
}
