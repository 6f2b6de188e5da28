//! The one glob engine, for hosts, programs, paths and query values.
//!
//! A glob is a literal prefix and a nondeterministic automaton: state `i` stands before `steps[i]`, and the state
//! after the last step accepts. Matching takes time linear in the text and allocates nothing.

#![allow(missing_docs)]

mod compare;
mod index;
mod parse;

use std::ops::RangeInclusive;

pub(crate) use index::Prefixes;
pub use parse::{Syntax, escape};

const WORDS: usize = 8;

/// The most steps after the literal prefix, so that a set of states fits on the stack.
const MAX_STEPS: usize = WORDS * 64 - 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    prefix: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Reads one character.
    One(Set),
    /// Reads any number of characters.
    Many(Set),
    /// Reads nothing, and makes the next two steps optional as a pair.
    OptionalPair,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Set {
    Char(char),
    AnyBut(Option<char>),
    Class { ranges: Box<[RangeInclusive<char>]>, negated: bool, but: Option<char> },
}

impl Set {
    pub fn contains(&self, c: char) -> bool {
        match self {
            Self::Char(only) => c == *only,
            Self::AnyBut(but) => Some(c) != *but,
            Self::Class { ranges, negated, but } => {
                Some(c) != *but && ranges.iter().any(|range| range.contains(&c)) != *negated
            }
        }
    }
}

pub fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

#[derive(Default)]
struct States([u64; WORDS]);

impl States {
    /// Tells whether the state is new.
    fn insert(&mut self, state: usize) -> bool {
        let new = !self.contains(state);
        self.0[state / 64] |= 1 << (state % 64);
        new
    }

    fn contains(&self, state: usize) -> bool {
        self.0[state / 64] >> (state % 64) & 1 == 1
    }

    fn pop(&mut self) -> Option<usize> {
        let (index, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(index * 64 + bit)
    }
}

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        let Some(rest) = text.strip_prefix(&self.prefix) else { return false };
        match self.steps[..] {
            [] => rest.is_empty(),
            [Step::Many(Set::AnyBut(None))] => true,
            _ => self.run(rest),
        }
    }

    fn run(&self, text: &str) -> bool {
        let mut states = States::default();
        self.enter(0, &mut states);
        for c in text.chars() {
            let mut before = std::mem::take(&mut states);
            while let Some(state) = before.pop() {
                match self.steps.get(state) {
                    Some(Step::One(set)) if set.contains(c) => self.enter(state + 1, &mut states),
                    Some(Step::Many(set)) if set.contains(c) => self.enter(state, &mut states),
                    _ => {}
                }
            }
            if states.0 == [0; WORDS] {
                return false;
            }
        }
        states.contains(self.steps.len())
    }

    /// Adds a state, and all that follow from it without reading.
    fn enter(&self, mut state: usize, states: &mut States) {
        while states.insert(state) {
            match self.steps.get(state) {
                Some(Step::Many(_)) => {}
                Some(Step::OptionalPair) => self.enter(state + 3, states),
                Some(Step::One(_)) | None => return,
            }
            state += 1;
        }
    }

    /// For texts in [`lower`] case: matches at least those of which some spelling matches this glob.
    pub fn lowered(&self) -> Self {
        let set = |set: &Set| match set {
            Set::Char(c) => Set::Char(lower(*c)),
            Set::AnyBut(but) | Set::Class { negated: true, but, .. } => Set::AnyBut(*but),
            Set::Class { ranges, but, .. } => {
                let capitals = ('A'..='Z').filter(|c| set.contains(*c)).map(|c| lower(c)..=lower(c));
                Set::Class { ranges: ranges.iter().cloned().chain(capitals).collect(), negated: false, but: *but }
            }
        };
        let steps = self.steps.iter().map(|step| match step {
            Step::One(one) => Step::One(set(one)),
            Step::Many(many) => Step::Many(set(many)),
            Step::OptionalPair => Step::OptionalPair,
        });
        Self { prefix: self.prefix.chars().map(lower).collect(), steps: steps.collect() }
    }

    /// What every text that it matches begins with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// What follows the prefix.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How many characters the glob spells out.
    pub fn literal_chars(&self) -> usize {
        self.prefix.chars().count() + self.steps.iter().filter(|step| matches!(step, Step::One(Set::Char(_)))).count()
    }

    /// For a glob over files: the whole of a literal one, else the directory before the first wildcard.
    pub fn fixed_path(&self) -> &str {
        if self.steps.is_empty() { &self.prefix } else { self.prefix.rsplit_once('/').map_or("", |(dir, _)| dir) }
    }

    /// The same glob with `path`, taken literally, in place of its [`fixed_path`](Self::fixed_path).
    pub fn moved_to(&self, path: &str) -> Self {
        let rest = &self.prefix[self.fixed_path().len()..];
        Self { prefix: format!("{}{rest}", path.trim_end_matches('/')), steps: self.steps.clone() }
    }
}
