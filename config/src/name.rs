//! Names that become file names.

use std::{fmt, str::FromStr};

use crate::{Invalid, text::clip};

const MAX_NAME_BYTES: usize = 64;

pub(crate) fn check(kind: &str, name: &str) -> Result<(), Invalid> {
    let valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        && !name.contains("..");
    if valid {
        return Ok(());
    }
    Err(Invalid::new(format!(
        "`{}` is not a {kind} name; use up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and single dots, \
         starting with a letter or digit",
        clip(name)
    )))
}

macro_rules! name {
    ($type:ident, $kind:literal) => {
        #[doc = concat!("The name of a ", $kind, ", which is safe as one component of a path.")]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            /// The name as written.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(name: &str) -> Result<Self, Invalid> {
                check($kind, name).map(|()| Self(name.to_owned()))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }
    };
}

name!(BoxName, "box");
name!(SecretName, "secret");
