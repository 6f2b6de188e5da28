//! The span of a decision: how what was decided went.

use std::rc::Rc;
use std::time::SystemTime;

use super::decision::{METHODS, Party, Subject};
use super::{Renderer, nanoseconds};
use crate::attribute;
use crate::decision::{Decision, Verdict};
use crate::event::Action;
use crate::otlp::Json;

/// The caller's span, from its `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    trace: u128,
    span: u64,
}

impl Parent {
    /// As W3C Trace Context has it, which lets later versions add fields.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = header.split(|byte| *byte == b'-');
        let mut field = |digits| {
            let is_hex = |field: &&[u8]| field.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            let field = fields.next().filter(|field| field.len() == digits).filter(is_hex)?;
            u128::from_str_radix(str::from_utf8(field).ok()?, 16).ok()
        };
        let (version, trace, span, _flags) = (field(2)?, field(32)?, field(16)? as u64, field(2)?);
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        (is_known && trace != 0 && span != 0).then_some(Self { trace, span })
    }
}

/// A span that has begun.
pub struct Span {
    trace: u128,
    id: u64,
    parent: Option<Parent>,
    sequence: u64,
    start: SystemTime,
    end: Option<SystemTime>,
    action: Action,
    method: Option<&'static str>,
    verdict: Verdict,
    party: Rc<Party>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ending {
    /// Of the response.
    pub status: Option<u16>,
    /// From the workload and to it: a request's bodies, or all that a tunnel carried.
    pub sent: u64,
    pub received: u64,
    pub has_failed: bool,
}

impl Span {
    /// Fixes its end, for one that is rendered later.
    pub fn ended(self) -> Self {
        Self { end: Some(SystemTime::now()), ..self }
    }

    pub(super) fn ids(&self, json: &mut Json) {
        ids(json, self.trace, self.id);
    }
}

impl Renderer {
    /// The span of the record that has just been opened.
    pub(super) fn span(&self, subject: &Subject, decision: &Decision, start: SystemTime) -> Span {
        // An odd factor gives each record another id, and spreads ids as samplers expect.
        let own = self.seed ^ u128::from(self.sequence.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let parent = decision.request.and_then(|request| request.parent);
        let listed = |method| METHODS.into_iter().find(|known| *known == method).unwrap_or("_OTHER");
        Span {
            trace: parent.map_or(own, |parent| parent.trace),
            id: own as u64,
            parent,
            sequence: self.sequence,
            start,
            end: None,
            action: decision.request.map_or(subject.action, |_| Action::Request),
            method: decision.request.map(|request| listed(request.method)),
            verdict: decision.verdict,
            party: subject.party.clone(),
        }
    }

    pub fn end_span(&mut self, json: &mut Json, span: &Span, ending: Ending) {
        json.truncated = false;
        json.raw("{");
        span.ids(json);
        if let Some(parent) = span.parent {
            json.raw(r#""parentSpanId":""#);
            hex(json, &parent.span.to_be_bytes());
            json.raw(r#"","links":[{"#);
            ids(json, parent.trace, parent.span);
            json.close("}],");
        }
        json.raw(r#""name":""#);
        json.raw(span.method.map_or(span.action.as_str(), |method| if method == "_OTHER" { "HTTP" } else { method }));
        // OpenTelemetry's SERVER and CLIENT.
        json.raw(if span.action == Action::Ingress { r#"","kind":2"# } else { r#"","kind":3"# });
        json.raw(r#","startTimeUnixNano":""#);
        json.digits(nanoseconds(span.start));
        json.raw(r#"","endTimeUnixNano":""#);
        json.digits(nanoseconds(span.end.unwrap_or_else(SystemTime::now).max(span.start)));
        let is_error = ending.has_failed
            || ending.status.is_some_and(|status| status >= 400)
            || matches!(span.verdict, Verdict::Denied | Verdict::Failed);
        json.raw(if is_error { r#"","status":{"code":2},"attributes":["# } else { r#"","attributes":["# });
        self.name(span.sequence);
        json.text(attribute::ID, &self.id);
        json.word(attribute::VERDICT, span.verdict.as_str());
        json.text(attribute::HOST, &span.party.host);
        json.number(attribute::PORT, span.party.port);
        if let Some(status) = ending.status {
            json.number(attribute::STATUS, status);
        }
        json.number(attribute::SENT, ending.sent);
        json.number(attribute::RECEIVED, ending.received);
        super::close_record(json);
    }
}

fn ids(json: &mut Json, trace: u128, span: u64) {
    json.raw(r#""traceId":""#);
    hex(json, &trace.to_be_bytes());
    json.raw(r#"","spanId":""#);
    hex(json, &span.to_be_bytes());
    json.raw(r#"","#);
}

fn hex(json: &mut Json, bytes: &[u8]) {
    let start = json.bytes.len();
    json.bytes.resize(start + bytes.len() * 2, 0);
    hex::encode_to_slice(bytes, &mut json.bytes[start..]).expect("the lengths agree");
}
