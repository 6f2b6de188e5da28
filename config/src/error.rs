//! What is wrong with a file or a value.

use std::path::Path;

use crate::text::printable;

/// A fault in `policy.yaml` or `box.toml`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    /// The cause and the fix, on one line that is safe to print.
    pub message: String,
}

impl Error {
    /// `PATH:LINE:COLUMN: message`.
    pub fn in_file(&self, path: &Path) -> String {
        format!("{}:{}:{}: {}", printable(&path.to_string_lossy()), self.line, self.column, self.message)
    }

    pub(crate) fn new(line: usize, column: usize, message: impl ToString) -> Self {
        Self { line: line.max(1), column: column.max(1), message: printable(&message.to_string()) }
    }

    /// Adds what pasting from a page left on the faulty line, which a parser's own message does not name.
    pub(crate) fn noting_paste(mut self, text: &str) -> Self {
        let line = text.lines().nth(self.line - 1).unwrap_or_default();
        if line.starts_with("```") {
            self.message = "this line is a Markdown code fence; remove it and the one that closes it".into();
        } else if line.contains('\u{a0}') {
            self.message.insert_str(0, "this line holds a no-break space, so retype its spaces; as it stands, ");
        }
        self
    }

    pub(crate) fn at_offset(text: &str, offset: usize, message: impl ToString) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let last_line = before.rsplit('\n').next().unwrap_or(before);
        Self::new(before.matches('\n').count() + 1, last_line.chars().count() + 1, message)
    }
}

/// Why a host, a name or another single value was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub(crate) fn new(message: impl AsRef<str>) -> Self {
        Self(printable(message.as_ref()))
    }
}
