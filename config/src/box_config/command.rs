//! A command that prints a secret, and `[commands]`.

use std::time::Duration;

use super::{
    SecretSource,
    schema::{self, Source, Text},
    source::is_variable,
};
use crate::{Error, policy::parse_period};

/// A line of `cmd://`, split as a shell would split it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretCommand {
    /// The words `NAME=VALUE` before the program.
    pub variables: Vec<(String, String)>,
    /// The words `NAME=secret://NAME` before the program.
    pub secrets: Vec<(String, SecretSource)>,
    /// An absolute path, or a name without `/`.
    pub program: String,
    /// The words after the program.
    pub arguments: Vec<String>,
}

/// `[commands]`: how those of `cmd://` are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commands {
    /// How long one may take.
    pub timeout: Duration,
    /// How long its output is used before it is run again.
    pub refresh: Duration,
}

impl Default for Commands {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(10), refresh: Duration::from_secs(300) }
    }
}

impl Commands {
    pub(super) fn compile(source: Source, raw: &schema::Commands) -> Result<Self, Error> {
        let period = |text: &Option<Text>, default| match text {
            Some(text) => parse_period(text.get_ref()).map_err(|why| source.error(text, why)),
            None => Ok(default),
        };
        let Self { timeout, refresh } = Self::default();
        Ok(Self { timeout: period(&raw.timeout, timeout)?, refresh: period(&raw.refresh, refresh)? })
    }
}

impl SecretCommand {
    pub(super) fn parse(line: &str) -> Result<Self, String> {
        refuse_shell_syntax(line)?;
        let mut words = shlex::split(line).ok_or("the command has a quote that is not closed; close it")?.into_iter();
        let (mut variables, mut secrets) = (Vec::new(), Vec::new());
        let program = loop {
            let word = words.next().filter(|word| !word.is_empty());
            let word = word.ok_or("the command names no program; write one such as `cmd://gh auth token`")?;
            match word.split_once('=').filter(|(name, _)| is_variable(name)) {
                Some((name, value)) if value.starts_with("secret://") => {
                    secrets.push((name.into(), SecretSource::parse(value)?));
                }
                Some((name, value)) => variables.push((name.into(), value.into())),
                None => break word,
            }
        };
        if program.contains('/') && !program.starts_with('/') {
            return Err("the command's program has a relative path; write it from `/`".into());
        }
        Ok(Self { variables, secrets, program, arguments: words.collect() })
    }

    /// Every absolute path that the variables and arguments mention.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let words = self.variables.iter().map(|(_, value)| value).chain(&self.arguments);
        let pieces = words
            .flat_map(|word| word.split([' ', '\t', '\n', '=', ':', '\'', '"', ';', '<', '(', ')']).chain([&word[..]]));
        pieces.filter(|piece| piece.starts_with('/') && !piece.starts_with("//"))
    }
}

/// Passed on as text, these would make the command do something other than it does when typed.
fn refuse_shell_syntax(line: &str) -> Result<(), String> {
    let (mut quote, mut previous) = (None, ' ');
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (_, '\0') => return Err("the command holds a NUL character; remove it".into()),
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '~') if matches!(previous, ' ' | '=') => {
                return Err("the command is run without a shell, so `~` is not a home; write the path from `/`".into());
            }
            (None, '|' | '&' | ';' | '<' | '>') | (None | Some('"'), '$' | '`') => {
                return Err(format!(
                    "the command is run without a shell, so `{character}` does nothing; put it in single quotes, or \
                     move the command into a script"
                ));
            }
            (None, '‘' | '’' | '“' | '”') => {
                return Err("the command has a curly quote; type a straight one".into());
            }
            _ => {}
        }
        previous = character;
    }
    Ok(())
}
