//! What can be said of two globs from their literal prefixes. `false` means only that it is not certain.

use super::{Glob, Set, Step};

impl Glob {
    /// Whether this matches everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match self.steps[..] {
            _ if other.steps.is_empty() => self.matches(&other.prefix),
            [Step::Many(Set::AnyBut(None))] => other.prefix.starts_with(&self.prefix),
            _ => self == other,
        }
    }

    /// Whether nothing matches both.
    pub fn excludes(&self, other: &Self) -> bool {
        match (self.steps.is_empty(), other.steps.is_empty()) {
            (true, _) => !other.matches(&self.prefix),
            (_, true) => !self.matches(&other.prefix),
            _ => !self.prefix.starts_with(&other.prefix) && !other.prefix.starts_with(&self.prefix),
        }
    }
}
