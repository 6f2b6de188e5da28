//! Which programs may use a credential, and which named fields carry it.

use super::{
    Credential,
    schema::{Source, Text},
};
use crate::{
    Error,
    glob::{Glob, Syntax},
    policy::binary,
};

/// Without `fields`, a placeholder is swapped in a field whose name ends like this.
const KEY_ENDINGS: [&str; 8] = ["key", "token", "secret", "password", "auth", "authorization", "appid", "jwt"];
/// Without `fields`, any other value in one of these is somebody else's key.
const KEY_NAMES: [&str; 8] =
    ["key", "apikey", "token", "apitoken", "accesstoken", "authtoken", "privatetoken", "clientsecret"];

/// A credential's `binaries`. Empty, it admits every program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Programs(Vec<Glob>);

impl Programs {
    pub(super) fn compile(source: Source, list: Option<&toml::Spanned<Vec<Text>>>) -> Result<Self, Error> {
        let Some(list) = list else { return Ok(Self::default()) };
        if list.get_ref().is_empty() {
            return Err(
                source.error(list, "`binaries` is empty; list the programs that may use this, or remove the key")
            );
        }
        let glob = |text: &Text| match binary::path_fault(text.get_ref()) {
            Some(why) => Err(source.error(text, why)),
            None => Glob::parse(text.get_ref(), Syntax::Path).map_err(|why| source.error(text, why)),
        };
        list.get_ref().iter().map(glob).collect::<Result<_, _>>().map(Self)
    }
}

impl Credential {
    /// Whether a caller may use it. `programs` are the real paths of its executable and then of its ancestors.
    pub fn admits(&self, programs: &[String]) -> bool {
        let Programs(globs) = &self.binaries;
        globs.is_empty() || globs.iter().any(|glob| programs.iter().any(|program| glob.matches(program)))
    }

    /// Whether the placeholder is swapped in a field of this name. A server may store the others, and show them.
    pub fn goes_in(&self, field: &str) -> bool {
        match self.fields.is_empty() {
            true => KEY_ENDINGS.iter().any(|ending| plain(field).ends_with(ending)),
            false => self.reserves(field),
        }
    }

    /// Whether a server may take this field of a query in place of the credential's header. Elsewhere than at Google,
    /// `key` mostly names an object.
    pub fn is_rivalled_by(&self, field: &str) -> bool {
        let is = |name: &str| field.eq_ignore_ascii_case(name);
        ["access_token", "private_token", "api_key", "api-key", "apikey"].into_iter().any(is)
            || (self.header == "x-goog-api-key" && (is("key") || is("$key")))
    }

    /// Whether a field of this name can only hold a credential.
    pub fn reserves(&self, field: &str) -> bool {
        let field = plain(field);
        match self.fields.is_empty() {
            true => KEY_NAMES.contains(&field.as_str()),
            false => self.fields.iter().any(|own| plain(own) == field),
        }
    }
}

/// Servers differ on case and on punctuation.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}
