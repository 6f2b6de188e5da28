//! Credentials: where they go, what comes back, and where they come from.
mod secrets;

mod binding;
mod echo;
mod positions;
mod scrubbing;
