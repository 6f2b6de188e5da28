//! Where a secret is kept. What is written there may be the secret itself, so no message repeats it.

use std::{fmt, path::PathBuf};

use super::{
    command::SecretCommand,
    is_absolute,
    schema::{Source, Text},
};
use crate::{Error, SecretName};

/// Where a secret is kept. It displays without a command's arguments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretSource {
    /// `file:///absolute/path`.
    File(PathBuf),
    /// `secret://NAME`, where the name is a valid [`SecretName`].
    Stored(String),
    /// `env://NAME`: a variable that the engine was given for the container.
    Env(String),
    /// `cmd://PROGRAM ARGUMENT...`.
    Command(SecretCommand),
}

impl SecretSource {
    pub(super) fn compile(source: Source, text: &Text) -> Result<Self, Error> {
        Self::parse(text.get_ref()).map_err(|why| source.error(text, why))
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match text.trim().split_once("://") {
            Some(("file", path)) if is_absolute(path) => Ok(Self::File(path.into())),
            Some(("secret", name)) => {
                name.parse::<SecretName>().map(|_| Self::Stored(name.into())).map_err(|why| why.to_string())
            }
            Some(("env", name)) if is_variable(name) => Ok(Self::Env(name.into())),
            Some(("env", _)) => Err("after `env://` comes a variable's name; use letters, digits and `_`".into()),
            Some(("cmd", line)) => SecretCommand::parse(line).map(Self::Command),
            _ => Err("this says where the secret is kept; write `secret://NAME`, `file:///absolute/path`, \
                      `env://NAME` or `cmd://COMMAND`"
                .into()),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "file://{}", path.display()),
            Self::Stored(name) => write!(f, "secret://{name}"),
            Self::Env(name) => write!(f, "env://{name}"),
            Self::Command(command) => write!(f, "cmd://{}", command.program),
        }
    }
}

/// As a shell would have it.
pub(super) fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}
