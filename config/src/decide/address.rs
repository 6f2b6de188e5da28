//! Which addresses a granted connection may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::{Cause, Denial, Grant, denial::list};
use crate::{
    Host,
    policy::endpoint::{Endpoint, Hosts},
};

/// Metadata and host agent services that lie outside the link-local ranges.
const METADATA: [IpAddr; 7] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)), // Alibaba Cloud
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),   // Azure
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),     // Oracle Cloud
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)), // EC2
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)), // EKS Pod Identity
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)), // Google Cloud
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe)), // Oracle Cloud
];

/// The ranges that [`Reach::of`] tells apart, beside [`METADATA`]: it changes only at their ends, or with the IPv4
/// address that an IPv6 address carries.
const LANDMARKS: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
    192.168.0.0/16 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4 255.255.255.255/32 ::/96 ::ffff:0:0/96 ::ffff:0:0:0/96 \
    64:ff9b::/48 64:ff9b:1::/48 2001::/32 2002::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8";

/// Who may reach an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    /// Any endpoint.
    Public,
    /// An endpoint with an exact `host`, or one that lists it.
    Private,
    /// None.
    Never,
}

impl Reach {
    /// That of an address.
    pub fn of(address: IpAddr) -> Self {
        match readings(address).any(is_private) {
            _ if readings(address).any(|it| forbidden(it).is_some()) => Self::Never,
            true => Self::Private,
            false => Self::Public,
        }
    }

    /// The ranges at whose ends it changes.
    pub fn landmarks() -> impl Iterator<Item = IpNet> {
        LANDMARKS.split(' ').flat_map(str::parse).chain(METADATA.map(IpNet::from))
    }

    /// Where clouds serve an instance's metadata.
    pub fn metadata() -> impl Iterator<Item = IpAddr> {
        [IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254))].into_iter().chain(METADATA)
    }
}

pub fn check(grant: &Grant, address: IpAddr) -> Result<(), Denial> {
    check_reachable(&grant.host, grant.port, address)?;
    let denied = || format!("{} is denied at {address}", grant.authority());
    let fix =
        |rule| format!("in policy.yaml, add '{address}' to allowed_ips of this endpoint in network_policies.{rule}");

    // Requests are judged without an address, so the address must suit every endpoint whose allows they may use.
    let misfit = grant.prevailing().find(|endpoint| !endpoint.fits(address));
    if let Some(Endpoint { rule, allowed_ips, .. }) = misfit
        && (grant.inspects() || !grant.prevailing().any(|endpoint| endpoint.fits(address)))
    {
        let message = format!("{}: rule {rule} allows only {}", denied(), list(allowed_ips.iter()));
        return Err(Denial::new(Cause::AddressNotAllowed, Some(rule), message, fix(rule)));
    }

    let vouches = |e: &Endpoint| {
        e.expired.is_none() && e.fits(address) && (matches!(e.hosts, Hosts::Exact(_)) || !e.allowed_ips.is_empty())
    };
    if readings(address).any(is_private) && !grant.groups.iter().any(|endpoint| vouches(endpoint)) {
        let rule = &grant.groups[0].rule;
        let message = format!("{}: the address is private, and a wildcard host reaches only public ones", denied());
        return Err(Denial::new(Cause::PrivateAddress, Some(rule), message, fix(rule)));
    }
    Ok(())
}

/// Refuses the addresses that no policy can allow.
pub fn check_reachable(host: &Host, port: u16, address: IpAddr) -> Result<(), Denial> {
    let Some(kind) = readings(address).find_map(forbidden) else { return Ok(()) };
    let message = format!("{} is denied: {address} is {kind} address", host.with_port(port));
    let fix = "no rule in policy.yaml can allow this address; reach the service at another";
    Err(Denial::new(Cause::ForbiddenAddress, None, message, fix))
}

/// The address, and the IPv4 address to which a gateway would carry it.
fn readings(address: IpAddr) -> impl Iterator<Item = IpAddr> {
    let embedded = match address {
        IpAddr::V6(v6) => embedded(v6),
        IpAddr::V4(_) => None,
    };
    std::iter::once(address).chain(embedded.map(IpAddr::V4))
}

fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let bits = match address.segments() {
        // Compatible and mapped, then translated.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0, 0, 0, 0, 0xffff, 0, high, low] => [high, low],
        // NAT64, under the well-known prefix or a local /96.
        [0x64, 0xff9b, 0 | 1, _, _, _, high, low] => [high, low],
        // 6to4.
        [0x2002, high, low, ..] => [high, low],
        // Teredo.
        [0x2001, 0, .., high, low] => [!high, !low],
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(bits[0]) << 16 | u32::from(bits[1])))
}

fn forbidden(address: IpAddr) -> Option<&'static str> {
    match address {
        _ if address.is_loopback() => Some("a loopback"),
        _ if address.is_multicast() => Some("a multicast"),
        _ if METADATA.contains(&address) => Some("a cloud metadata"),
        IpAddr::V4(v4) if v4.is_link_local() => Some("a link-local"),
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Some("a link-local"),
        IpAddr::V4(v4) if v4.octets()[0] == 0 => Some("an unspecified"),
        IpAddr::V6(v6) if v6.is_unspecified() => Some("an unspecified"),
        IpAddr::V4(v4) if v4.is_broadcast() => Some("a broadcast"),
        _ => None,
    }
}

/// Whether the address is set aside for use inside a network.
fn is_private(address: IpAddr) -> bool {
    match address {
        // Beside RFC 1918: carrier-grade NAT, protocol assignments, benchmarking, and reserved space.
        IpAddr::V4(v4) => {
            v4.is_private()
                || matches!(v4.octets(), [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [240..=255, ..])
        }
        // Beside unique local: site-local, and local NAT64.
        IpAddr::V6(v6) => {
            v6.is_unique_local() || matches!(v6.segments(), [0xfec0..=0xfeff, ..] | [0x64, 0xff9b, 1, ..])
        }
    }
}
