//! Credentials in the text messages of a WebSocket.

use std::borrow::Cow;

use config::{Credential, Position};
use zeroize::Zeroizing;

use super::fields::spliced;
use super::{Credentials, Outgoing, Used, Wiped, joined};
use crate::refusal::Refusal;

impl Credentials {
    /// Whether text messages must be read whole.
    pub fn read_messages(&self) -> bool {
        self.with(Position::WebSocket).next().is_some()
    }

    /// The new message and the names of the credentials in it, if a placeholder was swapped.
    pub fn swap_message(&self, request: &Outgoing, message: &[u8]) -> Result<Option<(Wiped, Cow<'_, str>)>, Refusal> {
        let Ok(text) = str::from_utf8(message) else { return Ok(None) };
        let (mut swaps, mut used) = (Vec::new(), Used::default());
        let first_quote = text.find('"').unwrap_or(text.len());
        for credential in self.with(Position::WebSocket) {
            let spans = text.match_indices(&credential.placeholder).map(|(start, found)| start..start + found.len());
            // A server may show the rest of a message to anyone.
            let is_login = |span: &std::ops::Range<usize>| {
                span.start < first_quote
                    || (text[span.end..].starts_with('"') && is_field(&text[..span.start], &credential.binding))
            };
            if let Some(span) = spans.into_iter().find(is_login)
                && let Some(secret) = credential.release(request)?
            {
                let secret = secret.expose();
                swaps.push((span.clone(), if span.start < first_quote { joined(&[secret]) } else { in_json(secret) }));
                used.add(credential);
            }
        }
        swaps.sort_by_key(|(span, _)| span.start);
        Ok(spliced(message, &swaps).zip(used.0))
    }
}

/// Whether `before` ends with the start of a JSON field that carries the credential, as in `"token": "Bearer `.
fn is_field(before: &str, credential: &Credential) -> bool {
    let unschemed =
        before.strip_suffix(' ').map_or(before, |it| it.trim_end_matches(|c: char| c.is_ascii_alphabetic()));
    let name = || {
        let named = unschemed.strip_suffix('"')?.trim_end().strip_suffix(':')?.trim_end().strip_suffix('"')?;
        Some(named.rsplit_once('"')?.1)
    };
    name().is_some_and(|name| credential.goes_in(name))
}

/// A secret has no control characters.
fn in_json(secret: &[u8]) -> Wiped {
    let mut escaped = Zeroizing::new(Vec::with_capacity(2 * secret.len()));
    for byte in secret {
        escaped.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([*byte]));
    }
    escaped
}
