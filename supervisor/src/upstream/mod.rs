//! The way out: `resolver` finds addresses, `dial` checks them and connects, directly or by the `proxy`, and `tls`
//! verifies the server. A `route` sends requests over connections that it `open`s or finds in the `pool`, each in the
//! HTTP `version` that the server speaks.

mod dial;
mod open;
mod pool;
mod proxy;
mod renew;
mod resolver;
mod route;
mod tls;
mod upload;
mod version;

pub use dial::{Dialled, Dialler};
pub use pool::{Lease, Pool};
pub use proxy::Proxy;
pub use resolver::Resolver;
pub use route::Route;
pub use tls::{Identity, Tls};
pub use upload::Upload;
