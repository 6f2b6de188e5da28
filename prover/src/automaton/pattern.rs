//! Regular languages, built from the enforcer's compiled globs.

use config::model::{Glob, Set, Step};

use super::View;

pub const ANY: Set = Set::AnyBut(None);

/// One state of a nondeterministic automaton. Each leads to the next, unless it says otherwise.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Op {
    Char(char),
    One(Box<Set>),
    Many(Box<Set>),
    /// Also leads so many states on, without reading.
    Fork(i32),
    Jump(i32),
    /// Passes unless what was read ends in `.git`.
    NotAfterGit,
    /// Passes unless what was read ends in `/`.
    NotAfterSlash,
    Accept,
}

/// A language, and the view of a text that is tried against it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub(super) ops: Vec<Op>,
    pub(super) view: View,
}

/// A pattern in which `*` is any text, and all else is literal.
pub fn like(text: &str) -> Pattern {
    Pattern::default().like(text)
}

pub fn exactly(text: &str) -> Pattern {
    Pattern::default().text(text)
}

pub fn glob(glob: &Glob) -> Pattern {
    Pattern::default().glob(glob)
}

pub fn among(chars: &str, negated: bool) -> Set {
    Set::Class { ranges: chars.chars().map(|c| c..=c).collect(), negated, but: None }
}

impl Pattern {
    pub fn op(mut self, op: Op) -> Self {
        self.ops.push(op);
        self
    }

    pub fn text(mut self, text: &str) -> Self {
        self.ops.extend(text.chars().map(Op::Char));
        self
    }

    pub fn like(mut self, text: &str) -> Self {
        self.ops.extend(text.chars().map(|c| if c == '*' { Op::Many(ANY.into()) } else { Op::Char(c) }));
        self
    }

    pub fn one(self, set: Set) -> Self {
        self.op(Op::One(set.into()))
    }

    pub fn many(self, set: Set) -> Self {
        self.op(Op::Many(set.into()))
    }

    pub fn glob(self, glob: &Glob) -> Self {
        glob.steps().iter().fold(self.text(glob.prefix()), |pattern, step| match step {
            Step::One(Set::Char(c)) => pattern.op(Op::Char(*c)),
            Step::One(set) => pattern.one(set.clone()),
            Step::Many(set) => pattern.many(set.clone()),
            Step::OptionalPair => pattern.op(Op::Fork(3)),
        })
    }

    pub fn then(mut self, next: &Self) -> Self {
        self.ops.extend_from_slice(&next.ops);
        self
    }

    /// Then one of the choices.
    pub fn either(self, choices: &[Self]) -> Self {
        match choices {
            [first, rest @ ..] if !rest.is_empty() => {
                let rest = Self::default().either(rest);
                self.op(Op::Fork(first.len() + 2)).then(first).op(Op::Jump(rest.len() + 1)).then(&rest)
            }
            _ => choices.iter().fold(self, Self::then),
        }
    }

    /// Then `part`, any number of times.
    pub fn repeat(self, part: &Self) -> Self {
        self.op(Op::Fork(part.len() + 2)).then(part).op(Op::Jump(-part.len() - 1))
    }

    pub fn seen(self, view: View) -> Self {
        Self { view, ..self }
    }

    fn len(&self) -> i32 {
        self.ops.len() as i32
    }
}
