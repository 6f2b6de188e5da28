//! The journal of a run: hash-chained OTLP JSON lines whose log records carry OCSF events.
//!
//! Writing: `decision` and `event` say what can be recorded, and `render` turns it into bytes. The supervisor's `journal`
//! and the keeper's `book` append them to a `stream` through a `writer`, which extends its `chain`.
//! Keeping: `seal` signs, `retention` and `counts` apply the `limits`, and `verify` checks it all.
//! Reading: `reader` finds the lines, `entry` parses them, `tail` finds the last, and a `cursor` takes them as they are.
//! `scan` reads the attributes of many, fast.
#![forbid(unsafe_code)]

pub mod attribute;
mod book;
mod chain;
mod counts;
mod cursor;
mod decision;
mod entry;
mod event;
mod journal;
mod limits;
mod otlp;
mod reader;
mod render;
mod retention;
pub mod scan;
mod seal;
mod stream;
mod tail;
pub mod transcode;
mod verify;
mod writer;

pub use book::{Book, amend, is_open, recover};
pub use cursor::{Batch, Cursor};
pub use decision::{Connection, Decision, Pod, Reason, Request, RunInfo, Verdict, Visitor};
pub use entry::Entry;
pub use event::{Action, Event, Field};
pub use journal::Journal;
pub use limits::Limits;
pub use otlp::MAX_VALUE_BYTES;
pub use reader::{Damage, DamageKind, Item, Reader};
pub use render::{Ending, Parent, Span, Subject};
pub use retention::{Swept, sweep, sweep_idle};
pub use seal::{Checkpoint, Key, PublicKey, State};
pub use stream::{Segment, Stream, is_live, segments, sorted_children};
pub use tail::latest;
pub use verify::{BoxCheck, RunCheck, verify};
pub use writer::Progress;
