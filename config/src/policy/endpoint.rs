//! One entry of `endpoints`, checked and compiled.

use std::{net::IpAddr, sync::Arc};

use ipnet::{IpNet, Ipv4Net};
use jiff::Timestamp;
use serde_saphyr::Spanned;

use super::{
    budget::Budget,
    network::Rule,
    protocol::Protocol,
    rest::Rest,
    schema::{self, Text},
    yaml::{Located, entries, keyword},
};
use crate::{
    Error, Host, HostName,
    glob::{Glob, Syntax},
    host::{is_name_char, parse_port},
    text::clip,
};

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The position of its rule among all rules, which are sorted by key.
    pub rule_index: usize,
    /// Its own position among all endpoints, which are sorted by rule.
    pub position: usize,
    pub rule: Arc<str>,
    pub budget: Option<Arc<Budget>>,
    /// When its rule expired, if it has. It then allows nothing, and restricts as it did.
    pub expired: Option<Timestamp>,
    pub hosts: Hosts,
    pub ports: Vec<u16>,
    /// Empty when the file sets no such limit.
    pub allowed_ips: Vec<IpNet>,
    pub expects: super::expects::Expects,
    pub raw_tcp: bool,
    pub skips_tls: bool,
    /// `allow_uninspected_credentials`.
    pub forgoes_credentials: bool,
    pub signing: Option<super::signing::Signing>,
    pub rest: Option<Rest>,
}

#[derive(Clone, Debug)]
pub enum Hosts {
    Exact(Host),
    /// `suffix` is the labels after the last wildcard.
    Wildcard {
        pattern: String,
        glob: Glob,
        suffix: HostName,
    },
    /// Address literals within `allowed_ips`.
    Addresses,
}

impl Endpoint {
    pub(super) fn compile(
        spanned: &Spanned<schema::Endpoint>,
        owner: &Rule,
        rule_index: usize,
        position: usize,
    ) -> Result<Self, Error> {
        let raw = &spanned.value;
        let protocol = protocol(&raw.protocol)?;
        let tls = keyword("tls", &raw.tls, &[("skip", true), ("terminate", false), ("passthrough", false)])?;
        let (raw_tcp, skips_tls) = (protocol == Some(None), tls == Some(true));
        let allowed_ips = entries("allowed_ips", &raw.allowed_ips)?.iter().map(range).collect::<Result<Vec<_>, _>>()?;
        let hosts = match &raw.host {
            Some(host) => hosts(host)?,
            None if allowed_ips.is_empty() => return Err(spanned.error("this endpoint has no `host`; add one")),
            None => Hosts::Addresses,
        };
        let rest = Rest::compile(spanned, protocol.flatten())?;
        if rest.is_none() && owner.budget.is_some() {
            return Err(spanned.error("a `budget` counts only what is inspected; add `access: full` or `rules` here"));
        }
        if let (Some(_), Some(protocol), true) = (&rest, &raw.protocol, raw_tcp) {
            return Err(protocol.error("`protocol: tcp` has no requests to judge; write `rest`, or remove the rules"));
        }
        if let (Some(_), Some(tls), true) = (&rest, &raw.tls, skips_tls) {
            return Err(tls.error("`tls: skip` hides requests from this endpoint's rules; remove it, or the rules"));
        }
        let (rule, budget) = (owner.key.clone(), owner.budget.clone());
        let expired = owner.expiry.filter(|expiry| expiry.has_passed).map(|expiry| expiry.at);
        Ok(Self {
            rule_index,
            position,
            rule,
            budget,
            expired,
            hosts,
            ports: ports(spanned)?,
            allowed_ips,
            expects: super::expects::Expects::compile(raw),
            raw_tcp,
            skips_tls,
            forgoes_credentials: raw.allow_uninspected_credentials,
            signing: super::signing::Signing::compile(raw, raw_tcp || skips_tls)?,
            rest,
        })
    }

    /// Whether it matches a host under whose name, suffix or kind it is indexed.
    pub fn names(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Wildcard { glob, .. }, Host::Name(name)) => glob.matches(name),
            (Hosts::Addresses, Host::Ip(address)) => self.fits(*address),
            (hosts, _) => matches!(hosts, Hosts::Exact(_)),
        }
    }

    /// Whether `allowed_ips`, if there is one, holds the address.
    pub fn fits(&self, address: IpAddr) -> bool {
        self.allowed_ips.is_empty() || self.allowed_ips.iter().any(|range| range.contains(&address))
    }
}

/// `Some(None)` is `tcp`.
fn protocol(word: &Option<Text>) -> Result<Option<Option<Protocol>>, Error> {
    if let Some(word) = word.as_ref().filter(|word| word.value.eq_ignore_ascii_case("sql")) {
        return Err(word.error("`protocol: sql` is not supported by this version of agent-box; use `tcp`"));
    }
    let choices = Protocol::ALL.iter().map(|protocol| (protocol.as_str(), Some(*protocol)));
    keyword("protocol", word, &choices.chain([("tcp", None)]).collect::<Vec<_>>())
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
    Ok(Hosts::Wildcard { pattern: pattern.into(), glob, suffix })
}
