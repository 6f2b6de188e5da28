//! Bytes into text, and foreign text into messages.

use std::borrow::Cow;

use crate::Error;

/// The largest `policy.yaml` or `box.toml`.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// How much of one foreign value a message repeats.
const MAX_QUOTED_CHARS: usize = 200;

/// A file's bytes as text. A byte order mark stays, so that a policy's hash is that of its file.
pub fn decode(bytes: Vec<u8>) -> Result<String, Error> {
    check_size(bytes.len())?;
    if matches!(bytes[..], [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, ..] | [_, 0, ..]) {
        return Err(Error::new(1, 1, "the file is UTF-16 or UTF-32; save it as UTF-8"));
    }
    String::from_utf8(bytes).map_err(|error| {
        let text = String::from_utf8_lossy(error.as_bytes());
        Error::at_offset(&text, error.utf8_error().valid_up_to(), "these bytes are not UTF-8; save the file as UTF-8")
    })
}

/// The text that a parser reads: within the size limit, and without a byte order mark.
pub(crate) fn body(text: &str) -> Result<&str, Error> {
    check_size(text.len())?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_FILE_BYTES {
        return Err(Error::new(1, 1, format!("the file is larger than {} MiB; shorten it", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

/// Escapes whatever a terminal would obey or hide: controls, line breaks, direction marks and unusual spaces.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            ' '..='~' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

/// As much of a value as a message should repeat.
pub(crate) fn clip(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Whether a reader that ignores case, as Go's JSON decoder does, takes `text` for `name`.
pub(crate) fn folds_to(text: &str, name: &str) -> bool {
    if text.is_ascii() && name.is_ascii() {
        return text.eq_ignore_ascii_case(name);
    }
    let fold = |c: char| c.to_lowercase().flat_map(char::to_uppercase).next();
    text.chars().map(fold).eq(name.chars().map(fold))
}
