//! Receives the workload's own OTLP over HTTP, and passes it to the keeper as lines that are marked as the agent's.

use std::convert::Infallible;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prost::Message;
use records::RunInfo;
use records::transcode::{self, Fault, PartialSuccess, Relay, Signal, Status, to_protobuf};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::gauge::Gauge;
use crate::limits;

/// A request's body, before and after it is decompressed.
const BODY_BYTES: usize = 8 << 20;
/// Requests whose bodies are held at once. Further ones wait.
const REQUESTS: usize = 4;
/// Open connections. Further ones wait.
const CONNECTIONS: usize = 512;
/// For a body to arrive.
const UPLOAD: Duration = Duration::from_secs(10);
/// A silent connection. SDKs export metrics once a minute.
const IDLE: Duration = Duration::from_secs(90);

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

struct Receiver {
    relay: Relay,
    /// Full while the keeper is behind, which holds up the SDK and nothing else.
    keeper: Mutex<pipe::Sender>,
    turns: Semaphore,
}

struct Refused(StatusCode, String);

/// A receiver that has no listener yet.
pub struct Signals(Relay, OwnedFd);

impl Signals {
    /// In `pipe`, each line follows the number of its records.
    pub fn new(run: &RunInfo, pipe: OwnedFd) -> Self {
        Self(Relay::new(run), pipe)
    }

    /// Starts serving on the listener that the netfence made inside the box.
    pub fn start(self, listener: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&listener, true)?;
        let (listener, keeper) = (TcpListener::from_std(listener.into())?, pipe::Sender::from_owned_fd(self.1)?);
        let receiver = Receiver { relay: self.0, keeper: Mutex::new(keeper), turns: Semaphore::new(REQUESTS) };
        spawn_local(accept(Rc::new(receiver), listener));
        Ok(())
    }
}

async fn accept(receiver: Rc<Receiver>, listener: TcpListener) {
    let open = Gauge::default();
    loop {
        match open.hold_within(CONNECTIONS) {
            Some(slot) if let Ok((client, _)) = listener.accept().await => {
                let receiver = receiver.clone();
                spawn_local(async move {
                    let _ = client.set_nodelay(true);
                    let service = service_fn(|request| receiver.answer(request));
                    let mut server = http1::Builder::new();
                    server.timer(TokioTimer::new()).header_read_timeout(IDLE).half_close(true).max_buf_size(64 << 10);
                    let _ = server.serve_connection(TokioIo::new(client), service).await;
                    drop(slot);
                });
            }
            _ => sleep(limits::ACCEPT_PAUSE).await,
        }
    }
}

impl Receiver {
    async fn answer(self: &Rc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let is_json = word(request.headers().get(CONTENT_TYPE)) == JSON;
        let signal = Signal::ALL.into_iter().find(|signal| signal.path() == request.uri().path());
        // A task of its own, so that a client that leaves cannot cancel it in the middle of a line.
        let receiver = self.clone();
        let taken = spawn_local(async move { receiver.take(signal, request).await }).await;
        let (status, body) = match taken.unwrap_or_else(|error| Err(unavailable(&error))) {
            Ok(0) => (StatusCode::OK, if is_json { b"{}".to_vec() } else { Vec::new() }),
            Ok(rejected) if is_json => {
                let key =
                    ["rejectedLogRecords", "rejectedSpans", "rejectedDataPoints"][signal.map_or(0, |it| it as usize)];
                let partial = json!({key: rejected.to_string(), "errorMessage": Relay::rejection()});
                (StatusCode::OK, json!({"partialSuccess": partial}).to_string().into())
            }
            Ok(rejected) => {
                let partial = PartialSuccess { rejected: rejected as i64, error_message: Relay::rejection() };
                (StatusCode::OK, transcode::Response { partial_success: Some(partial) }.encode_to_vec())
            }
            Err(Refused(status, why)) => match format!("agent-box: {why}") {
                message if is_json => (status, json!({"message": message}).to_string().into()),
                message => (status, Status { message, details: Vec::new() }.encode_to_vec()),
            },
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(if is_json { JSON } else { PROTOBUF }));
        headers.extend((status == StatusCode::METHOD_NOT_ALLOWED).then_some((ALLOW, HeaderValue::from_static("POST"))));
        Ok(response)
    }

    /// Returns how many records were left out.
    async fn take(&self, signal: Option<Signal>, request: Request<Incoming>) -> Result<u64, Refused> {
        let (head, body) = request.into_parts();
        let _turn = self.turns.acquire().await;
        // Read first: a client that is still sending does not look at its answer.
        let body = timeout(UPLOAD, read(body)).await.map_err(|error| unavailable(&error))?;
        let refuse = |status, why: &str| Err(Refused(status, why.into()));
        let Some(signal) = signal else {
            return refuse(StatusCode::NOT_FOUND, "post to /v1/traces, /v1/logs or /v1/metrics");
        };
        if head.method != Method::POST {
            return refuse(StatusCode::METHOD_NOT_ALLOWED, "use POST");
        }
        let body = match word(head.headers.get(CONTENT_ENCODING)).as_str() {
            "" | "identity" => body?,
            "gzip" => gunzip(&body?)?,
            _ => return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "compress with gzip, or not at all"),
        };
        let protobuf = match word(head.headers.get(CONTENT_TYPE)).as_str() {
            PROTOBUF => body,
            JSON => {
                let mut protobuf = Vec::new();
                to_protobuf(signal, body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body), &mut protobuf)?;
                protobuf
            }
            _ => return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, &format!("send {PROTOBUF} or {JSON}")),
        };
        let mut keeper = self.keeper.lock().await;
        let relayed = self.relay.lines(signal, &protobuf)?;
        for (line, count) in &relayed.lines {
            keeper.write_all(&[&count.to_le_bytes()[..], line].concat()).await.map_err(|error| unavailable(&error))?;
        }
        Ok(relayed.rejected)
    }
}

/// A header's value without parameters, in lower case.
fn word(value: Option<&HeaderValue>) -> String {
    let text = value.and_then(|value| value.to_str().ok()).unwrap_or_default();
    text.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// What passes the limit is discarded.
async fn read(mut body: Incoming) -> Result<Vec<u8>, Refused> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|error| Refused(StatusCode::BAD_REQUEST, error.to_string()))?.into_data();
        let data = data.unwrap_or_default();
        bytes.extend_from_slice(&data[..data.len().min(BODY_BYTES + 1 - bytes.len())]);
    }
    within_limit(bytes)
}

fn gunzip(gzip: &[u8]) -> Result<Vec<u8>, Refused> {
    let mut bytes = Vec::new();
    let read = MultiGzDecoder::new(gzip).take(BODY_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Refused(StatusCode::BAD_REQUEST, format!("this is not gzip: {error}")))?;
    within_limit(bytes)
}

fn within_limit(bytes: Vec<u8>) -> Result<Vec<u8>, Refused> {
    match bytes.len() > BODY_BYTES {
        true => Err(Fault::TooLarge(format!("a request may take {} MiB", BODY_BYTES >> 20)).into()),
        false => Ok(bytes),
    }
}

fn unavailable(error: &dyn std::error::Error) -> Refused {
    Refused(StatusCode::SERVICE_UNAVAILABLE, format!("the request was not taken: {error}"))
}

impl From<Fault> for Refused {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::TooLarge(limit) => Self(StatusCode::PAYLOAD_TOO_LARGE, format!("{limit}; send less at once")),
            fault => Self(StatusCode::BAD_REQUEST, fault.to_string()),
        }
    }
}
