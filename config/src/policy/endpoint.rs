//! One entry of `endpoints`, checked and compiled.

use std::{net::IpAddr, sync::Arc};

use ipnet::{IpNet, Ipv4Net};
use jiff::Timestamp;
use serde_saphyr::Spanned;

use super::{
    matcher::{self, Effect, Matcher},
    schema::{self, Text},
    yaml::{Located, keyword},
};
use crate::{
    Error, Host, HostName,
    glob::{Glob, Syntax},
    host::{is_name_char, parse_port},
    text::clip,
};

const UNSUPPORTED_PROTOCOLS: [&str; 5] = ["websocket", "graphql", "mcp", "json-rpc", "sql"];

#[derive(Debug)]
pub struct Endpoint {
    /// The position of its rule among all rules, which are sorted by key.
    pub rule_index: usize,
    pub rule: Arc<str>,
    /// When its rule expired, if it has. It then allows nothing, and restricts as it did.
    pub expired: Option<Timestamp>,
    pub hosts: Hosts,
    pub ports: Vec<u16>,
    /// Empty when the file sets no such limit.
    pub allowed_ips: Vec<IpNet>,
    pub raw_tcp: bool,
    pub skips_tls: bool,
    pub rest: Option<Rest>,
}

#[derive(Debug)]
pub enum Hosts {
    Exact(Host),
    /// `suffix` is the labels after the last wildcard.
    Wildcard {
        glob: Glob,
        suffix: HostName,
    },
    /// Address literals within `allowed_ips`.
    Addresses,
}

/// An endpoint's request rules.
#[derive(Debug)]
pub struct Rest {
    pub path: Option<Scope>,
    pub audits: bool,
    pub allows_encoded_slash: bool,
    pub allows: Allows,
    pub denies: Vec<Matcher>,
}

/// An endpoint's own `path`.
#[derive(Debug)]
pub struct Scope {
    pub pattern: String,
    pub glob: Glob,
}

#[derive(Debug)]
pub enum Allows {
    Preset(Access),
    Rules(Vec<Matcher>),
}

#[derive(Clone, Copy, Debug)]
pub enum Access {
    ReadOnly,
    ReadWrite,
    Full,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Tcp,
    Rest,
}

impl Scope {
    fn compile(text: &Text) -> Result<Self, Error> {
        Ok(Self { pattern: text.value.clone(), glob: matcher::path_glob(text, Syntax::EndpointPath)? })
    }
}

impl Rest {
    /// Among endpoints whose `path` holds a request, the highest rank is selected.
    pub fn rank(&self) -> usize {
        self.path.as_ref().map_or(0, |scope| scope.glob.literal_chars())
    }
}

impl Access {
    pub fn covers(self, method: &str) -> bool {
        let methods: &[&str] = match self {
            Self::ReadOnly => &["GET", "OPTIONS"],
            Self::ReadWrite => &["GET", "OPTIONS", "POST", "PUT", "PATCH"],
            Self::Full => return true,
        };
        methods.iter().any(|listed| matcher::covers(listed, method))
    }

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::ReadWrite => "read-write",
            Self::Full => "full",
        }
    }

    /// From the narrowest to the widest.
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::ReadWrite, Self::Full];
}

impl Endpoint {
    pub(super) fn compile(
        spanned: &Spanned<schema::Endpoint>,
        rule_index: usize,
        rule: Arc<str>,
        expired: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let raw = &spanned.value;
        let protocol = protocol(&raw.protocol)?;
        let tls = keyword("tls", &raw.tls, &[("skip", true), ("terminate", false), ("passthrough", false)])?;
        let (raw_tcp, skips_tls) = (protocol == Some(Protocol::Tcp), tls == Some(true));
        let allowed_ips = entries("allowed_ips", &raw.allowed_ips)?.iter().map(range).collect::<Result<Vec<_>, _>>()?;
        let hosts = match &raw.host {
            Some(host) => hosts(host)?,
            None if allowed_ips.is_empty() => return Err(spanned.error("this endpoint has no `host`; add one")),
            None => Hosts::Addresses,
        };
        let rest = rest(spanned, protocol)?;
        if let (Some(_), Some(protocol), true) = (&rest, &raw.protocol, raw_tcp) {
            return Err(protocol.error("`protocol: tcp` has no requests to judge; write `rest`, or remove the rules"));
        }
        if let (Some(_), Some(tls), true) = (&rest, &raw.tls, skips_tls) {
            return Err(tls.error("`tls: skip` hides requests from this endpoint's rules; remove it, or the rules"));
        }
        Ok(Self { rule_index, rule, expired, hosts, ports: ports(spanned)?, allowed_ips, raw_tcp, skips_tls, rest })
    }

    /// Whether `allowed_ips`, if there is one, holds the address.
    pub fn fits(&self, address: IpAddr) -> bool {
        self.allowed_ips.is_empty() || self.allowed_ips.iter().any(|range| range.contains(&address))
    }
}

fn protocol(word: &Option<Text>) -> Result<Option<Protocol>, Error> {
    if let Some(word) = word
        && UNSUPPORTED_PROTOCOLS.iter().any(|name| name.eq_ignore_ascii_case(&word.value))
    {
        let name = &word.value;
        return Err(word.error(format!(
            "`protocol: {name}` is not supported by this version of agent-box; use `rest` or `tcp`, or remove it"
        )));
    }
    keyword("protocol", word, &[("rest", Protocol::Rest), ("tcp", Protocol::Tcp)])
}

/// The entries of a list that may be absent, but not empty.
fn entries<'a, T>(key: &str, list: &'a Option<Spanned<Vec<T>>>) -> Result<&'a [T], Error> {
    match list {
        Some(list) if list.value.is_empty() => Err(list.error(format!("`{key}` is empty; add an entry, or remove it"))),
        Some(list) => Ok(&list.value),
        None => Ok(&[]),
    }
}

fn ports(spanned: &Spanned<schema::Endpoint>) -> Result<Vec<u16>, Error> {
    let raw = &spanned.value;
    match (&raw.port, raw.ports.is_empty()) {
        (None, true) => Err(spanned.error("this endpoint has no port; add one, such as `port: 443`")),
        (Some(port), false) => Err(port.error("`port` and `ports` exclude each other; list every port in `ports`")),
        _ => raw.port.iter().chain(&raw.ports).map(|p| parse_port(&p.value).map_err(|why| p.error(why))).collect(),
    }
}

fn range(text: &Text) -> Result<IpNet, Error> {
    let range = text.value.parse().or_else(|_| text.value.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        text.error(format!("`{}` is not an address or range; write one such as `10.0.0.0/8`", clip(&text.value)))
    })?;
    let mapped = match range {
        IpNet::V6(v6) => v6.addr().to_ipv4_mapped().zip(v6.prefix_len().checked_sub(96)),
        IpNet::V4(_) => None,
    };
    Ok(mapped.and_then(|(v4, bits)| Ipv4Net::new(v4, bits).ok()).map_or(range, IpNet::V4))
}

fn hosts(text: &Text) -> Result<Hosts, Error> {
    let is_wild = |c| "*?[]".contains(c);
    let pattern = text.value.strip_suffix('.').unwrap_or(&text.value);
    let Some(last_wild) = pattern.rfind(is_wild).filter(|_| !pattern.contains([':', '/'])) else {
        return text.value.parse().map(Hosts::Exact).map_err(|why| text.error(why));
    };
    let refuse = |fix| text.error(format!("`{}` is not a usable wildcard; {fix}", clip(pattern)));
    if !pattern.chars().all(|c| is_name_char(c) || is_wild(c) || "!^".contains(c))
        || pattern.split('.').any(str::is_empty)
    {
        return Err(refuse("use only letters, digits, `-`, `_` and wildcards between its dots"));
    }
    let suffix = pattern[last_wild..].split_once('.').map(|(_, suffix)| suffix).filter(|suffix| suffix.contains('.'));
    let suffix = suffix.and_then(|suffix| suffix.parse().ok()).ok_or_else(|| {
        refuse("end it in a name of two or more labels, as in \"*.example.com\"; for addresses use `allowed_ips`")
    })?;
    let glob = Glob::parse(&pattern.to_ascii_lowercase(), Syntax::Host).map_err(|why| text.error(why))?;
    Ok(Hosts::Wildcard { glob, suffix })
}

fn rest(spanned: &Spanned<schema::Endpoint>, protocol: Option<Protocol>) -> Result<Option<Rest>, Error> {
    let raw = &spanned.value;
    let audits = keyword("enforcement", &raw.enforcement, &[("enforce", false), ("audit", true)])? == Some(true);
    let access = keyword("access", &raw.access, &Access::ALL.map(|access| (access.as_str(), access)))?;
    if let (Some(access), Some(_)) = (&raw.access, &raw.rules) {
        return Err(access.error("`access` and `rules` exclude each other; keep one of them"));
    }
    let rules = entries("rules", &raw.rules)?.iter().map(|rule| Matcher::compile(&rule.allow, Effect::Allow));
    let rules = rules.collect::<Result<Vec<_>, _>>()?;
    let denies = entries("deny_rules", &raw.deny_rules)?.iter().map(|deny| Matcher::compile(deny, Effect::Deny));
    let denies = denies.collect::<Result<Vec<_>, _>>()?;
    let path = raw.path.as_ref().filter(|path| !path.value.is_empty());
    let path = path.map(Scope::compile).transpose()?;
    let allows = match access {
        Some(access) => Allows::Preset(access),
        None if !rules.is_empty() => Allows::Rules(rules),
        None => {
            let dependants = [
                ("protocol: rest", protocol == Some(Protocol::Rest)),
                ("deny_rules", !denies.is_empty()),
                ("path", path.is_some()),
            ];
            return match dependants.iter().find(|(_, present)| *present) {
                Some((key, _)) => Err(spanned.error(format!("`{key}` needs `access` or `rules`; add one of them"))),
                None => Ok(None),
            };
        }
    };
    Ok(Some(Rest { path, audits, allows_encoded_slash: raw.allow_encoded_slash, allows, denies }))
}
