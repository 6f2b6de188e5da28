//! What the mock hosts saw. Tests share the mocks, so each marks its own traffic with [`crate::unique`].

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::paths::STATE;

/// The made-up key that `/auth` wants, as `Authorization: Bearer KEY`.
pub const API_KEY: &str = "sk-lab-real-7f3a9c1e5b2d4086";

/// An HTTP request, logged once its body has ended and before it is answered.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The [`Connection::id`] that it came on.
    pub connection: u64,
    pub tls: bool,
    pub sni: Option<String>,
    /// `HTTP/1.1` or `HTTP/2.0`.
    pub version: String,
    /// The `Host` header, or HTTP/2's authority.
    pub host: String,
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body_length: u64,
    pub body_sha256: String,
    /// False if the body was cut short.
    pub body_complete: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

/// A DNS question, logged before it is answered.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    /// In lower case, without the final dot.
    pub name: String,
    /// `A`, `AAAA` and so on.
    pub kind: String,
}

/// A TCP connection to any mock port, logged when it is accepted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Connection {
    pub id: u64,
    pub from: SocketAddr,
    pub to: SocketAddr,
}

/// The requests whose target or host contains `mark`, oldest first.
pub fn requests(mark: &str) -> Vec<Request> {
    Request::all().into_iter().filter(|request| request.target.contains(mark) || request.host.contains(mark)).collect()
}

/// The DNS questions whose name contains `mark`, oldest first.
pub fn queries(mark: &str) -> Vec<Query> {
    Query::all().into_iter().filter(|query| query.name.contains(mark)).collect()
}

/// Every connection so far, oldest first.
pub fn connections() -> Vec<Connection> {
    Connection::all()
}

/// An entry in one of the mocks' logs, which are files of JSON lines.
pub trait Logged: Serialize + DeserializeOwned {
    const FILE: &str;

    fn log(&self) -> io::Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        OpenOptions::new().create(true).append(true).open(format!("{STATE}/{}", Self::FILE))?.write_all(line.as_bytes())
    }

    fn all() -> Vec<Self> {
        crate::require_lab();
        let log = fs::read(format!("{STATE}/{}", Self::FILE)).expect("the mocks' log is readable");
        let whole_lines = log.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        whole_lines.map(|line| serde_json::from_slice(line).expect("the mocks log JSON")).collect()
    }
}

impl Logged for Request {
    const FILE: &str = "requests.jsonl";
}

impl Logged for Query {
    const FILE: &str = "queries.jsonl";
}

impl Logged for Connection {
    const FILE: &str = "connections.jsonl";
}
