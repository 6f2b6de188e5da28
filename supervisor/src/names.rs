//! Stand-in addresses: each name that the workload looks up gets one for the whole run.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use config::{Host, HostName};

use crate::limits;

/// Shared by the names that get no stand-in of their own, and always denied.
pub const OVERFLOW: Ipv4Addr = Ipv4Addr::new(29, 0, 0, 1);
/// 29.0.0.0/8 is public to the address guards that agents ship, and serves nothing on the internet.
const FIRST: u32 = OVERFLOW.to_bits() + 1;

#[derive(Default)]
pub struct Names(RefCell<Table>);

#[derive(Default)]
struct Table {
    /// In the order of their addresses.
    names: Vec<HostName>,
    addresses: HashMap<HostName, Ipv4Addr>,
    listed: u32,
    unlisted: u32,
}

impl Names {
    /// Names that no rule could match count apart, so that they cannot use up the addresses of those that one could.
    pub fn stand_in(&self, name: &HostName, is_listed: impl FnOnce() -> bool) -> Ipv4Addr {
        let table = &mut *self.0.borrow_mut();
        if let Some(address) = table.addresses.get(name) {
            return *address;
        }
        let (used, limit) = match is_listed() {
            true => (&mut table.listed, limits::NAMES),
            false => (&mut table.unlisted, limits::UNLISTED_NAMES),
        };
        if *used == limit {
            return OVERFLOW;
        }
        *used += 1;
        let address = Ipv4Addr::from_bits(FIRST + table.names.len() as u32);
        table.names.push(name.clone());
        table.addresses.insert(name.clone(), address);
        address
    }

    /// The name that `address` stands in for, or else the address itself.
    pub fn host_at(&self, address: IpAddr) -> Host {
        if let IpAddr::V4(address) = address.to_canonical()
            && let Some(index) = address.to_bits().checked_sub(FIRST)
            && let Some(name) = self.0.borrow().names.get(index as usize)
        {
            return Host::Name(name.clone());
        }
        address.into()
    }
}
