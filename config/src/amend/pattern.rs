//! The glob for a recorded path: `*` for each id, and every other character taken literally.

use crate::{Target, decide::recall::PLACEHOLDER, glob};

/// The method and the glob, unless no rule can name that method.
pub fn pattern(method: &str, target: &Target) -> Option<(String, String)> {
    let is_method = !method.is_empty() && method.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let segments = target.path().split('/').enumerate().map(|(depth, segment)| {
        let (stem, extension) = segment.split_at(segment.find('.').unwrap_or(segment.len()));
        // Digits at the root, or before further digits, are a version.
        let is_version = (depth == 1 && stem.len() <= 2) || extension.contains(|c: char| c.is_ascii_digit());
        match is_id(stem) && !is_version {
            true => format!("*{}", glob::escape(extension)),
            // Two stars side by side would cross segments.
            false => glob::escape(segment).split(PLACEHOLDER).enumerate().fold(String::new(), |glob, (at, part)| {
                let needs_star = at > 0 && (!glob.ends_with('*') || glob.ends_with("\\*"));
                [glob.as_str(), if needs_star { "*" } else { "" }, part].concat()
            }),
        }
    });
    is_method.then(|| (method.to_ascii_uppercase(), segments.collect::<Vec<_>>().join("/")))
}

/// A number, a UUID, a hash, or a long token of letters and digits.
fn is_id(text: &str) -> bool {
    let has_digit = |text: &str| text.bytes().any(|byte| byte.is_ascii_digit());
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let is_token = text.chars().all(crate::host::is_name_char)
        && text.split(['-', '_']).any(|word| word.len() >= 16 && has_digit(word));
    has_digit(text) && (text.bytes().all(|byte| byte.is_ascii_digit()) || (is_hex && text.len() >= 12) || is_token)
}
