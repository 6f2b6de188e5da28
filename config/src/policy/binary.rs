//! One entry of `binaries`.

use super::{
    matcher::{is_resolved, is_rooted},
    schema,
    yaml::Located,
};
use crate::{
    Error,
    glob::{Glob, Syntax},
    text::clip,
};

/// The SHA-256 of a program's file.
pub type Digest = [u8; 32];

/// Who connects: real paths, of the executable and then of its ancestors, and the digests that are known of them.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub programs: &'a [String],
    pub digests: &'a [Option<Digest>],
}

#[derive(Clone, Debug)]
pub struct Binary {
    pub pattern: String,
    pub glob: Glob,
    /// The glob with its links resolved in the container.
    pub real: Option<Glob>,
    pub pin: Option<Digest>,
}

/// Why no program could match this pattern.
pub fn path_fault(pattern: &str) -> Option<String> {
    const FIX: &str = "write its absolute path, without `//`, `.` or `..`, or \"/**\" for any";
    (!is_rooted(pattern) || !is_resolved(pattern) || pattern.ends_with('/'))
        .then(|| format!("`{}` can never match a program; {FIX}", clip(pattern)))
}

impl Binary {
    pub(super) fn compile(schema::Binary { path, sha256 }: schema::Binary) -> Result<Self, Error> {
        if let Some(why) = path_fault(&path.value) {
            return Err(path.error(why));
        }
        let glob = Glob::parse(&path.value, Syntax::Path).map_err(|why| path.error(why))?;
        let pin = sha256.map(|text| {
            hex::FromHex::from_hex(&text.value)
                .map_err(|_| text.error("this is not a SHA-256; write the 64 hex digits that `sha256sum` prints"))
        });
        Ok(Self { pattern: path.value, glob, real: None, pin: pin.transpose()? })
    }

    pub fn globs(&self) -> impl Iterator<Item = &Glob> {
        std::iter::once(&self.glob).chain(&self.real)
    }

    pub fn names(&self, program: &str) -> bool {
        self.globs().any(|glob| glob.matches(program))
    }

    pub fn admits(&self, caller: Caller) -> bool {
        caller.programs.iter().enumerate().any(|(index, program)| {
            self.names(program) && (self.pin.is_none() || caller.digests.get(index) == Some(&self.pin))
        })
    }
}
