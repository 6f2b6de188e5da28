//! `host[:port][/path]`.

use std::{fmt, str::FromStr};

use crate::{Host, Invalid, Target, host::parse_port, text::clip};

/// A place to which a credential may be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// One exact host.
    pub host: Host,
    /// 443 unless written.
    pub port: u16,
    path: Option<Target<'static>>,
}

impl Destination {
    pub(super) fn is_at(&self, host: &Host, port: u16) -> bool {
        self.port == port && self.host == *host
    }

    /// Whether it is a path at this host and port, and not the whole of it.
    pub fn is_part_of(&self, host: &Host, port: u16) -> bool {
        self.path.is_some() && self.is_at(host, port)
    }

    /// Its path as rules see it, without a final slash.
    pub fn base(&self) -> &str {
        self.path.as_ref().map_or("", |base| base.decoded_path().trim_end_matches('/'))
    }

    /// Comparing one reading is enough: a target never hides `..` behind an encoded separator, so whichever way a
    /// server splits what follows this path, it stays below it.
    pub(super) fn holds(&self, target: &Target) -> bool {
        let rest = target.decoded_path().strip_prefix(self.base());
        self.path.is_none() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for Destination {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refuse = |fix: &str| Invalid::new(format!("`{}` is not a destination; {fix}", clip(text)));
        if text.contains("://") {
            return Err(refuse("write `host[:port][/path]` without a scheme, as it is always TLS"));
        }
        if text.contains(['*', '?']) {
            return Err(refuse("write `host[:port][/path]` without wildcards or a query; a path covers all below it"));
        }
        let (authority, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, parse_port(port)?),
            Some(_) if !authority.starts_with('[') => return Err(refuse("put an IPv6 address in brackets")),
            _ => (authority, 443),
        };
        let path = match Target::parse(path) {
            _ if path.is_empty() => None,
            Ok(target) if target.path() == path => Some(target.into_owned()),
            Ok(target) => return Err(refuse(&format!("write its path as `{}`", clip(target.path())))),
            Err(_) => return Err(refuse("write its path as it appears in a URL, without `..`")),
        };
        Ok(Self { host: host.parse()?, port, path })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.host.with_port(self.port), self.path.as_ref().map_or("", Target::path))
    }
}
