//! What a collector's reply means, by OTLP's rules.

use std::io::Read;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use flate2::read::GzDecoder;
use http::header::RETRY_AFTER;
use percent_encoding::percent_decode;
use prost::Message;
use records::transcode::{Response, Status};

use crate::web::Reply;

/// A collector that asks for longer is tried again after this.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq)]
pub enum Answer {
    Taken {
        rejected: u64,
    },
    Later(Option<Duration>),
    TooLarge,
    /// The sender is refused or sent elsewhere, which says nothing against the records.
    TurnedAway,
    Never,
}

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

/// The answer, and the collector's words.
pub fn of_http(reply: &Reply) -> (Answer, String) {
    let pause = reply.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).and_then(|text| {
        let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        text.parse().map(Duration::from_secs).ok().or_else(until)
    });
    let answer = match reply.status.as_u16() {
        200..300 => return taken(&reply.body),
        429 | 502..=504 => later(pause),
        413 => Answer::TooLarge,
        300..=399 | 401 | 403 | 407 => Answer::TurnedAway,
        _ => Answer::Never,
    };
    let message = Status::decode(&reply.body[..]).map(|status| status.message).unwrap_or_default();
    (answer, said(format!("the collector answered {}", reply.status), &message))
}

pub fn of_grpc(reply: &Reply) -> (Answer, String) {
    let field = |name| reply.trailers.get(name).or(reply.headers.get(name)).map(|value| value.as_bytes());
    let Some(code) = field("grpc-status").and_then(|code| str::from_utf8(code).ok()?.parse::<u32>().ok()) else {
        return match of_http(reply) {
            (Answer::Taken { .. }, _) => (Answer::Later(None), "the reply has no gRPC status".into()),
            other => other,
        };
    };
    let pause = field("grpc-status-details-bin").and_then(|details| {
        let details = Status::decode(&BASE64.decode(details).ok()?[..]).ok()?.details;
        let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
        let Delay { seconds, nanos } = RetryInfo::decode(&info.value[..]).ok()?.delay?;
        Some(Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos.into())))
    });
    let answer = match code {
        0 => return taken(&unframe(&reply.body)),
        // CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE, DATA_LOSS
        1 | 4 | 10 | 11 | 14 | 15 => later(pause),
        // RESOURCE_EXHAUSTED
        8 if pause.is_some() => later(pause),
        8 => Answer::TooLarge,
        // PERMISSION_DENIED, UNAUTHENTICATED
        7 | 16 => Answer::TurnedAway,
        _ => Answer::Never,
    };
    let message = percent_decode(field("grpc-message").unwrap_or_default()).decode_utf8_lossy();
    (answer, said(format!("the collector answered gRPC status {code}"), &message))
}

/// No pause at all would be a busy loop.
fn later(pause: Option<Duration>) -> Answer {
    Answer::Later(
        pause.filter(|pause| !pause.is_zero()).map(|pause| pause.clamp(Duration::from_millis(100), LONGEST_PAUSE)),
    )
}

fn taken(body: &[u8]) -> (Answer, String) {
    let partial = Response::decode(body).ok().and_then(|response| response.partial_success).unwrap_or_default();
    let rejected = partial.rejected.try_into().unwrap_or(0);
    (Answer::Taken { rejected }, said("the collector took only a part".into(), &partial.error_message))
}

fn said(what: String, message: &str) -> String {
    if message.is_empty() { what } else { format!("{what}: {message}") }
}

fn unframe(body: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    match body {
        [1, _, _, _, _, gzip @ ..] => drop(GzDecoder::new(gzip).take(1 << 20).read_to_end(&mut message)),
        _ => message.extend(body.iter().skip(5)),
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, headers: &[(&'static str, &str)]) -> Reply {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Reply { status: status.try_into().unwrap(), headers, body: Default::default(), trailers: Default::default() }
    }

    #[test]
    fn only_what_otlp_calls_retryable_is_retried() {
        let retried = |answer: (Answer, String)| answer.0 == Answer::Later(None);
        let statuses: Vec<_> = (200..600).filter(|status| retried(of_http(&reply(*status, &[])))).collect();
        assert_eq!(statuses, [429, 502, 503, 504]);
        let grpc = |code: &u8| of_grpc(&reply(200, &[("grpc-status", &code.to_string())]));
        assert_eq!((0..17).filter(|code| retried(grpc(code))).collect::<Vec<_>>(), [1, 4, 10, 11, 14, 15]);
        assert!(retried(of_grpc(&reply(200, &[]))) && retried(of_grpc(&reply(503, &[]))));
    }

    #[test]
    fn a_pause_is_read_as_seconds_or_a_date_and_bounded() {
        let date = httpdate::fmt_http_date(SystemTime::now() + 10 * LONGEST_PAUSE);
        let (past, longest) = ("Sun, 06 Nov 1994 08:49:37 GMT", Some(LONGEST_PAUSE));
        for (text, pause) in [("7", Some(Duration::from_secs(7))), ("0", None), (&date, longest), (past, None)] {
            assert_eq!(of_http(&reply(429, &[("retry-after", text)])).0, Answer::Later(pause), "{text}");
        }
    }
}
