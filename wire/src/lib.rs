//! The messages that the parts of a box exchange, and the socket pairs that carry them.
#![forbid(unsafe_code)]

mod activity;
mod channel;
mod message;
mod ready;
mod secret;
mod ward;

pub use activity::{Activity, ProgramStart, Stdio};
pub use channel::{Channel, Received, is_hang_up};
pub use message::*;
pub use ready::is_readable;
pub use secret::Secret;
pub use ward::Ward;
