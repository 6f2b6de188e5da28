//! Hosts and ports, in the one spelling that is compared.

use std::{fmt, net::IpAddr, ops::Deref, str::FromStr, sync::Arc};

use crate::{Invalid, text::clip};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    /// A DNS name.
    Name(HostName),
    /// An address. Parsing and `From` turn mapped IPv6 into IPv4.
    Ip(IpAddr),
}

/// A valid DNS name in lower case, without a trailing dot. No resolver can read it as an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostName(Arc<str>);

impl Host {
    /// Whether this is `policy.local`, which the box answers itself.
    pub fn is_policy_local(&self) -> bool {
        matches!(self, Self::Name(name) if name.as_str() == "policy.local")
    }

    /// Whether this is the machine itself.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Ip(address) => address.is_loopback(),
            Self::Name(name) => name.as_str() == "localhost",
        }
    }

    /// `host:port`, with brackets around an IPv6 address.
    pub fn with_port(&self, port: u16) -> String {
        match self {
            Self::Ip(IpAddr::V6(address)) => format!("[{address}]:{port}"),
            _ => format!("{self}:{port}"),
        }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Ip(address.to_canonical())
    }
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let address = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => inner.parse().map(IpAddr::V6),
            None => text.parse(),
        };
        address.map(Self::from).or_else(|_| text.parse().map(Self::Name))
    }
}

impl FromStr for HostName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let fix = if name.contains(['/', ':']) {
            "write the name alone, without a scheme, port or path"
        } else if !name.is_ascii() {
            "write an international name in its `xn--` form"
        } else if !name.chars().all(is_name_char) {
            "use only letters, digits, `-`, `_` and dots"
        } else if name.len() > MAX_NAME_BYTES || name.split('.').any(|l| l.is_empty() || l.len() > MAX_LABEL_BYTES) {
            "use 1 to 63 characters between dots, and at most 253 in all"
        } else if name.rsplit('.').next().is_some_and(is_number) {
            "write an IPv4 address as four decimal numbers from 0 to 255, without leading zeros"
        } else {
            return Ok(Self(name.into()));
        };
        Err(Invalid::new(format!("`{}` is not a host; {fix}", clip(text))))
    }
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// `inet_aton` reads names such as `127.1` and `0x7f000001` as addresses.
fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
        None => label.bytes().all(|b| b.is_ascii_digit()),
    }
}

pub(crate) fn parse_port(text: &str) -> Result<u16, Invalid> {
    match text.parse() {
        Ok(port) if !text.starts_with(['0', '+']) => Ok(port),
        _ => Err(Invalid::new(format!("`{}` is not a port; write a number from 1 to 65535", clip(text)))),
    }
}

impl HostName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for HostName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for HostName {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}
