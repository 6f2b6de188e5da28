//! Presets, `init` and `secret`, with real agents and tools against stand-ins for the vendors' servers.

mod author;
mod examples;
mod github;
mod logins;
mod models;
mod packages;
mod process;
mod world;
