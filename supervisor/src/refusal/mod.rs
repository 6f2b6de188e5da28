//! Every way in which a connection or request goes no further, in the words that the workload and the journal get.

mod budget;
mod credential;
mod failure;
mod guard;
mod signing;

use std::sync::Arc;

use config::Denial;
use http::StatusCode;
use records::{Decision, Reason, Request, Verdict};
use rustix::io::Errno;

pub use self::failure::{CLOSED, DECLINED, source_of, tls_error};
use crate::limits;

const SEND_TLS_OR_HTTP: &str = "for another protocol, give the endpoint `protocol: tcp` and no request rules";

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub cause: &'static str,
    pub rule: Option<String>,
    /// All that deny it, where more than one does.
    pub rules: Box<[Arc<str>]>,
    pub message: String,
    pub fix: Option<String>,
    /// In seconds, for what is over a budget.
    pub retry_after: Option<u32>,
    /// What a direct `connect()` would have failed with.
    pub errno: Option<Errno>,
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        let rule = denial.rule().map(str::to_owned);
        Self {
            rule,
            rules: denial.rules().into(),
            ..Self::denied(denial.cause().as_str(), denial.to_string(), denial.fix())
        }
    }
}

/// Denials that no rule of the policy makes.
impl Refusal {
    pub fn too_many_connections() -> Self {
        let message = format!("the connection is denied: the box already has {} open", limits::CONNECTIONS);
        Self::denied("limit", message, "close connections that are no longer used")
    }

    pub fn no_stand_in() -> Self {
        let message = format!(
            "the connection is denied: its name is not a valid host name, or this run has looked up too many \
             (at most {} that the policy names, and {} others)",
            limits::NAMES,
            limits::UNLISTED_NAMES
        );
        Self::denied("limit", message, "check the name, add it to policy.yaml, and restart the container")
    }

    pub fn head_too_large(place: &str) -> Self {
        let (kib, headers) = (limits::HEAD_BYTES / 1024, limits::HEADERS);
        let message = format!("a request to {place} is denied: its head is over {kib} KiB or {headers} headers");
        Self::denied("limit", message, "have the client send fewer or shorter headers")
    }

    pub fn server_name_disagrees(place: &str, server_name: Option<&str>) -> Self {
        let asked = server_name.unwrap_or("no name");
        Self::disagrees(format!("the connection to {place} is denied: its TLS hello asks for {asked}"))
    }

    /// The header's value stays out of the message, as every header's does.
    pub fn host_disagrees(place: &str) -> Self {
        Self::disagrees(format!(
            "a request to {place} is denied: its Host or URL does not name just that host and port"
        ))
    }

    pub fn unreadable_opening(place: &str) -> Self {
        let message = format!("the connection to {place} is denied: it starts like TLS or HTTP, but is malformed");
        Self::denied("malformed_opening", message, SEND_TLS_OR_HTTP)
    }

    pub fn not_http(place: &str) -> Self {
        let message = format!("the connection to {place} is denied: it is inspected, and what was sent is not HTTP");
        Self::denied("not_http", message, SEND_TLS_OR_HTTP)
    }

    pub fn malformed_url(place: &str) -> Self {
        let message = format!("a request to {place} is denied: its URL holds a character that a URL may not");
        Self::denied("malformed_target", message, "percent-encode the URL, as in %22 for `\"` and %3E for `>`")
    }

    pub fn connect_method(place: &str) -> Self {
        let message = format!("CONNECT on {place} is denied: what follows it could not be inspected");
        Self::denied("connect_method", message, "connect straight to the host, without a proxy")
    }

    pub fn transfer_coding(place: &str) -> Self {
        let message = format!("a request to {place} is denied: servers differ on where its body would end");
        Self::denied("transfer_coding", message, "send Content-Length, or just `Transfer-Encoding: chunked`")
    }

    pub fn secret_unusable((fault, fix): (String, String)) -> Self {
        Self::denied("credential_unusable", format!("the connection is denied: {fault}"), fix)
    }

    pub fn now_inspected(place: &str) -> Self {
        let message = format!("the tunnel to {place} is denied: its requests must now be inspected");
        Self::denied("now_inspected", message, "connect again")
    }

    /// The same refusal, of a connection that an earlier policy allowed.
    pub fn of_open_connection(self) -> Self {
        Self { message: format!("an open connection was ended, as the policy changed: {}", self.message), ..self }
    }

    pub fn malformed_frame(place: &str) -> Self {
        let message = format!("the WebSocket to {place} is denied: servers differ on how to read one of its frames");
        Self::denied("malformed_frame", message, "have the client keep to RFC 6455, without extensions")
    }

    fn disagrees(message: String) -> Self {
        Self::denied("name_mismatch", message, "look up the name that the request is for, and allow it in policy.yaml")
    }

    fn denied(cause: &'static str, message: String, fix: impl Into<String>) -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            cause,
            rule: None,
            message,
            fix: Some(fix.into()),
            rules: Box::default(),
            errno: None,
            retry_after: None,
        }
    }
}

impl Refusal {
    pub fn decision<'a>(&'a self, request: Option<Request<'a>>) -> Decision<'a> {
        let verdict = if self.status == StatusCode::BAD_GATEWAY { Verdict::Failed } else { Verdict::Denied };
        Decision {
            verdict,
            request,
            rule: self.rule.as_deref(),
            other_rules: &self.rules,
            credential: None,
            reason: Some(self.reason()),
        }
    }

    pub fn reason(&self) -> Reason<'_> {
        Reason { cause: self.cause, message: &self.message, fix: self.fix.as_deref() }
    }
}
