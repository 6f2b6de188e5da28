//! Credentials in a query or a form.

use config::Position;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{Credentials, Outgoing, Used, Wiped, joined};
use crate::refusal::Refusal;

const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A bot's token has a colon, and a webhook's has slashes.
pub(super) const IN_PATH: &AsciiSet = &IN_VALUE.remove(b':').remove(b'/');

impl Credentials {
    /// The new text, if a placeholder was swapped. All other fields keep their bytes.
    pub(super) fn swap_fields<'a>(
        &'a self,
        request: &Outgoing,
        position: Position,
        text: &[u8],
        used: &mut Used<'a>,
    ) -> Result<Option<Wiped>, Refusal> {
        if self.with(position).next().is_none() {
            return Ok(None);
        }
        let mut swaps = Vec::new();
        let mut start = 0;
        // Some servers also split at semicolons.
        for field in text.split(|byte| matches!(byte, b'&' | b';')) {
            let end = start + field.len();
            start = end + 1;
            let Some((name, value)) = form_urlencoded::parse(field).next().filter(|(_, value)| !value.is_empty())
            else {
                continue;
            };
            let Some(owner) = self.with(position).find(|it| it.placeholder == value) else {
                self.with(position).filter(|it| it.binding.reserves(&name)).try_for_each(|it| it.tolerate(request))?;
                continue;
            };
            if let Some(secret) = owner.release(request)?.filter(|_| owner.binding.goes_in(&name)) {
                let written = field.splitn(2, |byte| *byte == b'=').last().unwrap_or_default();
                swaps.push((end - written.len()..end, encoded(secret.expose(), IN_VALUE)));
                used.add(owner);
            }
        }
        Ok(spliced(text, &swaps))
    }
}

pub(super) fn encoded(secret: &[u8], set: &'static AsciiSet) -> Wiped {
    joined(&percent_encode(secret, set).map(str::as_bytes).collect::<Vec<_>>())
}

/// `swaps` are in order.
pub(super) fn spliced(text: &[u8], swaps: &[(std::ops::Range<usize>, Wiped)]) -> Option<Wiped> {
    let (mut parts, mut taken) = (Vec::new(), 0);
    for (span, new) in swaps {
        parts.extend([text.get(taken..span.start)?, new]);
        taken = span.end;
    }
    (!swaps.is_empty()).then(|| joined(&[&parts[..], &[&text[taken..]]].concat()))
}
