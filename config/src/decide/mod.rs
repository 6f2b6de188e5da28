//! The three decisions, in the order that they are made: a connection, its addresses, its requests.

mod address;
mod connect;
mod denial;
mod request;

use std::{net::IpAddr, sync::Arc};

use smallvec::SmallVec;

pub(crate) use connect::connect;
pub use denial::{Cause, Denial};
pub use request::Allowed;

use crate::{Host, Target, policy::endpoint::Endpoint};

/// Leave for one program to connect to one host and port. It does not borrow the policy.
#[derive(Clone, Debug)]
pub struct Grant {
    host: Host,
    port: u16,
    /// Every endpoint that matches, by [`Handling`] and then by rule. Never empty.
    endpoints: SmallVec<[Arc<Endpoint>; 4]>,
}

/// What an endpoint asks for a connection. When several match, the earliest variant prevails.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Handling {
    Inspect,
    Untouched,
    Tunnel,
}

impl Handling {
    fn of(endpoint: &Endpoint) -> Self {
        match endpoint.rest {
            Some(_) => Self::Inspect,
            None if endpoint.raw_tcp || endpoint.skips_tls => Self::Untouched,
            None => Self::Tunnel,
        }
    }
}

impl Grant {
    /// Whether request rules apply, so that each request needs [`request`](Self::request).
    pub fn inspects(&self) -> bool {
        self.endpoints[0].rest.is_some()
    }

    /// Whether an endpoint says `tls: skip`. Never true of a grant that inspects.
    pub fn skips_tls(&self) -> bool {
        self.prevailing().any(|endpoint| endpoint.skips_tls)
    }

    /// Whether an endpoint says `protocol: tcp`. Never true of a grant that inspects.
    pub fn is_raw_tcp(&self) -> bool {
        self.prevailing().any(|endpoint| endpoint.raw_tcp)
    }

    /// The key of the deciding rule: of those that inspect, if any do, the first in alphabetical order.
    pub fn rule(&self) -> &str {
        &self.endpoints[0].rule
    }

    /// Decides an address that the host resolved to.
    ///
    /// An address that passes is good for every request that this grant allows, before or after: it fits the
    /// `allowed_ips` of each endpoint that could lend its allows.
    pub fn check_address(&self, address: IpAddr) -> Result<(), Denial> {
        address::check(self, address.to_canonical())
    }

    /// Decides a request. A grant that does not inspect allows them all.
    pub fn request(&self, method: &str, target: &Target) -> Result<Allowed, Denial> {
        request::judge(self, method, target)
    }

    /// The endpoints that set how the connection is handled.
    fn prevailing(&self) -> impl Iterator<Item = &Endpoint> {
        let handling = Handling::of(&self.endpoints[0]);
        self.endpoints.iter().map(Arc::as_ref).take_while(move |endpoint| Handling::of(endpoint) == handling)
    }

    fn authority(&self) -> String {
        self.host.with_port(self.port)
    }
}
