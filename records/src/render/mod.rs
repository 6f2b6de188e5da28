//! Renders OTLP log records, each with an OCSF event as its body and then the flat attributes, and spans.

mod decision;
mod event;
mod span;

use std::time::SystemTime;

pub use decision::Subject;
pub use span::{Ending, Parent, Span};

use crate::attribute;
use crate::decision::RunInfo;
use crate::event::Action;
use crate::otlp::Json;
use crate::stream::Stream;

const PRODUCT: &str = "agent-box";
const OCSF_VERSION: &str = "1.8.0";
const OTHER_ACTIVITY: u32 = 99;

/// The keys of an export request, from the outside in.
pub type Signal = [&'static str; 3];
pub const LOGS: Signal = ["resourceLogs", "scopeLogs", "logRecords"];
pub const SPANS: Signal = ["resourceSpans", "scopeSpans", "spans"];

/// Holds what is the same for every record of a stream, and numbers the records.
pub struct Renderer {
    run: RunInfo,
    stream: Stream,
    resource: Json,
    metadata: Json,
    /// The number of the latest record.
    pub sequence: u64,
    id: String,
    /// Makes the ids of this run's spans differ from any other's.
    seed: u128,
}

impl Renderer {
    pub fn new(run: &RunInfo, stream: Stream, sequence: u64) -> Self {
        let resource = Json::of(|json| {
            json.word(attribute::SERVICE, PRODUCT);
            run.describe(json);
        });
        let metadata = Json::of(|json| {
            json.word("version", OCSF_VERSION);
            json.object("product", |product| product.word("name", PRODUCT));
            json.words("profiles", &["host", "security_control"]);
            json.text("log_name", &run.box_name);
        });
        let seed = blake3::hash(&resource.bytes).as_bytes().first_chunk().copied().map_or(0, u128::from_be_bytes);
        Self { run: run.clone(), stream, resource, metadata, sequence, id: String::new(), seed }
    }

    pub fn open_line(&self, json: &mut Json, [resources, scopes, items]: Signal) {
        [r#"{""#, resources, r#"":[{"resource":{"attributes":["#].iter().for_each(|part| json.raw(part));
        json.splice(&self.resource);
        json.close(r#"]},""#);
        let scope = [scopes, r#"":[{"scope":{"name":"agent-box."#, self.stream.as_str(), r#""},""#, items, r#"":["#];
        scope.iter().for_each(|part| json.raw(part));
    }

    /// Closes all but the line's own object, which the chain ends.
    pub fn close_line(json: &mut Json) {
        json.close("]}]}]");
    }

    fn open_record(&mut self, json: &mut Json, time: SystemTime, is_notable: bool) {
        self.sequence = self.sequence.saturating_add(1);
        self.name(self.sequence);
        json.truncated = self.resource.truncated;
        json.raw(r#"{"timeUnixNano":""#);
        json.digits(nanoseconds(time));
        // OpenTelemetry's WARN and INFO.
        json.raw(if is_notable { r#"","severityNumber":13,"# } else { r#"","severityNumber":9,"# });
    }

    /// Sets `id` to that of a record.
    fn name(&mut self, sequence: u64) {
        self.id.clear();
        self.id.extend([&self.run.run, self.stream.id_infix(), itoa::Buffer::new().format(sequence)]);
    }

    /// Ends the body with its metadata, which by now knows whether a text was cut.
    fn open_attributes(&self, json: &mut Json, action: Action) {
        json.object("metadata", |json| {
            json.splice(&self.metadata);
            json.text("uid", &self.id);
            if json.truncated {
                json.flag("is_truncated");
            }
        });
        json.close(r#"]}},"attributes":["#);
        json.text(attribute::ID, &self.id);
        json.number(attribute::SEQUENCE, self.sequence);
        json.word(attribute::ACTION, action.as_str());
    }
}

fn open_body(json: &mut Json, class: u32, activity: u32, time: SystemTime, is_notable: bool) {
    json.raw(r#""body":{"kvlistValue":{"values":["#);
    json.number("class_uid", class);
    json.number("category_uid", class / 1000);
    json.number("activity_id", activity);
    json.number("type_uid", class * 100 + activity);
    json.number("time", nanoseconds(time) / 1_000_000);
    // OCSF's Medium and Informational.
    json.number("severity_id", if is_notable { 3u8 } else { 1 });
}

fn close_record(json: &mut Json) {
    if json.truncated {
        json.flag(attribute::TRUNCATED);
    }
    json.close("]},");
}

pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
