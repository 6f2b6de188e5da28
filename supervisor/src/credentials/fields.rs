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
        if position == Position::Query {
            self.watch_query(request, text)?;
        }
        if self.with(position).next().is_none() {
            return Ok(None);
        }
        let mut swaps = Vec::new();
        let mut start = 0;
        for field in fields(text) {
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

    /// Many a server that takes a key in a header takes one in the query too.
    fn watch_query(&self, request: &Outgoing, query: &[u8]) -> Result<(), Refusal> {
        for credential in self.with(Position::Header).filter(|it| it.is_meant_for(request)) {
            let mut values = fields(query).flat_map(form_urlencoded::parse);
            let is_foreign = |value: &str| !value.is_empty() && self.all.iter().all(|it| it.placeholder != value);
            if values.any(|(name, value)| credential.binding.is_rivalled_by(&name) && is_foreign(&value)) {
                credential.tolerate(request)?;
            }
        }
        Ok(())
    }
}

/// Some servers also split at semicolons.
fn fields(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b'&' | b';'))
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
