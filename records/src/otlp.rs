//! Writes OTLP's JSON lists of keys and values straight into a buffer.

use crate::event::Field;

/// A longer text is cut, and its record is marked.
pub const MAX_VALUE_BYTES: usize = 4096;

/// JSON under construction. Every list member ends in a comma, which `close` takes back from the last.
#[derive(Default)]
pub struct Json {
    pub bytes: Vec<u8>,
    /// Whether a text was cut since this was last reset.
    pub truncated: bool,
}

impl Json {
    pub fn of(members: impl FnOnce(&mut Self)) -> Self {
        let mut json = Self::default();
        members(&mut json);
        json
    }

    #[inline]
    pub fn raw(&mut self, json: &str) {
        self.bytes.extend_from_slice(json.as_bytes());
    }

    /// Adds members that were rendered earlier.
    #[inline]
    pub fn splice(&mut self, members: &Self) {
        self.bytes.extend_from_slice(&members.bytes);
        self.truncated |= members.truncated;
    }

    /// Ends a list with `brackets`.
    #[inline]
    pub fn close(&mut self, brackets: &str) {
        self.bytes.pop_if(|last| *last == b',');
        self.raw(brackets);
    }

    /// A text from anywhere: escaped, and cut at the limit.
    pub fn text(&mut self, key: &str, value: &str) {
        self.open(key, r#"","value":{"stringValue":"#);
        self.string(value);
        self.raw("}},");
    }

    /// The limit is for all the texts together, so the last ones may be left out.
    pub fn texts(&mut self, key: &str, values: &[impl AsRef<str>]) {
        self.open(key, r#"","value":{"arrayValue":{"values":["#);
        let mut room = MAX_VALUE_BYTES;
        for value in values.iter().map(AsRef::as_ref) {
            self.truncated |= value.len() >= room;
            if room > 0 {
                self.raw(r#"{"stringValue":"#);
                self.string(&value[..value.floor_char_boundary(room - 1)]);
                self.raw("},");
                room = room.saturating_sub(value.len() + 1);
            }
        }
        self.close("]}}},");
    }

    pub fn string(&mut self, value: &str) {
        let kept = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
        self.truncated |= kept.len() < value.len();
        serde_json::to_writer(&mut self.bytes, kept).expect("a string can be written to memory");
    }

    #[inline]
    pub fn digits(&mut self, value: u64) {
        self.raw(itoa::Buffer::new().format(value));
    }

    pub fn field(&mut self, key: &str, value: &Field) {
        match value {
            Field::Text(text) => self.text(key, text),
            Field::Number(number) => self.number(key, *number),
            Field::Flag(true) => self.flag(key),
            Field::Flag(false) => self.open(key, r#"","value":{"boolValue":false}},"#),
            Field::List(texts) => self.texts(key, texts),
        }
    }

    #[inline]
    pub fn optional_text(&mut self, key: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.text(key, value);
        }
    }

    /// A word of our own, which needs no escaping.
    #[inline]
    pub fn word(&mut self, key: &str, value: &'static str) {
        self.open(key, r#"","value":{"stringValue":""#);
        self.raw(value);
        self.raw(r#""}},"#);
    }

    #[inline]
    pub fn words(&mut self, key: &str, values: &[&'static str]) {
        self.open(key, r#"","value":{"arrayValue":{"values":["#);
        for value in values {
            self.raw(r#"{"stringValue":""#);
            self.raw(value);
            self.raw(r#""},"#);
        }
        self.close("]}}},");
    }

    #[inline]
    pub fn number(&mut self, key: &str, value: impl Into<u64>) {
        self.open(key, r#"","value":{"intValue":""#);
        self.digits(value.into());
        self.raw(r#""}},"#);
    }

    pub fn flag(&mut self, key: &str) {
        self.open(key, r#"","value":{"boolValue":true}},"#);
    }

    #[inline]
    pub fn object(&mut self, key: &str, members: impl FnOnce(&mut Self)) {
        self.open(key, r#"","value":{"kvlistValue":{"values":["#);
        members(self);
        self.close("]}}},");
    }

    /// Keys are our own, and need no escaping.
    #[inline]
    fn open(&mut self, key: &str, value: &'static str) {
        self.raw(r#"{"key":""#);
        self.raw(key);
        self.raw(value);
    }
}
