//! Glob syntax.

use std::str::Chars;

use super::{Glob, MAX_STEPS, Set, Step};
use crate::{Invalid, text::clip};

/// What a glob matches, which sets its separator and how far its wildcards reach.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// A leading `**.` stands for at least one label.
    Host,
    /// A program, or the path of a request rule.
    Path,
    /// `*` crosses `/`, and `/v1/**` includes `/v1`.
    EndpointPath,
    /// `*` stops at a dot.
    AllowedValue,
    /// `*` crosses dots.
    DeniedValue,
    /// A repository, a ref or an argument in a deny: `*` crosses `/`.
    DeniedPath,
}

impl Syntax {
    /// The same for a value in a deny, where no wildcard stops at the separator.
    pub fn in_deny(self) -> Self {
        if self.separator() == '/' { Self::DeniedPath } else { Self::DeniedValue }
    }

    fn separator(self) -> char {
        match self {
            Self::Path | Self::EndpointPath | Self::DeniedPath => '/',
            Self::Host | Self::AllowedValue | Self::DeniedValue => '.',
        }
    }

    /// The character that `*`, `?` and classes never match.
    fn barrier(self) -> Option<char> {
        (!matches!(self, Self::EndpointPath | Self::DeniedValue | Self::DeniedPath)).then(|| self.separator())
    }
}

/// The glob that matches exactly `text`.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if "*?[]{}\\".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

impl Glob {
    pub fn parse(pattern: &str, syntax: Syntax) -> Result<Self, Invalid> {
        compile(pattern, syntax).map_err(|fix| Invalid::new(format!("`{}` is not a glob: {fix}", clip(pattern))))
    }

    fn push_char(&mut self, c: char) {
        if self.steps.is_empty() { self.prefix.push(c) } else { self.steps.push(Step::One(Set::Char(c))) }
    }
}

fn compile(pattern: &str, syntax: Syntax) -> Result<Glob, &'static str> {
    const ANYTHING: Step = Step::Many(Set::AnyBut(None));
    let (separator, barrier) = (syntax.separator(), syntax.barrier());
    let one_separator = || Step::One(Set::Char(separator));
    let mut glob = Glob { prefix: String::with_capacity(pattern.len()), steps: Vec::new() };
    let mut chars = pattern.chars();
    let mut starts_segment = true;
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '/' if syntax == Syntax::EndpointPath && rest == "**" => {
                glob.steps.extend([Step::OptionalPair, one_separator(), ANYTHING]);
                break;
            }
            '*' if starts_segment && rest == "*" => {
                glob.steps.push(ANYTHING);
                break;
            }
            '*' if starts_segment && rest.strip_prefix('*').is_some_and(|after| after.starts_with(separator)) => {
                let leading = glob.prefix.is_empty() && glob.steps.is_empty();
                if !(leading && syntax == Syntax::Host) {
                    glob.steps.push(Step::OptionalPair);
                }
                glob.steps.extend([ANYTHING, one_separator()]);
                chars.nth(1);
                continue;
            }
            '*' => glob.steps.push(Step::Many(Set::AnyBut(barrier))),
            '?' => glob.steps.push(Step::One(Set::AnyBut(barrier))),
            '[' => glob.steps.push(Step::One(class(&mut chars, barrier)?)),
            '{' | '}' => return Err("list each alternative on its own, or write `\\{` and `\\}` for braces"),
            '\\' => glob.push_char(chars.next().ok_or("it ends in `\\`; write `\\\\` for a backslash")?),
            _ => glob.push_char(c),
        }
        starts_segment = c == separator;
    }
    if glob.steps.len() > MAX_STEPS {
        return Err("too much follows its first wildcard; shorten that part to 500 characters");
    }
    Ok(glob)
}

/// Reads what follows a `[`.
fn class(chars: &mut Chars, but: Option<char>) -> Result<Set, &'static str> {
    const UNCLOSED: &str = "a `[` is never closed; add `]`, or write `\\[` for a bracket";
    let negated = chars.as_str().starts_with(['!', '^']);
    if negated {
        chars.next();
    }
    let mut ranges = Vec::new();
    loop {
        let low = chars.next().ok_or(UNCLOSED)?;
        if low == ']' && !ranges.is_empty() {
            return Ok(Set::Class { ranges: ranges.into(), negated, but });
        }
        let is_range = chars.as_str().starts_with('-') && !chars.as_str().starts_with("-]");
        let high = if is_range { chars.nth(1).ok_or(UNCLOSED)? } else { low };
        if high < low {
            return Err("a range runs backwards; put its lower end first");
        }
        ranges.push(low..=high);
    }
}
