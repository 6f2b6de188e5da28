//! Reads a box's two files, `policy.yaml` and `box.toml`, and decides connections and requests. Does no I/O.
//!
//! ```
//! use agent_box_config::{Policy, Target};
//!
//! let policy = Policy::parse(
//!     "version: 1
//! network_policies:
//!   github:
//!     endpoints: [{ host: api.github.com, port: 443, access: read-only }]
//!     binaries: [{ path: /usr/bin/curl }]",
//! )?;
//! let grant = policy.connect(&["/usr/bin/curl".into()], &"api.github.com".parse()?, 443)?;
//! assert_eq!(grant.request("GET", &Target::parse("/zen")?)?.rule(), "github");
//! assert!(grant.request("POST", &Target::parse("/gists")?).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod action;
pub mod amend;
mod box_config;
mod decide;
mod error;
mod glob;
mod host;
pub mod model;
mod name;
mod policy;
pub mod presets;
mod target;
mod text;
pub mod warnings;

pub use box_config::Activity;
pub use box_config::Records;
pub use box_config::minted;
pub use box_config::{
    BoxConfig, ClientCertificate, Credential, Destination, Ingress, Kubernetes, Proxy, SecretSource, Sockets, Upstream,
};
pub use box_config::{Collector, Include, RECEIVER, Sink, Telemetry};
pub use box_config::{Commands, Habits, SecretCommand};
pub use box_config::{Position, fill_in};
pub use decide::{Allowed, Answer, Appetite, Begun, Cause, Denial, Dialect, Grant, Request, Ruling, recall};
pub use error::{Error, Invalid};
pub use host::{Host, HostName};
pub use name::{BoxName, SecretName};
pub use policy::signing::{Payload, Signing};
pub use policy::{Budget, DENY_ALL, Digest, Filesystem, Policy, RunAs};
pub use target::Target;
pub use text::{MAX_FILE_BYTES, decode, printable};
