//! Renders an event as an OTLP log record: an OCSF event as its body, then the flat attributes.

use std::net::IpAddr;
use std::time::SystemTime;

use crate::attribute;
use crate::event::{Action, Connection, Decision, Reload, Request, RunInfo, Verdict, Visitor};
use crate::otlp::Json;

const PRODUCT: &str = "agent-box";
const OCSF_VERSION: &str = "1.8.0";
const NETWORK_ACTIVITY: u32 = 4001;
const HTTP_ACTIVITY: u32 = 4002;
const APPLICATION_LIFECYCLE: u32 = 6002;
/// In the order of OCSF's HTTP activity ids, from 1.
const METHODS: [&str; 9] = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE", "PATCH"];
const OTHER_ACTIVITY: u32 = 99;
const INBOUND: u8 = 1;

/// The part of a record that is the same for every decision on a connection, rendered once.
pub struct Subject {
    action: Action,
    body: Json,
    attributes: Json,
}

/// A step in the life of a run.
pub enum Control<'a> {
    Started { policy: &'a str },
    Ended { failure: Option<&'a str> },
    Reload(Reload<'a>),
}

/// Holds what is the same for every record of a run, and numbers the records.
pub struct Renderer {
    run: RunInfo,
    resource: Json,
    metadata: Json,
    sequence: u64,
    id: String,
}

impl Renderer {
    /// The first record is number `last_sequence + 1`.
    pub fn new(run: &RunInfo, last_sequence: u64) -> Self {
        let resource = Json::of(|json| {
            json.word(attribute::SERVICE, PRODUCT);
            json.text(attribute::BOX, &run.box_name);
            json.text(attribute::RUN, &run.run);
            json.text(attribute::CONTAINER, &run.container);
            json.optional_text(attribute::IMAGE, run.image.as_deref());
        });
        let metadata = Json::of(|json| {
            json.word("version", OCSF_VERSION);
            json.object("product", |product| product.word("name", PRODUCT));
            json.words("profiles", &["host", "security_control"]);
            json.text("log_name", &run.box_name);
            json.text("correlation_uid", &run.run);
        });
        Self { run: run.clone(), resource, metadata, sequence: last_sequence, id: String::new() }
    }

    pub fn subject(&self, connection: &Connection) -> Subject {
        let body = Json::of(|json| {
            json.object("actor", |actor| {
                actor.object("process", |process| {
                    process.number("pid", connection.pid);
                    process.text("path", connection.program);
                });
            });
            json.object("src_endpoint", |source| source.text("instance_uid", &self.run.container));
            json.object("dst_endpoint", |destination| {
                let is_address = connection.host.parse::<IpAddr>().is_ok();
                destination.text(if is_address { "ip" } else { "hostname" }, connection.host);
                destination.number("port", connection.port);
            });
            json.object("policy", |policy| policy.text("uid", connection.policy));
        });
        let attributes = Json::of(|json| {
            json.text(attribute::HOST, connection.host);
            json.number(attribute::PORT, connection.port);
            json.text(attribute::PROGRAM, connection.program);
            json.number(attribute::PID, connection.pid);
            json.text(attribute::POLICY, connection.policy);
        });
        Subject { action: Action::Connect, body, attributes }
    }

    pub fn visitor(&self, visitor: &Visitor) -> Subject {
        let address = visitor.peer.ip().to_canonical().to_string();
        let body = Json::of(|json| {
            json.object("src_endpoint", |source| {
                source.text("ip", &address);
                source.number("port", visitor.peer.port());
            });
            json.object("dst_endpoint", |destination| {
                destination.text("instance_uid", &self.run.container);
                destination.number("port", visitor.port);
            });
            json.object("connection_info", |info| info.number("direction_id", INBOUND));
            json.object("policy", |policy| policy.text("uid", visitor.policy));
        });
        let attributes = Json::of(|json| {
            json.text(attribute::HOST, &address);
            json.number(attribute::PORT, visitor.port);
            json.text(attribute::POLICY, visitor.policy);
        });
        Subject { action: Action::Ingress, body, attributes }
    }

    pub fn open_line(&self, json: &mut Json, scope: &'static str) {
        json.raw(r#"{"resourceLogs":[{"resource":{"attributes":["#);
        json.splice(&self.resource);
        json.close(r#"]},"scopeLogs":[{"scope":{"name":""#);
        json.raw(scope);
        json.raw(r#""},"logRecords":["#);
    }

    pub fn close_line(json: &mut Json) {
        json.close("]}]}]}\n");
    }

    pub fn decision(&mut self, json: &mut Json, subject: &Subject, decision: &Decision) {
        let Decision { verdict, request, rule, credential, reason } = *decision;
        let (action, class, activity) = match (request, verdict) {
            (Some(request), _) => (Action::Request, HTTP_ACTIVITY, method_id(request.method)),
            (None, Verdict::Allowed | Verdict::Audited) => (subject.action, NETWORK_ACTIVITY, 1),
            (None, Verdict::Failed) => (subject.action, NETWORK_ACTIVITY, 4),
            (None, Verdict::Denied) => (subject.action, NETWORK_ACTIVITY, 5),
        };
        self.open_record(json, class, activity, verdict != Verdict::Allowed);
        outcome(json, verdict);
        json.splice(&subject.body);
        if let Some(request) = request {
            http_request(json, request, activity);
        }
        if let Some(rule) = rule {
            json.object("firewall_rule", |json| json.text("name", rule));
        }
        if let Some(reason) = reason {
            json.text("status_code", reason.cause);
            json.text("message", reason.message);
            json.optional_text("status_detail", reason.fix);
        }
        let operation = request.and_then(|request| request.operation);
        if credential.or(operation).is_some() {
            json.object("unmapped", |json| {
                json.optional_text("credential", credential);
                json.optional_text("operation", operation);
            });
        }

        self.open_attributes(json, action);
        json.word(attribute::VERDICT, verdict.as_str());
        json.splice(&subject.attributes);
        if let Some(request) = request {
            json.text(attribute::METHOD, request.method);
            json.word(attribute::SCHEME, request.scheme);
            json.text(attribute::PATH, request.path);
        }
        json.optional_text(attribute::OPERATION, operation);
        json.optional_text(attribute::RULE, rule);
        json.optional_text(attribute::CREDENTIAL, credential);
        if let Some(reason) = reason {
            json.text(attribute::CAUSE, reason.cause);
            json.text(attribute::REASON, reason.message);
            json.optional_text(attribute::FIX, reason.fix);
        }
        close_record(json);
    }

    pub fn control(&mut self, json: &mut Json, control: &Control) {
        let (action, activity, policy, message, has_failed) = match *control {
            Control::Started { policy } => (Action::RunStart, 3, Some(policy), None, false),
            Control::Ended { failure } => (Action::RunEnd, 4, None, failure, failure.is_some()),
            Control::Reload(Reload { policy, is_refused, note }) => {
                (if is_refused { Action::ReloadRefused } else { Action::Reload }, 8, Some(policy), note, is_refused)
            }
        };
        self.open_record(json, APPLICATION_LIFECYCLE, activity, has_failed);
        json.number("status_id", if has_failed { 2u8 } else { 1 });
        json.object("app", |app| {
            app.text("uid", &self.run.container);
            app.optional_text("name", self.run.image.as_deref());
        });
        if let Some(policy) = policy {
            json.object("policy", |json| json.text("uid", policy));
        }
        json.optional_text("message", message);

        self.open_attributes(json, action);
        json.optional_text(attribute::POLICY, policy);
        json.optional_text(attribute::REASON, message);
        close_record(json);
    }

    /// Starts the next record and its body.
    fn open_record(&mut self, json: &mut Json, class: u32, activity: u32, notable: bool) {
        self.sequence = self.sequence.saturating_add(1);
        self.id.clear();
        self.id.extend([self.run.run.as_str(), "-", itoa::Buffer::new().format(self.sequence)]);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // OpenTelemetry's WARN and INFO; OCSF's Medium and Informational.
        let (severity_number, severity_id) = if notable { ("13", 3u8) } else { ("9", 1) };

        json.truncated = self.resource.truncated;
        json.raw(r#"{"timeUnixNano":""#);
        json.raw(itoa::Buffer::new().format(now.as_nanos() as u64));
        json.raw(r#"","severityNumber":"#);
        json.raw(severity_number);
        json.raw(r#","body":{"kvlistValue":{"values":["#);
        json.number("class_uid", class);
        json.number("category_uid", class / 1000);
        json.number("activity_id", activity);
        json.number("type_uid", class * 100 + activity);
        json.number("time", now.as_millis() as u64);
        json.number("severity_id", severity_id);
    }

    /// Ends the body with its metadata, which by now knows whether a text was cut.
    fn open_attributes(&self, json: &mut Json, action: Action) {
        json.object("metadata", |json| {
            json.splice(&self.metadata);
            json.text("uid", &self.id);
            json.number("sequence", self.sequence);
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

fn close_record(json: &mut Json) {
    if json.truncated {
        json.flag(attribute::TRUNCATED);
    }
    json.close("]},");
}

fn method_id(method: &str) -> u32 {
    METHODS.iter().position(|known| *known == method).map_or(OTHER_ACTIVITY, |index| index as u32 + 1)
}

/// OCSF's action (Allowed, Denied, Observed), disposition (Allowed, Blocked, Logged, Error) and status (Failure).
fn outcome(json: &mut Json, verdict: Verdict) {
    let (action, disposition, failed) = match verdict {
        Verdict::Allowed => (1u8, 1u8, false),
        Verdict::Denied => (2, 2, true),
        Verdict::Audited => (3, 17, false),
        Verdict::Failed => (1, 27, true),
    };
    json.number("action_id", action);
    json.number("disposition_id", disposition);
    if failed {
        json.number("status_id", 2u8);
    }
}

fn http_request(json: &mut Json, request: Request, activity: u32) {
    // OCSF's `http_method` is a closed list.
    let is_listed = activity != OTHER_ACTIVITY;
    if !is_listed {
        json.text("activity_name", request.method);
    }
    json.object("http_request", |json| {
        json.optional_text("http_method", is_listed.then_some(request.method));
        json.object("url", |url| {
            url.word("scheme", request.scheme);
            url.text("path", request.path);
        });
    });
}
