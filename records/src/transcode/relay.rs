//! Turns an export request of the workload's into lines for the journal, marked as the agent's.

use super::json::{self, PREFIX, each, is_reserved, last, member};
use super::schema::{Field, KEY_VALUE, Kind, RESOURCE_FIELD, SCHEMA_URL, SCOPE_FIELD};
use super::{Fault, Signal};
use crate::otlp::Json;
use crate::{RunInfo, attribute};

/// A line takes no more records once they are this long.
const FULL_LINE_BYTES: usize = 64 << 10;
/// A resource and a scope, which each of their lines repeats.
const HEAD_BYTES: usize = 64 << 10;
/// With the two above, this keeps a line under the 1 MiB that the Collector's file readers take.
const RECORD_BYTES: usize = 768 << 10;
/// All the lines of one request.
const REQUEST_BYTES: usize = 32 << 20;

/// The attributes that every relayed resource starts with.
pub struct Relay(Json);

#[derive(Default)]
pub struct Relayed {
    /// Each ends in a newline, and comes with its number of records.
    pub lines: Vec<(Vec<u8>, u64)>,
    /// Records that were left out, each for being too long.
    pub rejected: u64,
    bytes: usize,
}

impl Relay {
    pub fn new(run: &RunInfo) -> Self {
        Self(Json::of(|json| {
            json.word(attribute::ORIGIN, "agent");
            run.describe(json);
        }))
    }

    /// Why records are [`Relayed::rejected`].
    pub fn rejection() -> String {
        format!("a log record, span or metric may take {} KiB in JSON", RECORD_BYTES >> 10)
    }

    pub fn lines(&self, signal: Signal, protobuf: &[u8]) -> Result<Relayed, Fault> {
        let [resources, scopes, records] = signal.levels();
        let mut relayed = Relayed::default();
        each(protobuf, resources, |group| {
            let mut resource = format!(r#"{{"{}":[{{"#, resources.name).into_bytes();
            self.resource(&mut resource, last(group, &RESOURCE_FIELD)?.unwrap_or_default())?;
            member(&mut resource, group, &SCHEMA_URL, 0)?;
            resource.extend(format!(r#""{}":[{{"#, scopes.name).bytes());
            each(group, scopes, |scoped| {
                let mut scope = Vec::new();
                [SCOPE_FIELD, SCHEMA_URL].iter().try_for_each(|field| member(&mut scope, scoped, field, 0))?;
                scope.extend(format!(r#""{}":["#, records.name).bytes());
                if resource.len() + scope.len() > HEAD_BYTES {
                    return Err(Fault::TooLarge(format!("a resource and scope may take {} KiB", HEAD_BYTES >> 10)));
                }
                relayed.add(&resource, &scope, scoped, records)
            })
        })?;
        Ok(relayed)
    }

    fn resource(&self, out: &mut Vec<u8>, resource: &[u8]) -> Result<(), Fault> {
        const ATTRIBUTES: Field = Field { name: "attributes", tag: 1, kind: Kind::Of(&KEY_VALUE), is_list: true };
        const STRING: Field = Field { name: "stringValue", tag: 1, kind: Kind::Text, is_list: false };
        out.extend([&br#""resource":{"attributes":["#[..], &self.0.bytes].concat());
        each(resource, &ATTRIBUTES, |pair| {
            let [key, value] = [0, 1].map(|index| last(pair, &KEY_VALUE.0[index]).map(Option::unwrap_or_default));
            let start = out.len();
            json::object(out, pair, &KEY_VALUE, 0)?;
            if key? == attribute::SERVICE.as_bytes() && last(value?, &STRING)?.is_some_and(is_reserved) {
                let name = start + r#"{"key":""#.len();
                out.splice(name..name, PREFIX.bytes());
            }
            out.push(b',');
            Ok(())
        })?;
        out.pop();
        out.extend(b"]},");
        Ok(())
    }
}

impl Relayed {
    fn add(&mut self, resource: &[u8], scope: &[u8], scoped: &[u8], records: &Field) -> Result<(), Fault> {
        let (mut text, mut count) = (Vec::new(), 0);
        let mut close = |text: &mut Vec<u8>, count: &mut u64| {
            if let Some((_comma, records)) = text.split_last() {
                let line = [resource, scope, records, b"]}]}]}\n"].concat();
                self.bytes += line.len();
                self.lines.push((line, std::mem::take(count)));
                text.clear();
            }
            match self.bytes > REQUEST_BYTES {
                true => Err(Fault::TooLarge(format!("a request may take {} MiB in JSON", REQUEST_BYTES >> 20))),
                false => Ok(()),
            }
        };
        each(scoped, records, |record| {
            let start = text.len();
            if record.len() <= RECORD_BYTES {
                json::value(&mut text, record, records, 0)?;
            }
            if !(1..=RECORD_BYTES).contains(&(text.len() - start)) {
                text.truncate(start);
                self.rejected += 1;
                return Ok(());
            }
            text.push(b',');
            count += 1;
            if text.len() >= FULL_LINE_BYTES { close(&mut text, &mut count) } else { Ok(()) }
        })?;
        close(&mut text, &mut count)
    }
}
