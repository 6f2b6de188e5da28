//! Derived keys, as the text that goes from the keeper to the supervisor: `ID SCOPE=KEY...`, and on a second line the
//! session's token, if there is one.

use jiff::SignedDuration;
use zeroize::Zeroizing;

use crate::{Scope, mac};

/// What AWS issues.
pub struct AccessKey<'a> {
    pub id: &'a str,
    pub secret: &'a str,
    pub session_token: Option<&'a str>,
}

impl AccessKey<'_> {
    /// The keys for each scope, on its day and the next. The secret cannot be had from them.
    pub fn derive<'a>(&self, scopes: impl IntoIterator<Item = Scope<'a>>) -> Zeroizing<String> {
        let mut parts = Zeroizing::new(vec![self.id.to_owned()]);
        let next_day = |scope: Scope<'a>| Scope { time: scope.time + SignedDuration::from_hours(24), ..scope };
        for path in scopes.into_iter().flat_map(|scope| [scope.path(), next_day(scope).path()]) {
            let root = Zeroizing::new([b"AWS4", self.secret.as_bytes()].concat());
            let key = path.split('/').fold(root, |key, step| mac(&key, step).as_ref().to_vec().into());
            parts.extend([format!(" {path}="), hex::encode(&key)]);
        }
        parts.extend(self.session_token.into_iter().flat_map(|token| ["\n", token]).map(String::from));
        parts.concat().into()
    }
}

/// What [`AccessKey::derive`] wrote.
pub struct Keys<'a>(&'a str);

impl<'a> Keys<'a> {
    pub fn read(text: &'a [u8]) -> Option<Self> {
        str::from_utf8(text).ok().map(Self)
    }

    pub(crate) fn id(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn session_token(&self) -> Option<&str> {
        self.0.lines().nth(1)
    }

    pub(crate) fn of(&self, path: &str) -> Option<Zeroizing<Vec<u8>>> {
        let key = self.0.lines().next()?.split(' ').find_map(|entry| entry.strip_prefix(path)?.strip_prefix('='))?;
        hex::decode(key).ok().map(Zeroizing::new)
    }
}
