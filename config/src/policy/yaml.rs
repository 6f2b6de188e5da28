//! Runs the YAML parser within limits, and turns what goes wrong into errors with positions.

use serde_saphyr::{Error as YamlError, Location, MessageFormatter, Spanned, UserMessageFormatter};

use super::schema::{File, Text, UNSUPPORTED_KEYS};
use crate::{Error, MAX_FILE_BYTES, text::clip};

const MAX_DEPTH: usize = 64;
const MAX_ALIASES: usize = 100;

pub fn read(text: &str) -> Result<File, Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_total_scalar_bytes: 2 * MAX_FILE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        coerce_quoted_scalars: true,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| at(error.location().unwrap_or(Location::UNKNOWN), explain(error.original_error())))
}

fn explain(error: &YamlError) -> String {
    match error {
        YamlError::SerdeUnknownField { field, .. } if UNSUPPORTED_KEYS.contains(&field.as_str()) => {
            format!("`{field}` is not supported by this version of agent-box; remove it")
        }
        YamlError::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{}`; check its spelling and indentation, or use {}", clip(field), one_of(expected))
        }
        YamlError::SerdeMissingField { field: "version", .. } | YamlError::Eof { .. } => {
            "`version` is missing; start the file with `version: 1`".into()
        }
        YamlError::SerdeMissingField { field, .. } => format!("`{field}` is missing; add it"),
        YamlError::DuplicateMappingKey { key, .. } => {
            format!("duplicate key `{}`; merge the two, or rename one", clip(key.as_deref().unwrap_or_default()))
        }
        YamlError::MultipleDocuments { .. } => "a second document starts here; keep only one".into(),
        YamlError::Unexpected { expected: "mapping start", .. } => {
            "this must be keys with values; write a binary as `{path: /usr/bin/curl}`, and check the indentation".into()
        }
        YamlError::Unexpected { expected: "sequence start", .. } => {
            "this must be a list; start each entry with `- `, or put them in `[` and `]`".into()
        }
        YamlError::Unexpected { expected: "string scalar", .. } => {
            "this must be a single value; for several, repeat the entry that holds it".into()
        }
        YamlError::NullIntoString { .. } => "a value is missing; write one, or remove the key".into(),
        YamlError::InvalidBooleanStrict { .. } => "this is not a boolean; write `true` or `false`".into(),
        YamlError::UnknownAnchor { .. } => "this alias has no anchor; put a glob that starts with `*` in quotes".into(),
        YamlError::Budget { .. } => format!(
            "the file is too complex; nest at most {MAX_DEPTH} deep, and use at most {MAX_ALIASES} aliases of small values"
        ),
        YamlError::ExternalMessage { .. } => format!(
            "invalid YAML: {}; indent with spaces, and put values that hold `*`, `: ` or brackets in quotes",
            clip(&UserMessageFormatter.format_message(error))
        ),
        _ => clip(&UserMessageFormatter.format_message(error)).into_owned(),
    }
}

fn at(location: Location, message: impl ToString) -> Error {
    Error::new(location.line() as usize, location.column() as usize, message)
}

fn one_of(words: &[&str]) -> String {
    format!("`{}`", words.join("`, `"))
}

/// A value that knows where it was written.
pub trait Located {
    fn error(&self, message: impl ToString) -> Error;
}

impl<T> Located for Spanned<T> {
    fn error(&self, message: impl ToString) -> Error {
        at(self.defined, message)
    }
}

/// The meaning of a key that takes one of a few words, in any letter case.
pub fn keyword<T: Copy>(key: &str, text: &Option<Text>, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    text.as_ref().map(|text| word(key, text, choices)).transpose()
}

/// The same for a key that must be present, where `"*"` is `None`.
pub fn keyword_or_any<T: Copy>(key: &str, text: &Text, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    let choices = choices.iter().map(|(choice, meaning)| (*choice, Some(*meaning)));
    word(key, text, &choices.chain([("*", None)]).collect::<Vec<_>>())
}

pub fn word<T: Copy>(key: &str, text: &Text, choices: &[(&str, T)]) -> Result<T, Error> {
    match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&text.value)) {
        Some((_, meaning)) => Ok(*meaning),
        None => {
            let words: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            Err(text.error(format!("`{key}` cannot be `{}`; use one of {}", clip(&text.value), one_of(&words))))
        }
    }
}

/// The entries of a list that may be absent, but not empty.
pub fn entries<'a, T>(key: &str, list: &'a Option<Spanned<Vec<T>>>) -> Result<&'a [T], Error> {
    match list {
        Some(list) if list.value.is_empty() => Err(list.error(format!("`{key}` is empty; add an entry, or remove it"))),
        Some(list) => Ok(&list.value),
        None => Ok(&[]),
    }
}
