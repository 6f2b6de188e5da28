//! What is refused to keep the supervisor itself going.

use h2::Reason;
use http::StatusCode;

use super::Refusal;
use crate::limits;

const HOLD_LESS: &str = "read or close the responses that are open, or send fewer requests at once";

impl Refusal {
    pub fn memory_short() -> Self {
        let mib = limits::BUSY_BYTES >> 20;
        let message = format!("the request is denied: the box's connections already hold {mib} MiB in buffers");
        let (status, retry_after) = (StatusCode::SERVICE_UNAVAILABLE, Some(1));
        Self { status, retry_after, ..Self::denied("limit", message, HOLD_LESS) }
    }

    pub fn memory_full(place: &str) -> Self {
        let mib = limits::FULL_BYTES >> 20;
        let message = format!("the connection to {place} was ended: the box's connections held {mib} MiB in buffers");
        Self::denied("limit", message, HOLD_LESS)
    }

    /// For what the HTTP/2 library turned away, of which it tells only the error code.
    pub fn malformed_http2(place: &str, reason: Reason) -> Self {
        let (kib, streams) = (limits::HEAD_BYTES / 1024, limits::STREAMS);
        let (cause, why, fix) = match reason {
            Reason::ENHANCE_YOUR_CALM => {
                ("limit", "sends a flood of frames or resets".into(), "have the client send fewer".into())
            }
            _ => (
                "malformed_request",
                format!("sends a malformed URL, header, length or frame, or a head over {kib} KiB ({reason:?})"),
                format!("percent-encode the URL, and have the client keep to RFC 9113 and {streams} streams"),
            ),
        };
        Self::denied(cause, format!("HTTP/2 to {place} is denied: the client {why}"), fix)
    }
}
