//! What each part may say to another. A variant's comment lists the descriptors that travel with it.

use std::net::{Ipv4Addr, SocketAddr};

use records::{Action, Event, Limits, Progress, attribute};
use serde::{Deserialize, Serialize};

use crate::Secret;

/// The box's resolver, on port 53 of the workload's loopback.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

/// Names one held `connect()` until it is settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

/// The program that called `connect()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    /// As the host sees it.
    pub pid: u32,
    /// Real paths in the container: the caller's executable, then its ancestors', nearest first.
    pub programs: Vec<String>,
}

/// From the netfence to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromNetfence {
    /// Always first. Descriptors: the resolver's UDP socket and TCP listener, inside the fenced namespace; in a box
    /// with targets, then the listener for the workload's own signals.
    Resolver,
    /// A TCP `connect()` to an address outside loopback is held until a [`ToNetfence`] answers it.
    Connect { call: CallId, caller: Caller, destination: SocketAddr, blocking: bool },
    /// A signal waits for this call, so its answer must not wait for the server. May be repeated.
    Interrupted { call: CallId },
    /// Follows an `Accept`. Descriptor: the far end of the workload's connection, non-blocking.
    Connected { call: CallId },
    /// Follows an `Accept` when the caller is gone or its socket could not be connected.
    Abandoned { call: CallId },
    /// Answers each [`ToNetfence::Sockets`], in order. Descriptors: an IPv4 and an IPv6 TCP socket of the fenced
    /// namespace, non-blocking and unconnected; fewer if they cannot be made.
    Sockets,
    /// Answers each [`ToNetfence::Executable`], in order. Descriptor: the file, if it can be read.
    Executable,
}

/// From the supervisor to the netfence.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToNetfence {
    Accept {
        call: CallId,
    },
    /// The `connect()` fails with this error.
    Fail {
        call: CallId,
        errno: i32,
    },
    /// Asks for the means to reach a server of the workload's.
    Sockets,
    /// Asks for one of the [`Caller::programs`] of a call that is still held.
    Executable {
        call: CallId,
        index: usize,
    },
}

/// A policy as the keeper read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySource {
    pub text: String,
    /// Paths that the policy names, each with the different real path that it has in the container.
    pub links: Vec<(String, String)>,
}

impl PolicySource {
    /// The record of its coming into force.
    pub fn recorded_as(&self, action: Action, hash: &str) -> Event {
        let links = self.links.iter().flat_map(|(link, real)| [link.clone(), real.clone()]);
        Event::new(action).with(attribute::POLICY, hash).with(attribute::LINKS, Vec::from_iter(links))
    }
}

/// From the keeper to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum FromKeeper {
    /// The value of `[credentials.NAME]`. Each arrives before `Begin`, and again when it changes.
    Credential {
        name: String,
        #[serde(with = "crate::secret")]
        value: Secret,
    },
    /// `USER:PASSWORD` for `[upstream] proxy`, before `Begin`.
    ProxySecret(#[serde(with = "crate::secret")] Secret),
    /// The PEM chain and key of `[upstream.client_certificates.NAME]`, before `Begin`.
    ClientCertificate {
        name: String,
        chain: Vec<u8>,
        #[serde(with = "crate::secret")]
        key: Secret,
    },
    /// Ends the set-up. `links` are those of the first policy. `roots` is PEM: the host's roots, then `[upstream] ca_files`.
    /// Descriptor: the first segment of decisions, open for appending.
    Begin {
        links: Vec<(String, String)>,
        #[serde(with = "serde_bytes")]
        roots: Vec<u8>,
        limits: Limits,
    },
    /// Decisions are to go on in the segment of this number. Descriptor: that file, open for appending.
    Segment(u32),
    /// Whether retention is unable to make room, so that no decision can be recorded.
    JournalFull(bool),
    /// A policy to replace the one in force. `note` names what of it needs a restart.
    Reload { policy: PolicySource, note: Option<String> },
    /// A change to the box's files is not taken up, for this reason.
    Declined(String),
    /// Asks for a [`ToKeeper::Pong`].
    Ping,
    /// Descriptor: the `hosts` that the engine has made for a pod's container.
    Hosts,
    /// How the proposal with this number now stands.
    Answer(usize, Answer),
}

/// From the supervisor to the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToKeeper {
    /// The set-up is accepted, and requests will be served.
    Ready,
    Pong,
    /// The supervisor is about to exit for this reason.
    Failed(String),
    /// For the keeper to record.
    Event(Event),
    /// How far the decisions have been written, for the keeper to sign.
    Written(Progress),
    /// The workload has ended, and this much was denied.
    Denials(Denials),
    /// What a program posted to `policy.local`, unchecked. Numbers count from 0.
    Proposal {
        number: usize,
        program: String,
        json: String,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Denials {
    /// The first few different ones, and how often each happened.
    pub first: Vec<(String, u64)>,
    pub others: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub id: String,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Pending,
    /// Follows the `Reload` that has its rules.
    Approved,
    Rejected(String),
}
