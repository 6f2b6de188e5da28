//! Drives a supervisor through its channels, as its netfence and keeper do. Nothing here leaves loopback.

mod denials;
mod dns;
mod harness;
mod lifecycle;
