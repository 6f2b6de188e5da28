//! `http://policy.local`, where the workload reads its policy and asks for more. The keeper alone answers a proposal.

mod denials;

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use config::amend::Proposal;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use records::{Action, Event};
use rustix::io::Errno;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::timeout;
use wire::{Answer, CallId, Caller, Stage, ToKeeper, ToNetfence};

use crate::Supervisor;
use crate::connection::HTTP_PORT;
use crate::gauge::{Gauge, Held};
pub use denials::Denials;

/// Proposals in one run, with those that are refused.
const PROPOSALS: usize = 256;
/// Open connections. Further ones fail.
const CONNECTIONS: usize = 128;
const IDLE: Duration = Duration::from_secs(90);
/// In seconds, by default and at most.
const WAIT: (u64, u64) = (60, 300);

type Reply = Response<Full<Bytes>>;

#[derive(Default)]
pub struct Local {
    /// The programs whose connections the netfence is to hand over.
    admitted: RefCell<HashMap<CallId, (String, Held)>>,
    /// The keeper's last word on each proposal, by its number.
    answers: RefCell<Vec<Option<Answer>>>,
    has_news: Notify,
    open: Gauge,
}

impl Local {
    pub fn admit(&self, call: CallId, caller: Caller) -> ToNetfence {
        let Some(slot) = self.open.hold_within(CONNECTIONS) else {
            return ToNetfence::Fail { call, errno: Errno::MFILE.raw_os_error() };
        };
        self.admitted.borrow_mut().insert(call, (caller.programs.into_iter().next().unwrap_or_default(), slot));
        ToNetfence::Accept { call }
    }

    pub fn hear(&self, number: usize, answer: Answer) {
        if let Some(last) = self.answers.borrow_mut().get_mut(number) {
            *last = Some(answer);
        }
        self.has_news.notify_waiters();
    }

    fn number_of(&self, id: &str) -> Option<usize> {
        self.answers.borrow().iter().position(|answer| answer.as_ref().is_some_and(|answer| answer.id == id))
    }

    async fn until(&self, number: usize, is_enough: impl Fn(&Answer) -> bool) -> Answer {
        loop {
            let answer = self.answers.borrow()[number].clone();
            match answer.filter(&is_enough) {
                Some(answer) => return answer,
                None => self.has_news.notified().await,
            }
        }
    }
}

/// Such a connection is neither decided nor recorded, since nothing leaves by it.
pub fn is_at(supervisor: &Supervisor, destination: SocketAddr) -> bool {
    destination.port() == HTTP_PORT && supervisor.names.host_at(destination.ip()).is_policy_local()
}

/// Serves a call that was admitted, or with no `socket` forgets it.
pub fn start(supervisor: &Rc<Supervisor>, call: CallId, socket: Option<OwnedFd>) {
    let visitor = supervisor.local.admitted.borrow_mut().remove(&call);
    if let (Some(visitor), Some(Ok(client))) = (visitor, socket.map(|socket| TcpStream::from_std(socket.into()))) {
        spawn_local(serve(supervisor.clone(), visitor, client));
    }
}

async fn serve(supervisor: Rc<Supervisor>, (program, _slot): (String, Held), client: TcpStream) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(route(&supervisor, &program, request).await) });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
    let _ = server.serve_connection(TokioIo::new(client), service).await;
}

async fn route(supervisor: &Supervisor, program: &str, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let number = |name: &str, default: u64| {
        let mut pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(key, _)| key == name).map_or(Ok(default), |(_, value)| value.parse())
    };
    let (Ok(last), Ok(seconds)) = (number("last", 10), number("timeout", WAIT.0)) else {
        return fault(StatusCode::BAD_REQUEST, "`last` and `timeout` take whole numbers");
    };
    let segments: Vec<&str> = head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
    match (&head.method, &segments[..]) {
        (&Method::GET | &Method::HEAD, []) => reply(StatusCode::OK, "text/plain", include_str!("page.txt").into()),
        (&Method::GET, ["v1", "policy", "current"]) => {
            reply(StatusCode::OK, "application/yaml", supervisor.policy.text().to_string())
        }
        (&Method::GET, ["v1", "denials"]) => json(StatusCode::OK, &denials::list(supervisor, last as usize)),
        (&Method::POST, ["v1", "proposals"]) => propose(supervisor, program, body).await,
        (&Method::GET, ["v1", "proposals", id]) => state(supervisor, id, None).await,
        (&Method::GET, ["v1", "proposals", id, "wait"]) => state(supervisor, id, Some(seconds.min(WAIT.1))).await,
        _ => fault(StatusCode::NOT_FOUND, "there is no such method and path; http://policy.local lists them"),
    }
}

async fn propose(Supervisor { local, recorder, .. }: &Supervisor, program: &str, mut body: Incoming) -> Reply {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return fault(StatusCode::BAD_REQUEST, "the body broke off") };
        let data = frame.into_data().unwrap_or_default();
        // What passes the limit is read all the same: a client that is still sending does not look at its answer.
        bytes.extend(data.iter().take(Proposal::MAX_BYTES + 1 - bytes.len()));
    }
    let number = local.answers.borrow().len();
    if number <= PROPOSALS {
        local.answers.borrow_mut().push(None);
    }
    if number >= PROPOSALS {
        let why = format!("this run has made its {PROPOSALS} proposals, and no further one is taken");
        if number == PROPOSALS {
            recorder.event(Event::new(Action::Proposal).refused(&why));
        }
        return fault(StatusCode::TOO_MANY_REQUESTS, &why);
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut json = recorder.mask(&text).into_owned();
    // A mask must not make what was cut look whole.
    if bytes.len() > Proposal::MAX_BYTES {
        json = format!("{json:width$}", width = bytes.len());
    }
    let program = recorder.mask(program).into_owned();
    recorder.tell(ToKeeper::Proposal { number, program, json });
    let answer = local.until(number, |_| true).await;
    let status =
        if matches!(answer.stage, Stage::Rejected(_)) { StatusCode::BAD_REQUEST } else { StatusCode::ACCEPTED };
    self::json(status, &describe(answer))
}

async fn state(supervisor: &Supervisor, id: &str, seconds: Option<u64>) -> Reply {
    let local = &supervisor.local;
    let Some(number) = local.number_of(id) else {
        return fault(StatusCode::NOT_FOUND, "this run has no such proposal; use the `id` that posting it gave");
    };
    let mut timed_out = None;
    if let Some(seconds) = seconds {
        let decided = local.until(number, |answer| answer.stage != Stage::Pending);
        timed_out = timeout(Duration::from_secs(seconds), decided).await.err();
    }
    let mut state = describe(local.until(number, |_| true).await);
    if timed_out.is_some() {
        state["timed_out"] = true.into();
    }
    json(StatusCode::OK, &state)
}

/// The keeper says `Approved` only after it has sent the policy.
fn describe(Answer { id, stage }: Answer) -> Value {
    match stage {
        Stage::Pending => json!({ "id": id, "status": "pending" }),
        Stage::Approved => json!({ "id": id, "status": "approved", "policy_reloaded": true }),
        Stage::Rejected(reason) => json!({ "id": id, "status": "rejected", "rejection_reason": reason }),
    }
}

fn fault(status: StatusCode, why: &str) -> Reply {
    json(status, &json!({ "error": format!("agent-box: {why}") }))
}

fn json(status: StatusCode, value: &Value) -> Reply {
    reply(status, "application/json", format!("{value}\n"))
}

fn reply(status: StatusCode, kind: &'static str, body: String) -> Reply {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let headers = [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
