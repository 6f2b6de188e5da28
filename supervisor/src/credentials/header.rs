//! Credentials in headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use config::{Position, Target};
use http::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use zeroize::Zeroizing;

use super::{Credentials, Loaded, Outgoing, Used, Wiped, joined};
use crate::refusal::Refusal;

impl Credentials {
    /// `Authorization` is watched whichever header a credential names, as many servers take a key in either.
    pub(super) fn swap_headers<'a>(
        &'a self,
        request: &Outgoing,
        headers: &mut HeaderMap,
        used: &mut Used<'a>,
    ) -> Result<(), Refusal> {
        for (name, value) in headers.iter_mut() {
            let is_own = |it: &Loaded| it.header == name && it.binding.positions.contains(&Position::Header);
            let watches = |it: &&Loaded| is_own(it) || (name == AUTHORIZATION && !it.binding.positions.is_empty());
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
    /// With its spaces; may be empty.
    scheme: &'a [u8],
    token: &'a [u8],
    /// The user and password, if the scheme is Basic.
    pair: Option<[Vec<u8>; 2]>,
}

impl<'a> Slot<'a> {
    /// Clients without a key send an empty value, or just a scheme.
    fn of(value: &'a [u8]) -> Option<Self> {
        let start = value.iter().position(|byte| *byte == b' ').unwrap_or(0);
        let token = value[start..].trim_ascii_start();
        let scheme = &value[..value.len() - token.len()];
        let is_basic = scheme.trim_ascii_end().eq_ignore_ascii_case(b"basic");
        let pair = is_basic.then(|| BASE64_STANDARD.decode(token).ok()).flatten().and_then(|pair| {
            let colon = pair.iter().position(|byte| *byte == b':')?;
            Some([pair[..colon].to_vec(), pair[colon + 1..].to_vec()])
        });
        (!value.is_empty() && !value.eq_ignore_ascii_case(b"bearer")).then_some(Self { scheme, token, pair })
    }

    fn holds(&self, placeholder: &str) -> bool {
        self.token == placeholder.as_bytes() || self.pair.iter().flatten().any(|part| part == placeholder.as_bytes())
    }

    fn swapped(&self, placeholder: &str, secret: &[u8]) -> Wiped {
        match &self.pair {
            Some([user, password]) if password == placeholder.as_bytes() => basic(self.scheme, user, secret),
            Some([_, password]) => basic(self.scheme, secret, password),
            None => joined(&[self.scheme, secret]),
        }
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
