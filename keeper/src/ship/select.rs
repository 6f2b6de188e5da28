//! What `include` leaves of a line of the journal.

use std::borrow::Cow;

use anyhow::{Context, Result};
use config::Include;
use memchr::memmem;
use records::transcode::Signal;
use records::{Stream, attribute};
use serde::Deserialize;
use serde_json::value::RawValue;

/// None if nothing is left.
pub fn line<'a>(include: &[Include], stream: Stream, signal: Signal, line: &'a [u8]) -> Result<Option<Cow<'a, [u8]>>> {
    let has = |class| include.contains(&class);
    let whole = |is_wanted: bool| Ok(is_wanted.then_some(line.into()));
    match stream {
        Stream::Output => whole(true),
        Stream::Agent => whole(signal != Signal::Traces || has(Include::Trace)),
        Stream::Decisions if has(Include::Deny) == has(Include::Permit) => whole(has(Include::Deny)),
        _ => filter(line, signal, |record| class(stream, record).is_none_or(has)),
    }
}

/// None for a gap, of which every target must learn.
fn class(stream: Stream, record: &[u8]) -> Option<Include> {
    if let Some(verdict) = word(record, attribute::VERDICT) {
        return Some(if matches!(verdict, b"denied" | b"audited") { Include::Deny } else { Include::Permit });
    }
    match word(record, attribute::COUNTED).or_else(|| word(record, attribute::ACTION)) {
        Some(b"gap") => None,
        Some(b"finding") => Some(Include::Deny),
        Some(b"program_start") => Some(Include::Permit),
        _ if stream == Stream::Decisions => Some(Include::Permit),
        _ => Some(Include::Trace),
    }
}

/// A flat attribute of our own. No recorded text can look like one, since its quotes are escaped.
fn word<'a>(record: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let lead = [r#"{"key":""#, name, r#"","value":{"stringValue":""#].concat();
    record[memmem::find(record, lead.as_bytes())? + lead.len()..].split(|byte| *byte == b'"').next()
}

/// The box's own lines have one resource and one scope, and end with the records.
fn filter(line: &[u8], signal: Signal, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Option<Cow<'_, [u8]>>> {
    let key: &[u8] = if signal == Signal::Logs { br#""logRecords":"# } else { br#""spans":"# };
    let (head, list) = line.split_at(memmem::find(line, key).context("it has no records")? + key.len());
    let records = Vec::<&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(list))?;
    let kept: Vec<_> = records.iter().map(|record| record.get().as_bytes()).filter(|it| is_wanted(it)).collect();
    Ok(match kept.len() {
        0 => None,
        all if all == records.len() => Some(line.into()),
        _ => Some([head, b"[", &kept.join(&b','), b"]}]}]}\n"].concat().into()),
    })
}
