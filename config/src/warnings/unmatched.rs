//! Rules, endpoints and matchers that nothing can match, whatever else the policy says.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Step, Warn};
use crate::{
    Cause, Denial, Host, Policy,
    policy::{
        endpoint::{Endpoint, Hosts},
        matcher::{Kind, Matcher},
        network::Rule,
    },
    text::clip,
};

/// An address that a policy may allow.
const ORDINARY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

pub fn of_rule(rule: &Rule) -> Option<(&'static [Step], String)> {
    if let Some(expiry) = rule.expiry.filter(|expiry| expiry.has_passed) {
        return Some((&[Step::Key("expires")], format!("it expired at {}, so it allows nothing", expiry.at)));
    }
    let missing = [("binaries", rule.binaries.is_empty()), ("endpoints", rule.endpoints.is_empty())];
    let (key, _) = missing.into_iter().find(|(_, is_missing)| *is_missing)?;
    Some((&[], format!("it has no `{key}`, so it allows nothing; list some, or remove the rule")))
}

/// Tells whether the endpoint may match at all.
pub fn check(endpoint: &Endpoint, warn: &mut impl Warn) -> bool {
    if let Some((key, why)) = unreachable(endpoint) {
        warn(&[Step::Key(key)], format!("this endpoint is never reached: {why}"));
        return false;
    }
    for (index, port) in endpoint.ports.iter().enumerate() {
        if let Some(denial) = always_denied(ORDINARY, *port) {
            let place = [Step::Key(if endpoint.ports.len() == 1 { "port" } else { "ports" }), Step::Index(index)];
            warn(&place, format!("port {port} is never reached: {}", denial.fix()));
        }
    }
    let Some((rest, scope)) = endpoint.rest.as_ref().and_then(|rest| Some((rest, rest.path.as_ref()?))) else {
        return true;
    };
    let is_outside = |matcher: &Matcher| matches!(&matcher.kind, Kind::Http(http) if http.path.excludes(&scope.glob));
    for (key, matchers) in [("rules", rest.allow_rules()), ("deny_rules", &rest.denies)] {
        for (index, matcher) in matchers.iter().enumerate().filter(|(_, matcher)| is_outside(matcher)) {
            let (matcher, scope) = (clip(&matcher.summary), clip(&scope.pattern));
            let message = format!("`{matcher}` never matches, as the endpoint's `path` is {scope}; write it from `/`");
            warn(&[Step::Key(key), Step::Index(index)], message);
        }
    }
    true
}

fn always_denied(address: IpAddr, port: u16) -> Option<Denial> {
    let denial = Policy::deny_all().connect(&[], &address.into(), port).err();
    denial.filter(|denial| matches!(denial.cause(), Cause::ForbiddenAddress | Cause::ForbiddenPort))
}

fn unreachable(endpoint: &Endpoint) -> Option<(&'static str, String)> {
    const FORBIDDEN: &str = "no rule allows loopback, link-local, multicast, unspecified or cloud metadata addresses";
    match &endpoint.hosts {
        Hosts::Exact(Host::Name(name)) if name.rsplit('.').next() == Some("localhost") => {
            Some(("host", format!("{name} is the container itself, which needs no rule")))
        }
        Hosts::Exact(Host::Ip(address)) if always_denied(*address, 443).is_some() => Some(("host", FORBIDDEN.into())),
        Hosts::Exact(Host::Ip(address)) if !endpoint.fits(*address) => {
            Some(("host", format!("{address} is outside its `allowed_ips`")))
        }
        _ if !endpoint.allowed_ips.is_empty() && endpoint.allowed_ips.iter().all(is_forbidden) => {
            Some(("allowed_ips", FORBIDDEN.into()))
        }
        _ => None,
    }
}

fn is_forbidden(range: &IpNet) -> bool {
    let both_ends = |is: fn(IpAddr) -> bool| is(range.network()) && is(range.broadcast());
    both_ends(|end| end.is_loopback())
        || both_ends(|end| matches!(end, IpAddr::V4(v4) if v4.is_link_local()))
        || both_ends(|end| matches!(end, IpAddr::V6(v6) if v6.is_unicast_link_local()))
        || (range.network() == range.broadcast() && always_denied(range.addr(), 443).is_some())
}
