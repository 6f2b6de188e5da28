//! Credentials: where they go, what comes back, and where they come from.
mod secrets;

mod binding;
mod echo;
pub mod minted;
mod positions;
mod scrubbing;
