//! Decides, records and relays every connection of a workload, on one thread and without opening a file.
//!
//! A request passes through these modules in order:
//!
//! 1. `dns` answers the workload's lookup with a stand-in address from `names`.
//! 2. `calls` hears of the `connect()` from the netfence; `connection` decides it, and `recorder` writes that down.
//! 3. `tunnel` checks the `opening` bytes and leaves the rest to `relay`. Or `web` terminates TLS as the run's
//!    `authority`, judges each request, spends its `budget`, and has `credentials` swap placeholders.
//! 4. `upstream` resolves, checks, connects and pools.
//!
//! A `reload` judges the `standing` of every open connection again.
//! At any step, a `refusal` tells the workload and the journal why the request goes no further. `ingress` is the way in.
//! At `local`, the workload asks for more.
#![forbid(unsafe_code)]

mod authority;
mod budget;
mod calls;
mod connection;
mod credentials;
mod dns;
mod gauge;
mod ingress;
mod lifecycle;
mod limits;
mod local;
mod memory;
mod names;
mod opening;
mod pins;
mod recorder;
mod refusal;
mod relay;
mod reload;
mod scrub;
mod signals;
mod sigv4;
mod standing;
mod tally;
mod tunnel;
mod upstream;
mod vigil;
mod web;

pub use authority::Authority;
pub use ingress::listen;
pub use lifecycle::{Setup, run};

/// For `fuzz/`.
#[doc(hidden)]
pub mod parsers {
    pub use crate::opening::Opening;
    pub use crate::scrub::coding::{Coding, Decoder};
    pub use crate::scrub::messages::Messages;
    pub use crate::scrub::range::Wish;
    pub use crate::scrub::{Fit, Scrubber, Stream};
    pub use crate::web::frames::{Sink, Source};
    pub use crate::web::resets::Resets;
    pub use crate::web::tools::Sieve;
}

use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixDatagram;

/// The names of the HTTP versions in ALPN.
const HTTP1: &[u8] = b"http/1.1";
const HTTP2: &[u8] = b"h2";

/// What the connections of a run share.
struct Supervisor {
    box_name: String,
    config: config::BoxConfig,
    policy: reload::InForce,
    digests: pins::Digests,
    ledger: Rc<budget::Ledger>,
    netfence: calls::Netfence,
    memory: memory::Memory,
    names: names::Names,
    local: local::Local,
    recorder: Rc<recorder::Recorder>,
    authority: Authority,
    credentials: credentials::Credentials,
    dialler: upstream::Dialler,
    pool: Rc<upstream::Pool>,
    vigil: Rc<vigil::Vigil>,
    /// The workload's connections, open or promised.
    connections: gauge::Gauge,
    /// Connections and requests that may still have data to deliver upstream.
    sending: gauge::Gauge,
}

/// A socket, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// Runs the tasks of HTTP/2 connections on this thread.
#[derive(Clone, Copy)]
struct Spawn;

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawn {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

/// A second handle on a channel's socket, for tokio to say when it is ready. `AsyncFd` cannot be made without `unsafe`.
fn readiness(channel: &impl AsFd) -> io::Result<UnixDatagram> {
    let socket = std::os::unix::net::UnixDatagram::from(channel.as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    UnixDatagram::from_std(socket)
}
