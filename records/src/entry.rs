//! Parses a line of the journal into typed entries.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny, IntoDeserializer};
use serde_json::value::RawValue;
use serde_json::{Error, Result, Value};

use crate::attribute;
use crate::decision::Verdict;
use crate::event::Action;

/// One record. Its texts may come from the workload.
#[derive(Clone, Debug)]
pub struct Entry {
    pub run: String,
    pub id: String,
    /// From 1 in each stream of a run.
    pub sequence: u64,
    pub time: SystemTime,
    pub action: Action,
    /// Of decisions, file denials and counts of them.
    pub verdict: Option<Verdict>,
    pub program: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub method: Option<String>,
    pub scheme: Option<String>,
    pub path: Option<String>,
    pub operation: Option<String>,
    pub rule: Option<String>,
    pub policy: Option<String>,
    pub credential: Option<String>,
    pub cause: Option<String>,
    pub reason: Option<String>,
    pub fix: Option<String>,
    pub truncated: bool,
    /// Of an event: it failed, or was refused.
    pub is_refused: bool,
    fields: Vec<(String, Value)>,
    body: Box<RawValue>,
}

impl Entry {
    /// Any flat attribute.
    pub fn field(&self, key: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The time in RFC 3339, UTC.
    pub fn timestamp(&self) -> impl Display {
        humantime::format_rfc3339_millis(self.time)
    }

    /// The OCSF event, as plain JSON.
    pub fn ocsf(&self) -> Result<Value> {
        serde_json::from_str::<AnyValue>(self.body.get())?.into_plain()
    }
}

/// A line of spans has no entries.
pub fn parse_line(line: &[u8]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    if line.starts_with(br#"{"resourceSpans":"#) {
        return serde_json::from_slice(line).map(|IgnoredAny| entries);
    }
    for logs in serde_json::from_slice::<Export>(line)?.resource_logs {
        let run = logs.resource.attributes.required(attribute::RUN)?;
        for record in logs.scope_logs.into_iter().flat_map(|scope| scope.log_records) {
            entries.push(record.into_entry(run)?);
        }
    }
    if entries.is_empty() { Err(Error::custom("the line holds no record")) } else { Ok(entries) }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Export<'a> {
    #[serde(borrow)]
    resource_logs: Vec<ResourceLogs<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceLogs<'a> {
    #[serde(borrow)]
    resource: Resource<'a>,
    scope_logs: Vec<ScopeLogs<'a>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(borrow)]
    attributes: Attributes<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScopeLogs<'a> {
    #[serde(borrow)]
    log_records: Vec<LogRecord<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogRecord<'a> {
    time_unix_nano: &'a str,
    body: Box<RawValue>,
    attributes: Attributes<'a>,
}

#[derive(Deserialize)]
struct Attributes<'a>(#[serde(borrow)] Vec<KeyValue<'a>>);

#[derive(Deserialize)]
struct KeyValue<'a> {
    key: &'a str,
    value: AnyValue<'a>,
}

#[derive(Deserialize)]
enum AnyValue<'a> {
    #[serde(rename = "stringValue")]
    Text(#[serde(borrow)] Cow<'a, str>),
    #[serde(rename = "intValue")]
    Number(&'a str),
    #[serde(rename = "boolValue")]
    Flag(bool),
    #[serde(rename = "arrayValue")]
    Array { values: Vec<AnyValue<'a>> },
    #[serde(rename = "kvlistValue")]
    Object { values: Vec<KeyValue<'a>> },
}

impl LogRecord<'_> {
    fn into_entry(self, run: &str) -> Result<Entry> {
        let attributes = &self.attributes;
        let text = |key| attributes.text(key).map(str::to_owned);
        Ok(Entry {
            run: run.to_owned(),
            id: attributes.required(attribute::ID)?.to_owned(),
            sequence: number(attributes.required(attribute::SEQUENCE)?)?,
            time: SystemTime::UNIX_EPOCH + Duration::from_nanos(number(self.time_unix_nano)?),
            action: word(attributes.required(attribute::ACTION)?)?,
            verdict: attributes.text(attribute::VERDICT).map(word).transpose()?,
            program: text(attribute::PROGRAM),
            host: text(attribute::HOST),
            port: attributes.text(attribute::PORT).map(number).transpose()?,
            method: text(attribute::METHOD),
            scheme: text(attribute::SCHEME),
            path: text(attribute::PATH),
            operation: text(attribute::OPERATION),
            rule: text(attribute::RULE),
            policy: text(attribute::POLICY),
            credential: text(attribute::CREDENTIAL),
            cause: text(attribute::CAUSE),
            reason: text(attribute::REASON),
            fix: text(attribute::FIX),
            truncated: attributes.get(attribute::TRUNCATED).is_some(),
            is_refused: attributes.text(attribute::OUTCOME) == Some("refused"),
            fields: self.attributes.0.into_iter().map(KeyValue::into_plain).collect::<Result<_>>()?,
            body: self.body,
        })
    }
}

impl Attributes<'_> {
    fn get(&self, key: &str) -> Option<&AnyValue<'_>> {
        self.0.iter().find(|pair| pair.key == key).map(|pair| &pair.value)
    }

    fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            AnyValue::Text(text) => Some(text),
            AnyValue::Number(digits) => Some(digits),
            _ => None,
        }
    }

    fn required(&self, key: &'static str) -> Result<&str> {
        self.text(key).ok_or_else(|| Error::missing_field(key))
    }
}

impl KeyValue<'_> {
    fn into_plain(self) -> Result<(String, Value)> {
        Ok((self.key.to_owned(), self.value.into_plain()?))
    }
}

impl AnyValue<'_> {
    fn into_plain(self) -> Result<Value> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Number(digits) => number::<i64>(digits).map(Value::from),
            Self::Flag(flag) => Ok(flag.into()),
            Self::Array { values } => values.into_iter().map(Self::into_plain).collect(),
            Self::Object { values } => values.into_iter().map(KeyValue::into_plain).collect(),
        }
    }
}

fn number<T: FromStr<Err: Display>>(digits: &str) -> Result<T> {
    digits.parse().map_err(Error::custom)
}

fn word<T: DeserializeOwned>(word: &str) -> Result<T> {
    T::deserialize(word.into_deserializer())
}
