//! Splits all addresses into classes that `allowed_ips` and the built-in ranges cannot tell apart.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use config::model::Reach;
use foldhash::HashSet;
use ipnet::IpNet;

use crate::work::{Flow, Work};

/// The plainest examples of a public and of a private address.
const USUAL: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::new(203, 0, 113, 1)), IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1))];

/// One address of each class that can be reached at all, public ones first.
pub fn classes(ranges: &[IpNet], work: &Work) -> Flow<Vec<IpAddr>> {
    if ranges.is_empty() {
        return Ok(USUAL.into());
    }
    let edges = |range: IpNet| {
        let (first, last) = (bits(range.network()), bits(range.broadcast()));
        [first.wrapping_add(1), first, last, first.wrapping_sub(1), last.wrapping_add(1)]
            .map(|at| (range.addr().is_ipv4(), at))
    };
    let carried: Vec<u128> =
        Reach::landmarks().flat_map(edges).filter(|it| it.0).map(|it| it.1 & 0xffff_ffff).collect();
    let mut points = Vec::from(USUAL);
    let has_v6 = ranges.iter().any(|range| range.addr().is_ipv6());
    for (is_v4, at) in ranges.iter().copied().chain(Reach::landmarks()).flat_map(edges) {
        if is_v4 {
            points.push(Ipv4Addr::from(at as u32).into());
            continue;
        }
        points.push(Ipv6Addr::from(at).into());
        // These prefixes carry an IPv4 address: in their last bits, perhaps inverted, or after 2002.
        if has_v6 && matches!(at >> 112, 0 | 0x64 | 0x2001 | 0x2002) {
            let blocks = [at >> 32 << 32, ((at >> 32) + 1) << 32];
            let near = |v4: &u128| {
                [
                    blocks[0] | v4,
                    blocks[1] | v4,
                    blocks[0] | v4 ^ 0xffff_ffff,
                    blocks[1] | v4 ^ 0xffff_ffff,
                    0x2002 << 112 | v4 << 80,
                ]
            };
            points.extend(carried.iter().flat_map(near).map(|at| IpAddr::from(Ipv6Addr::from(at))));
        }
    }
    work.spend(points.len() * ranges.len())?;
    let mut seen = HashSet::default();
    points.retain_mut(|point| {
        *point = point.to_canonical();
        let holders: Vec<usize> = (0..ranges.len()).filter(|at| ranges[*at].contains(&*point)).collect();
        Reach::of(*point) != Reach::Never && seen.insert((Reach::of(*point), holders))
    });
    points.sort_by_key(|point| Reach::of(*point));
    Ok(points)
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_bits().into(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}
