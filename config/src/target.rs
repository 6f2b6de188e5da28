//! A request's path and query, in the form that is judged and forwarded.

use std::{borrow::Cow, fmt};

use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::{Cause, Denial};

/// A canonical path, and the query as it came. It borrows the text unless that had to change.
#[derive(Clone, PartialEq, Eq)]
pub struct Target<'a> {
    text: Cow<'a, str>,
    path_len: usize,
    /// The path as rules see it, if it holds escapes.
    decoded: Option<String>,
    /// The path as read by a server that decodes before it splits, if that differs.
    resplit: Option<String>,
}

impl<'a> Target<'a> {
    /// Decodes unreserved bytes, drops `;params`, resolves dots and collapses slashes.
    pub fn parse(path_and_query: &'a str) -> Result<Self, Denial> {
        if !path_and_query.starts_with('/') {
            return Err(refuse("does not start with `/`"));
        }
        if path_and_query.bytes().any(|b| b.is_ascii_control() || b == b' ' || b == b'#') {
            return Err(refuse("holds a space, a control character or `#`"));
        }
        let (path, query) = path_and_query.split_at(path_and_query.find('?').unwrap_or(path_and_query.len()));
        if is_plain(path) {
            return Ok(Self { text: path_and_query.into(), path_len: path.len(), decoded: None, resplit: None });
        }
        let mut text = resolve(&normalise_escapes(path)?)?;
        let decoded = text.contains('%').then(|| decode(&text));
        let resplit = decoded.as_deref().map(resplit).transpose()?.flatten();
        let path_len = text.len();
        text.push_str(query);
        Ok(Self { text: text.into(), path_len, decoded, resplit })
    }

    /// A path that has no canonical form, or `*`. Only for where [nothing reads paths](crate::Grant::reads_paths).
    pub fn opaque(text: &'a str) -> Option<Self> {
        let path_len = text.find('?').unwrap_or(text.len());
        (text.starts_with('/') || text == "*").then(|| Self {
            text: text.into(),
            path_len,
            decoded: None,
            resplit: None,
        })
    }

    /// The path as an object store reads it: decoded, but with its dots, slashes and `;` as they were written.
    pub fn literal(path_and_query: &'a str) -> Result<Self, Denial> {
        let written = Self::opaque(path_and_query).ok_or_else(|| refuse("does not start with `/`"))?;
        Ok(Self { decoded: Some(decode(&normalise_escapes(written.path())?)), ..written })
    }

    /// The canonical path.
    pub fn path(&self) -> &str {
        &self.text[..self.path_len]
    }

    /// What follows the `?`, if there is one.
    pub fn query(&self) -> Option<&str> {
        self.text.get(self.path_len + 1..)
    }

    /// The path and query to forward.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// A target that borrows nothing.
    pub fn into_owned(self) -> Target<'static> {
        let Self { text, path_len, decoded, resplit } = self;
        Target { text: text.into_owned().into(), path_len, decoded, resplit }
    }

    /// The path with every escape but `%2F` and `%25` decoded, so that no other spelling slips past a rule.
    pub(crate) fn decoded_path(&self) -> &str {
        self.decoded.as_deref().unwrap_or(self.path())
    }

    /// The path with `%2F` and `%5C` read as slashes and `%3B` as the start of parameters, if it holds any.
    pub(crate) fn resplit_path(&self) -> Option<&str> {
        self.resplit.as_deref()
    }
}

/// Leaves out the query, whose values may be secret.
impl fmt::Debug for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Target").field("path", &self.path()).finish_non_exhaustive()
    }
}

fn refuse(why: &str) -> Denial {
    let fix = "no rule in policy.yaml can allow this; have the client send a well-formed path";
    Denial::new(Cause::MalformedTarget, None, format!("the request is denied: its target {why}"), fix)
}

fn is_dots(segment: &str) -> bool {
    matches!(segment, "." | "..")
}

fn is_plain(path: &str) -> bool {
    path.bytes().all(|b| b.is_ascii() && !matches!(b, b'%' | b';' | b'\\'))
        && !path.contains("//")
        && !path.split('/').any(is_dots)
}

/// Makes unreserved bytes bare, and escapes `\` and non-ASCII. Other escapes keep their case, which servers may mind.
fn normalise_escapes(path: &str) -> Result<String, Denial> {
    let mut normal = String::with_capacity(path.len());
    let mut bytes = path.bytes().enumerate();
    while let Some((at, first)) = bytes.next() {
        let (byte, bare) = if first == b'%' {
            let mut digit = || char::from(bytes.next()?.1).to_digit(16);
            let (high, low) = digit().zip(digit()).ok_or_else(|| refuse("has a `%` without two hex digits"))?;
            let byte = (high << 4 | low) as u8;
            (byte, byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
        } else {
            (first, first.is_ascii() && first != b'\\')
        };
        if byte.is_ascii_control() {
            return Err(refuse("holds an encoded control character"));
        }
        match (bare, first) {
            (true, _) => normal.push(byte.into()),
            (false, b'%') => normal.push_str(&path[at..at + 3]),
            (false, _) => normal.push_str(percent_encode_byte(byte)),
        }
    }
    Ok(normal)
}

/// The segments of an absolute path, without their `;params`.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').skip(1).map(|segment| segment.split_once(';').map_or(segment, |(name, _)| name))
}

fn resolve(path: &str) -> Result<String, Denial> {
    let mut resolved = String::with_capacity(path.len());
    let mut is_directory = true;
    for segment in segments(path) {
        is_directory = segment.is_empty() || is_dots(segment);
        if segment == ".." {
            resolved.truncate(resolved.rfind('/').ok_or_else(|| refuse("climbs above `/`"))?);
        } else if !is_directory {
            resolved.extend(["/", segment]);
        }
    }
    if is_directory {
        resolved.push('/');
    }
    Ok(resolved)
}

/// Decodes every escape but those of `/` and `%`, in which the structure of the path lies.
pub(crate) fn decode(path: &str) -> String {
    let protected = path.replace("%25", "%2525").replace("%2F", "%252F").replace("%2f", "%252F");
    percent_decode_str(&protected).decode_utf8_lossy().into_owned()
}

fn resplit(decoded: &str) -> Result<Option<String>, Denial> {
    if !decoded.contains("%2F") && !decoded.contains(['\\', ';']) {
        return Ok(None);
    }
    let path = decoded.replace("%2F", "/").replace('\\', "/");
    if segments(&path).any(is_dots) {
        return Err(refuse("hides a `.` or `..` segment behind an encoded separator"));
    }
    resolve(&path).map(Some)
}
