//! The URL that a preset is given.

use std::{fmt, str::FromStr};

use crate::{Host, Invalid, Target, host::parse_port};

/// A registry or a service. No part of it means anything in YAML, TOML, a glob or a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    is_tls: bool,
    host: Host,
    port: u16,
    /// Empty, or from a slash to just before one.
    path: String,
}

impl Site {
    pub(super) fn is_tls(&self) -> bool {
        self.is_tls
    }

    /// Without the scheme's usual port.
    pub(super) fn authority(&self) -> String {
        let authority = self.host.with_port(self.port);
        authority.strip_suffix(&format!(":{}", default_port(self.is_tls))).unwrap_or(&authority).to_owned()
    }

    /// As `GOSUMDB`, if this is a mirror of a checksum database: its path ends with `/sumdb/NAME`.
    pub(super) fn as_sumdb(&self) -> Option<String> {
        let (folder, name) = self.path.rsplit_once('/')?;
        folder.ends_with("/sumdb").then(|| format!("{name} {self}"))
    }

    pub(super) fn fill(&self, template: &str) -> String {
        template
            .replace("{{url}}", &self.to_string())
            .replace("{{host}}:{{port}}", &self.host.with_port(self.port))
            .replace("{{host}}", &self.host.to_string())
            .replace("{{port}}", &self.port.to_string())
            .replace("{{path}}", &self.path)
    }
}

impl FromStr for Site {
    type Err = Invalid;

    /// No error repeats the URL, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refuse = |why: &str| Invalid::new(format!("the URL {why}; write it as https://HOST[:PORT][/PATH]"));
        let url: http::Uri = text.trim().parse().map_err(|_| refuse("is malformed"))?;
        let (is_tls, authority) = match (url.scheme_str(), url.authority()) {
            (Some(scheme @ ("http" | "https")), Some(authority)) => (scheme == "https", authority),
            _ => return Err(refuse("starts with neither https:// nor http://")),
        };
        if authority.as_str().contains('@') || text.contains(['?', '#']) {
            return Err(refuse("holds a user, a password, a query or a fragment"));
        }
        let port = match authority.as_str().strip_prefix(authority.host()).and_then(|rest| rest.strip_prefix(':')) {
            Some(port) => parse_port(port).map_err(|_| refuse("has no port from 1 to 65535"))?,
            None => default_port(is_tls),
        };
        let is_plain =
            |target: &Target| target.path().bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_.~@+%:".contains(&b));
        let target = Target::parse(url.path()).ok().filter(is_plain);
        let target = target.ok_or_else(|| refuse("has a path with other than letters, digits and `/-_.~@+%:`"))?;
        let path = target.path().trim_end_matches('/').to_owned();
        Ok(Self { is_tls, host: authority.host().parse()?, port, path })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority(), self.path)
    }
}

fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}
