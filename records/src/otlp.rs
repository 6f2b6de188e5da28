//! Writes OTLP's JSON lists of keys and values straight into a buffer.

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
    pub fn text(&mut self, key: &'static str, value: &str) {
        let kept = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
        self.truncated |= kept.len() < value.len();
        self.open(key, r#"","value":{"stringValue":"#);
        serde_json::to_writer(&mut self.bytes, kept).expect("a string can be written to memory");
        self.raw("}},");
    }

    #[inline]
    pub fn optional_text(&mut self, key: &'static str, value: Option<&str>) {
        if let Some(value) = value {
            self.text(key, value);
        }
    }

    /// A word of our own, which needs no escaping.
    #[inline]
    pub fn word(&mut self, key: &'static str, value: &'static str) {
        self.open(key, r#"","value":{"stringValue":""#);
        self.raw(value);
        self.raw(r#""}},"#);
    }

    #[inline]
    pub fn words(&mut self, key: &'static str, values: &[&'static str]) {
        self.open(key, r#"","value":{"arrayValue":{"values":["#);
        for value in values {
            self.raw(r#"{"stringValue":""#);
            self.raw(value);
            self.raw(r#""},"#);
        }
        self.close("]}}},");
    }

    #[inline]
    pub fn number(&mut self, key: &'static str, value: impl Into<u64>) {
        self.open(key, r#"","value":{"intValue":""#);
        self.raw(itoa::Buffer::new().format(value.into()));
        self.raw(r#""}},"#);
    }

    pub fn flag(&mut self, key: &'static str) {
        self.open(key, r#"","value":{"boolValue":true}},"#);
    }

    #[inline]
    pub fn object(&mut self, key: &'static str, members: impl FnOnce(&mut Self)) {
        self.open(key, r#"","value":{"kvlistValue":{"values":["#);
        members(self);
        self.close("]}}},");
    }

    #[inline]
    fn open(&mut self, key: &'static str, value: &'static str) {
        self.raw(r#"{"key":""#);
        self.raw(key);
        self.raw(value);
    }
}
