//! Renders a network decision.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::SystemTime;

use super::span::Span;
use super::{OTHER_ACTIVITY, Renderer, close_record, open_body};
use crate::attribute;
use crate::decision::{Connection, Decision, Request, Verdict, Visitor};
use crate::event::Action;
use crate::otlp::Json;

const NETWORK_ACTIVITY: u32 = 4001;
const HTTP_ACTIVITY: u32 = 4002;
/// In the order of OCSF's HTTP activity ids, from 1.
pub const METHODS: [&str; 9] = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE", "PATCH"];
const INBOUND: u8 = 1;

/// The part of a record that is the same for every decision on a connection, rendered once.
pub struct Subject {
    pub(crate) action: Action,
    pub party: Rc<Party>,
    body: Json,
    attributes: Json,
}

/// What spans and counts say of a connection.
pub struct Party {
    pub host: String,
    pub port: u16,
    pub program: Option<String>,
}

impl Renderer {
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
            json.texts(attribute::ANCESTORS, connection.ancestors);
            json.text(attribute::POLICY, connection.policy);
        });
        let party =
            Party { host: connection.host.into(), port: connection.port, program: Some(connection.program.into()) };
        Subject { action: Action::Connect, body, attributes, party: party.into() }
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
        let party = Party { host: address, port: visitor.port, program: None };
        Subject { action: Action::Ingress, body, attributes, party: party.into() }
    }

    pub fn decision(&mut self, json: &mut Json, subject: &Subject, decision: &Decision) -> Span {
        let Decision { verdict, request, rule, other_rules, credential, reason } = *decision;
        let (action, class, activity) = match (request, verdict) {
            (Some(request), _) => (Action::Request, HTTP_ACTIVITY, method_id(request.method)),
            (None, Verdict::Allowed | Verdict::Audited) => (subject.action, NETWORK_ACTIVITY, 1),
            (None, Verdict::Failed) => (subject.action, NETWORK_ACTIVITY, 4),
            (None, Verdict::Denied) => (subject.action, NETWORK_ACTIVITY, 5),
        };
        let start = SystemTime::now();
        self.open_record(json, start, verdict != Verdict::Allowed);
        let span = self.span(subject, decision, start);
        span.ids(json);
        open_body(json, class, activity, start, verdict != Verdict::Allowed);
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
            let flags = [(attribute::HAS_QUERY, request.has_query), (attribute::UPGRADE, request.upgrades)];
            flags.into_iter().filter(|(_, is_set)| *is_set).for_each(|(name, _)| json.flag(name));
        }
        json.optional_text(attribute::OPERATION, operation);
        json.optional_text(attribute::RULE, rule);
        if other_rules.iter().any(|other| Some(&**other) != rule) {
            let others = other_rules.iter().map(AsRef::as_ref).filter(|other| Some(*other) != rule);
            json.texts(attribute::RULES, &Vec::from_iter(rule.into_iter().chain(others)));
        }
        json.optional_text(attribute::CREDENTIAL, credential);
        if let Some(reason) = reason {
            json.text(attribute::CAUSE, reason.cause);
            json.text(attribute::REASON, reason.message);
            json.optional_text(attribute::FIX, reason.fix);
        }
        close_record(json);
        span
    }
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
