//! Finds the attributes in a line as the journal writes it. Within a text every quote is escaped, so no text can
//! hold one of the marks that are searched for.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use memchr::memmem::Finder;
use serde::Deserialize;

use super::Found;

/// The time and the flat attributes of a log record or a span. Its texts may come from the workload.
pub struct Row<'a> {
    /// Of a span, its end.
    pub time: SystemTime,
    /// Each name, and its value as JSON.
    attributes: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Row<'a> {
    /// The value as it is written, for telling cheaply whether two are the same.
    #[inline]
    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.attributes.iter().find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| *value)
    }

    #[inline]
    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        let quoted = self.raw(name)?;
        match quoted.strip_prefix(b"\"")?.strip_suffix(b"\"")? {
            plain if !plain.contains(&b'\\') => str::from_utf8(plain).ok().map(Cow::Borrowed),
            _ => serde_json::from_slice(quoted).ok().map(Cow::Owned),
        }
    }

    #[inline]
    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        #[derive(Deserialize)]
        struct List {
            values: Vec<Text>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Text {
            string_value: String,
        }
        let list = self.raw(name).and_then(|json| serde_json::from_slice::<List>(json).ok());
        list.into_iter().flat_map(|list| list.values).map(|text| text.string_value).collect()
    }
}

pub struct Splitter {
    log_time: Finder<'static>,
    span_time: Finder<'static>,
    attributes: Finder<'static>,
}

impl Splitter {
    pub fn new() -> Self {
        Self {
            log_time: Finder::new(br#"{"timeUnixNano":""#),
            span_time: Finder::new(br#""endTimeUnixNano":""#),
            attributes: Finder::new(br#","attributes":["#),
        }
    }

    /// `None` unless the line holds whole records and nothing else. Bodies are not checked.
    pub fn visit(&self, line: &[u8], visit: &mut dyn FnMut(Found)) -> Option<()> {
        let is_span = line.starts_with(br#"{"resourceSpans""#);
        (is_span || line.starts_with(br#"{"resourceLogs""#)).then_some(())?;
        let time = if is_span { &self.span_time } else { &self.log_time };
        let (mut rest, mut row) = (line, Row { time: SystemTime::UNIX_EPOCH, attributes: Vec::with_capacity(24) });
        loop {
            rest = past(time, rest)?;
            let digits = str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()?;
            row.time = SystemTime::UNIX_EPOCH + Duration::from_nanos(digits.parse().ok()?);
            rest = past(&self.attributes, rest)?;
            row.attributes.clear();
            while let Some(member) = rest.strip_prefix(br#"{"key":""#) {
                let (name, member) = member.split_at(memchr::memchr(b'"', member)?);
                let (value, after) = value(member.strip_prefix(br#"","value":{""#)?)?;
                row.attributes.push((name, value));
                rest = after.strip_prefix(b"}}")?;
                rest = rest.strip_prefix(b",").unwrap_or(rest);
            }
            rest = rest.strip_prefix(b"]}")?;
            visit(if is_span { Found::Span(&row) } else { Found::Log(&row) });
            if !rest.starts_with(b",") {
                return (rest.starts_with(b"]}]}]") && rest.trim_ascii_end().ends_with(b"}")).then_some(());
            }
        }
    }
}

#[inline]
fn past<'a>(mark: &Finder, text: &'a [u8]) -> Option<&'a [u8]> {
    Some(&text[mark.find(text)? + mark.needle().len()..])
}

/// Splits `stringValue":"text"...` into `"text"` and what follows, and likewise for the other kinds.
#[inline]
fn value(member: &[u8]) -> Option<(&[u8], &[u8])> {
    if let Some(text) = member.strip_prefix(br#"stringValue":"#).or_else(|| member.strip_prefix(br#"intValue":"#)) {
        return text.split_at_checked(quoted_length(text)?);
    }
    let Some(list) = member.strip_prefix(br#"arrayValue":"#) else {
        let flag = member.strip_prefix(br#"boolValue":"#)?;
        return Some(flag.split_at(memchr::memchr(b'}', flag)?));
    };
    let mut rest = list.strip_prefix(br#"{"values":["#)?;
    while let Some(text) = rest.strip_prefix(br#"{"stringValue":"#) {
        rest = text.get(quoted_length(text)?..)?.strip_prefix(b"}")?;
        rest = rest.strip_prefix(b",").unwrap_or(rest);
    }
    Some(list.split_at(list.len() - rest.strip_prefix(b"]}")?.len()))
}

/// Of the string with which `text` starts, with its quotes.
#[inline]
fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
