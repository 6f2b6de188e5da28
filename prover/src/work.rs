//! The limit on a proof's work, and what leaves it undecided.

use std::cell::{Cell, OnceCell};

/// In steps of an automaton, or their like. It is a count and no time, so every machine gives the same answer.
pub const WORK_LIMIT: usize = 400_000_000;

/// Why a search ends early.
pub enum Stop {
    Found,
    Exhausted,
}

pub type Flow<T = ()> = Result<T, Stop>;

#[derive(Default)]
pub struct Work {
    spent: Cell<usize>,
    doubt: OnceCell<String>,
}

impl Work {
    pub fn spend(&self, steps: usize) -> Flow {
        self.spent.update(|spent| spent.saturating_add(steps));
        if self.spent.get() > WORK_LIMIT { self.give_up() } else { Ok(()) }
    }

    pub fn give_up<T>(&self) -> Flow<T> {
        self.doubt(|| {
            let fix = "use fewer globs that overlap on one host, such as `/**/a/**` beside `/**/b/**`";
            format!("it takes more than the limit of {WORK_LIMIT} steps; {fix}")
        });
        Err(Stop::Exhausted)
    }

    /// Notes that some case went unexamined. The search goes on, as it may yet find a witness.
    pub fn doubt(&self, why: impl FnOnce() -> String) {
        self.doubt.get_or_init(|| config::printable(&why()));
    }

    pub fn into_doubt(self) -> Option<String> {
        self.doubt.into_inner()
    }
}
