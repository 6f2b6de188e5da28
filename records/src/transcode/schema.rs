//! The messages of OTLP 1: each field's name in JSON, and its number and type in protobuf.

use prost::encoding::WireType;

use self::Kind::*;
use super::Signal;

pub struct Message(pub &'static [Field]);

pub struct Field {
    pub name: &'static str,
    pub tag: u32,
    pub kind: Kind,
    pub is_list: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// The text that names an attribute or a scope.
    Name,
    /// So many bytes or none; hexadecimal in JSON.
    Id(usize),
    Bytes,
    Bool,
    Enum,
    Uint32,
    Sint32,
    Int64,
    Uint64,
    Fixed32,
    Fixed64,
    Sfixed64,
    Double,
    Of(&'static Message),
}

impl Kind {
    pub fn wire_type(self) -> WireType {
        match self {
            Text | Name | Id(_) | Bytes | Of(_) => WireType::LengthDelimited,
            Bool | Enum | Uint32 | Sint32 | Int64 | Uint64 => WireType::Varint,
            Fixed32 => WireType::ThirtyTwoBit,
            Fixed64 | Sfixed64 | Double => WireType::SixtyFourBit,
        }
    }
}

impl Signal {
    pub(super) fn request(self) -> &'static Message {
        [&LOGS, &TRACES, &METRICS][self as usize]
    }

    /// The lists that lead from a request to its records: of resources, of scopes, and of the records themselves.
    pub(super) fn levels(self) -> [&'static Field; 3] {
        let mut message = self.request();
        [(); 3].map(|()| {
            let level = &message.0[0];
            if let Of(inner) = level.kind {
                message = inner;
            }
            level
        })
    }
}

const fn one(name: &'static str, tag: u32, kind: Kind) -> Field {
    Field { name, tag, kind, is_list: false }
}

const fn list(name: &'static str, tag: u32, kind: Kind) -> Field {
    Field { name, tag, kind, is_list: true }
}

const fn attributes(tag: u32) -> Field {
    list("attributes", tag, Of(&KEY_VALUE))
}

const fn dropped(tag: u32) -> Field {
    one("droppedAttributesCount", tag, Uint32)
}

const fn time(tag: u32) -> Field {
    one("timeUnixNano", tag, Fixed64)
}

const fn start_time(tag: u32) -> Field {
    one("startTimeUnixNano", tag, Fixed64)
}

const fn exemplars(tag: u32) -> Field {
    list("exemplars", tag, Of(&EXEMPLAR))
}

pub const SCHEMA_URL: Field = one("schemaUrl", 3, Text);
pub const RESOURCE_FIELD: Field = one("resource", 1, Of(&RESOURCE));
pub const SCOPE_FIELD: Field = one("scope", 1, Of(&SCOPE));
const TEMPORALITY: Field = one("aggregationTemporality", 2, Enum);

/// Declares a request, whose three levels are alike for every signal.
macro_rules! request {
    ($resources:literal, $scopes:literal, $records:literal, $record:ident) => {{
        static SCOPED: Message = Message(&[list($records, 2, Of(&$record)), SCOPE_FIELD, SCHEMA_URL]);
        static GROUP: Message = Message(&[list($scopes, 2, Of(&SCOPED)), RESOURCE_FIELD, SCHEMA_URL]);
        static FIELDS: [Field; 1] = [list($resources, 1, Of(&GROUP))];
        Message(&FIELDS)
    }};
}

static LOGS: Message = request!("resourceLogs", "scopeLogs", "logRecords", LOG);
static TRACES: Message = request!("resourceSpans", "scopeSpans", "spans", SPAN);
static METRICS: Message = request!("resourceMetrics", "scopeMetrics", "metrics", METRIC);

pub static KEY_VALUE: Message = Message(&[one("key", 1, Name), one("value", 2, Of(&ANY))]);
static ANY: Message = Message(&[
    one("stringValue", 1, Text),
    one("intValue", 3, Int64),
    one("kvlistValue", 6, Of(&MAP)),
    one("arrayValue", 5, Of(&ARRAY)),
    one("boolValue", 2, Bool),
    one("doubleValue", 4, Double),
    one("bytesValue", 7, Bytes),
]);
static MAP: Message = Message(&[list("values", 1, Of(&KEY_VALUE))]);
static ARRAY: Message = Message(&[list("values", 1, Of(&ANY))]);
static RESOURCE: Message = Message(&[attributes(1), dropped(2)]);
static SCOPE: Message = Message(&[one("name", 1, Name), one("version", 2, Text), attributes(3), dropped(4)]);

static LOG: Message = Message(&[
    time(1),
    one("observedTimeUnixNano", 11, Fixed64),
    one("severityNumber", 2, Enum),
    one("severityText", 3, Text),
    one("traceId", 9, Id(16)),
    one("spanId", 10, Id(8)),
    one("eventName", 12, Name),
    one("body", 5, Of(&ANY)),
    attributes(6),
    dropped(7),
    one("flags", 8, Fixed32),
]);

static SPAN: Message = Message(&[
    one("traceId", 1, Id(16)),
    one("spanId", 2, Id(8)),
    one("parentSpanId", 4, Id(8)),
    one("name", 5, Text),
    one("kind", 6, Enum),
    start_time(7),
    one("endTimeUnixNano", 8, Fixed64),
    attributes(9),
    one("status", 15, Of(&STATUS)),
    list("links", 13, Of(&LINK)),
    list("events", 11, Of(&EVENT)),
    one("traceState", 3, Text),
    one("flags", 16, Fixed32),
    dropped(10),
    one("droppedEventsCount", 12, Uint32),
    one("droppedLinksCount", 14, Uint32),
]);
static STATUS: Message = Message(&[one("message", 2, Text), one("code", 3, Enum)]);
static EVENT: Message = Message(&[time(1), one("name", 2, Text), attributes(3), dropped(4)]);
static LINK: Message = Message(&[
    one("traceId", 1, Id(16)),
    one("spanId", 2, Id(8)),
    one("traceState", 3, Text),
    attributes(4),
    dropped(5),
    one("flags", 6, Fixed32),
]);

static METRIC: Message = Message(&[
    one("name", 1, Text),
    one("description", 2, Text),
    one("unit", 3, Text),
    list("metadata", 12, Of(&KEY_VALUE)),
    one("gauge", 5, Of(&GAUGE)),
    one("sum", 7, Of(&SUM)),
    one("histogram", 9, Of(&HISTOGRAM)),
    one("exponentialHistogram", 10, Of(&EXPONENTIAL)),
    one("summary", 11, Of(&SUMMARY)),
]);
static GAUGE: Message = Message(&[list("dataPoints", 1, Of(&NUMBER_POINT))]);
static SUM: Message = Message(&[list("dataPoints", 1, Of(&NUMBER_POINT)), TEMPORALITY, one("isMonotonic", 3, Bool)]);
static HISTOGRAM: Message = Message(&[list("dataPoints", 1, Of(&HISTOGRAM_POINT)), TEMPORALITY]);
static EXPONENTIAL: Message = Message(&[list("dataPoints", 1, Of(&EXPONENTIAL_POINT)), TEMPORALITY]);
static SUMMARY: Message = Message(&[list("dataPoints", 1, Of(&SUMMARY_POINT))]);
static NUMBER_POINT: Message = Message(&[
    attributes(7),
    start_time(2),
    time(3),
    one("asDouble", 4, Double),
    one("asInt", 6, Sfixed64),
    exemplars(5),
    one("flags", 8, Uint32),
]);
static HISTOGRAM_POINT: Message = Message(&[
    attributes(9),
    start_time(2),
    time(3),
    one("count", 4, Fixed64),
    one("sum", 5, Double),
    list("bucketCounts", 6, Fixed64),
    list("explicitBounds", 7, Double),
    exemplars(8),
    one("flags", 10, Uint32),
    one("min", 11, Double),
    one("max", 12, Double),
]);
static EXPONENTIAL_POINT: Message = Message(&[
    attributes(1),
    start_time(2),
    time(3),
    one("count", 4, Fixed64),
    one("sum", 5, Double),
    one("scale", 6, Sint32),
    one("zeroCount", 7, Fixed64),
    one("positive", 8, Of(&BUCKETS)),
    one("negative", 9, Of(&BUCKETS)),
    one("flags", 10, Uint32),
    exemplars(11),
    one("min", 12, Double),
    one("max", 13, Double),
    one("zeroThreshold", 14, Double),
]);
static BUCKETS: Message = Message(&[one("offset", 1, Sint32), list("bucketCounts", 2, Uint64)]);
static SUMMARY_POINT: Message = Message(&[
    attributes(7),
    start_time(2),
    time(3),
    one("count", 4, Fixed64),
    one("sum", 5, Double),
    list("quantileValues", 6, Of(&QUANTILE)),
    one("flags", 8, Uint32),
]);
static QUANTILE: Message = Message(&[one("quantile", 1, Double), one("value", 2, Double)]);
static EXEMPLAR: Message = Message(&[
    list("filteredAttributes", 7, Of(&KEY_VALUE)),
    time(2),
    one("asDouble", 3, Double),
    one("asInt", 6, Sfixed64),
    one("spanId", 4, Id(8)),
    one("traceId", 5, Id(16)),
]);
