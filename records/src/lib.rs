//! The journal of a run: OTLP JSON lines whose log records carry OCSF events.
//!
//! Writing: `event` says what can be recorded, `render` and `otlp` turn it into bytes, `journal` appends them.
//! Reading: `reader` finds the lines, `entry` parses them, `tail` finds the last.
#![forbid(unsafe_code)]

mod attribute;
mod entry;
mod event;
mod journal;
mod otlp;
mod reader;
mod render;
mod tail;
pub mod transcode;

pub use entry::Entry;
pub use event::{Action, Connection, Decision, Reason, Reload, Request, RunInfo, Verdict, Visitor};
pub use journal::Journal;
pub use otlp::MAX_VALUE_BYTES;
pub use reader::{Damage, DamageKind, Item, Reader};
pub use render::Subject;
pub use tail::latest;
