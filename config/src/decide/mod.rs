//! The three decisions, in the order that they are made: a connection, its addresses, its requests.

pub(crate) mod address;
mod connect;
mod denial;
mod dialect;
mod explain;
mod judge;
mod outranked;
pub(crate) mod read;
pub mod recall;
mod request;
mod socket;

use std::{net::IpAddr, sync::Arc};

use http::HeaderMap;
use smallvec::SmallVec;

pub(crate) use connect::connect;
pub use denial::{Cause, Denial};
pub use dialect::{Answer, Dialect};
pub use judge::Allowed;
pub use read::Appetite;
pub use request::{Request, Ruling};
pub use socket::Begun;

use crate::{
    Host, Target,
    policy::{endpoint::Endpoint, group::Group},
};

/// Leave for one program to connect to one host and port. It does not borrow the policy.
#[derive(Clone, Debug)]
pub struct Grant {
    host: Host,
    port: u16,
    /// Every group of endpoints that matches, by [`Handling`] and then by rule. Never empty.
    groups: SmallVec<[Arc<Group>; 4]>,
    /// Whether these are true of some group.
    has_paths: bool,
    is_mixed: bool,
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
    /// Whether request rules apply, so that each request needs a [`ruling`](Self::ruling).
    pub fn inspects(&self) -> bool {
        self.groups[0].rest.is_some()
    }

    /// Whether a ruling can depend on the request's path.
    pub fn reads_paths(&self) -> bool {
        self.groups.iter().any(|group| group.reads_paths)
    }

    /// Whether an endpoint says `tls: skip`. Never true of a grant that inspects.
    pub fn skips_tls(&self) -> bool {
        self.prevailing().any(|endpoint| endpoint.skips_tls)
    }

    /// Whether an endpoint says `protocol: tcp`. Never true of a grant that inspects.
    pub fn is_raw_tcp(&self) -> bool {
        self.prevailing().any(|endpoint| endpoint.raw_tcp)
    }

    /// Whether each endpoint that leaves the connection untouched says `allow_uninspected_credentials: true`.
    pub fn forgoes_credentials(&self) -> bool {
        (self.skips_tls() || self.is_raw_tcp()) && self.prevailing().all(|endpoint| endpoint.forgoes_credentials)
    }

    /// What the first live endpoint that holds this target says of `credential_signing`, if any says something.
    pub fn signing(&self, target: &Target) -> Option<&crate::Signing> {
        let holds = |group: &Group| group.rest.is_none() || group.holding(target.decoded_path()).next().is_some();
        let signs = |group: &&Arc<Group>| group.signing.is_some() && group.expired.is_none() && holds(group);
        self.groups.iter().find(signs)?.signing.as_ref()
    }

    /// Whether some endpoint has `credential_signing`.
    pub fn signs(&self) -> bool {
        self.groups.iter().any(|group| group.signing.is_some())
    }

    /// The key of the deciding rule: of those that inspect, if any do, the first in alphabetical order.
    pub fn rule(&self) -> &str {
        &self.groups[0].rule
    }

    /// Where more than one rule admits the connection, all of them.
    pub fn rules(&self) -> Vec<Arc<str>> {
        judge::several(self.groups.iter().filter(|group| group.expired.is_none()).map(|group| &group.rule))
    }

    /// Decides an address that the host resolved to.
    ///
    /// An address that passes is good for every request that this grant allows, before or after: it fits the
    /// `allowed_ips` of each endpoint that could lend its allows.
    pub fn check_address(&self, address: IpAddr) -> Result<(), Denial> {
        address::check(self, address.to_canonical())
    }

    /// Decides a request that has no headers and no body.
    pub fn request(&self, method: &str, target: &Target) -> Result<Allowed, Denial> {
        self.ruling(Request { method, target, headers: &HeaderMap::new(), upgrades: false }, &[]).verdict
    }

    /// The endpoints that set how the connection is handled.
    fn prevailing(&self) -> impl Iterator<Item = &Endpoint> {
        let handling = Handling::of(&self.groups[0]);
        self.groups
            .iter()
            .map(|group| -> &Endpoint { group })
            .take_while(move |endpoint| Handling::of(endpoint) == handling)
    }

    /// `host:port`.
    pub fn authority(&self) -> String {
        self.host.with_port(self.port)
    }
}
