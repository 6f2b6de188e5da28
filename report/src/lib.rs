//! Answers questions from a box's journal, in memory that does not grow with it.
//!
//! `history` reads the runs, and `decision` turns a record into what `config` decides on. On those stand `replay`,
//! `suggest`, and the report: `tally` counts, `findings` and `pace` judge, `text` and `html` show.
#![forbid(unsafe_code)]

mod decision;
mod drift;
mod findings;
mod history;
mod html;
mod model;
mod pace;
mod replay;
mod suggest;
mod tally;
mod text;
mod timeline;
mod window;

pub use drift::drift;
pub use findings::examine;
pub use history::History;
pub use html::html;
pub use model::{BoxReport, Finding, Kind, Report};
pub use replay::{Replay, replay};
pub use suggest::{Suggestion, suggest};
pub use window::Window;
