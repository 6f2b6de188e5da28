//! The ways in which the enforcer rewrites a text before it matches, one character at a time.

/// Letters that stand for more than themselves: in a path `%2F` and `%25`, and in a query a `;` that is not encoded.
pub const ENCODED_SLASH: char = '\u{10FFFF}';
pub const ENCODED_PERCENT: char = '\u{10FFFE}';
pub const BARE_SEMICOLON: char = '\u{10FFFD}';

const GIT: [char; 4] = ['.', 'g', 'i', 't'];

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub reading: Reading,
    pub lowers: bool,
    /// Whether a `/` is added to a text that does not end in one.
    pub ends_in_slash: bool,
    /// Whether patterns ask what the text so far ends in.
    pub looks_back: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Reading {
    #[default]
    Written,
    /// A path, with its encoded separators decoded.
    Resplit,
    /// A query's value, up to its first bare `;`.
    Cut,
    /// An argument, without empty and `.` segments.
    Resolved,
}

/// What a view remembers of the text so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub after_slash: bool,
    /// How much of `.git` it ends in.
    git: u8,
    skips: bool,
    /// For [`Reading::Resolved`]: whether anything was read, whether a segment was passed on, whether one is under
    /// way, and whether a lone `.` is held back.
    has_begun: bool,
    has_segment: bool,
    in_segment: bool,
    holds_dot: bool,
}

impl Memory {
    pub fn is_after_git(self) -> bool {
        usize::from(self.git) == GIT.len()
    }

    /// The letter that takes the text nearer to ending in `.git`.
    pub fn next_of_git(self) -> char {
        GIT[usize::from(self.git) % GIT.len()]
    }
}

impl View {
    pub const WRITTEN: Self = Self::of(Reading::Written);
    pub const LOWER: Self = Self::WRITTEN.lowered();

    pub const fn of(reading: Reading) -> Self {
        Self { reading, lowers: false, ends_in_slash: false, looks_back: false }
    }

    pub const fn lowered(self) -> Self {
        Self { lowers: true, ..self }
    }

    /// Gives `out` what the view makes of a letter, and its memory after each character.
    pub fn read(self, memory: &mut Memory, letter: char, mut out: impl FnMut(char, Memory)) {
        let mut emit = |memory: &mut Memory, c: char| {
            let c = if self.lowers { config::model::lower(c) } else { c };
            memory.after_slash =
                c == '/' && (self.reading == Reading::Resplit || self.ends_in_slash || self.looks_back);
            if self.looks_back {
                memory.git = if c == memory.next_of_git() { memory.git % 4 + 1 } else { u8::from(c == '.') };
            }
            out(c, *memory);
        };
        match (self.reading, letter) {
            (Reading::Resplit, '/' | '\\' | ENCODED_SLASH) => {
                memory.skips = false;
                if !memory.after_slash {
                    emit(memory, '/');
                }
            }
            (Reading::Resplit, ';') | (Reading::Cut, BARE_SEMICOLON) => memory.skips = true,
            _ if memory.skips => {}
            (Reading::Resolved, '/') => {
                if !memory.has_begun {
                    emit(memory, '/');
                }
                (memory.has_begun, memory.in_segment, memory.holds_dot) = (true, false, false);
            }
            (Reading::Resolved, '.') if !memory.in_segment && !memory.holds_dot => {
                (memory.has_begun, memory.holds_dot) = (true, true);
            }
            (Reading::Resolved, _) => {
                let held = [(!memory.in_segment && memory.has_segment).then_some('/'), memory.holds_dot.then_some('.')];
                held.into_iter().flatten().chain([letter]).for_each(|c| emit(memory, c));
                (memory.has_begun, memory.has_segment, memory.in_segment, memory.holds_dot) = (true, true, true, false);
            }
            (_, ENCODED_SLASH) => "%2F".chars().for_each(|c| emit(memory, c)),
            (_, ENCODED_PERCENT) => "%25".chars().for_each(|c| emit(memory, c)),
            (_, BARE_SEMICOLON) => emit(memory, ';'),
            _ => emit(memory, letter),
        }
    }
}
