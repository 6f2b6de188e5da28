//! The way out: `resolver` finds addresses, `dial` checks them and connects, `pool` reuses connections.

mod dial;
mod pool;
mod resolver;

pub use dial::Dialler;
pub use pool::{Lease, Pool, Route};
pub use resolver::Resolver;
