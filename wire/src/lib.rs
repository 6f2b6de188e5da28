//! The messages that the parts of a box exchange, and the socket pairs that carry them.
#![forbid(unsafe_code)]

mod channel;
mod message;
mod secret;

pub use channel::{Channel, Received, is_hang_up};
pub use message::*;
pub use secret::Secret;
