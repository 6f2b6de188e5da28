//! The part of a box that has the host's files: it reads the box's definition and secrets, delivers them to the
//! supervisor, and opens and closes the run's journal.
#![forbid(unsafe_code)]

pub mod activity;
mod boundary;
mod clerk;
mod definition;
mod desk;
mod farewell;
mod files;
mod follow;
pub mod mint;
mod paths;
pub mod proposals;
mod reload;
mod run;
mod secrets;
mod services;
pub mod ship;
pub mod trust;
mod versions;
mod watch;
mod watchdog;
pub mod web;
mod workload;

pub use boundary::Ceiling;
pub use definition::{Definition, Texts};
pub use desk::Desk;
pub use files::{load, open_in_root};
pub use paths::Paths;
pub use run::{Keeper, Watched};
pub use secrets::{Secrets, read as read_secret, read_lines as read_secret_lines};
pub use watch::MountWatch;
pub use workload::{Freeze, Joining, Welcome, Workload};
