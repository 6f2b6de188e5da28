//! The lab's names and addresses. Every address is on the lab's own loopback interface.

use std::net::Ipv4Addr;

/// The mock resolver.
pub const DNS: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 53);
/// Counts as public to an address check, as the ranges set aside for testing do not.
pub const PUBLIC: Ipv4Addr = Ipv4Addr::new(11, 99, 0, 10);
/// A second address that counts as public.
pub const OTHER_PUBLIC: Ipv4Addr = Ipv4Addr::new(11, 99, 0, 11);
pub const PRIVATE: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 10);
pub const LINK_LOCAL: Ipv4Addr = Ipv4Addr::new(169, 254, 99, 10);
/// `origin.example.test`. No mock listens here, so a server of your own can.
pub const ORIGIN: Ipv4Addr = Ipv4Addr::new(11, 99, 0, 20);
/// `proxy.example.test`. No mock listens here either.
pub const PROXY: Ipv4Addr = Ipv4Addr::new(11, 99, 0, 21);

/// Where the mocks listen, each on ports 80, 443, [`ECHO_PORT`] and [`GREETING_PORT`].
pub const MOCKS: [Ipv4Addr; 5] = [PUBLIC, OTHER_PUBLIC, PRIVATE, LINK_LOCAL, Ipv4Addr::LOCALHOST];
/// Sends back what it gets, until the client has finished sending.
pub const ECHO_PORT: u16 = 7000;
/// Sends [`GREETING`] first, then echoes.
pub const GREETING_PORT: u16 = 7001;
pub const GREETING: &str = "220 lab ready\n";

/// The host whose certificate is self-signed.
pub const BAD_CERTIFICATE_HOST: &str = "badcert.example.test";

/// Every name that has one fixed address. `*` stands for one label or more.
pub const HOSTS: [(&str, Ipv4Addr); 10] = [
    ("api.example.test", PUBLIC),
    ("other.example.test", OTHER_PUBLIC),
    ("*.wild.example.test", PUBLIC),
    ("private.example.test", PRIVATE),
    ("*.private.example.test", PRIVATE),
    ("loopback.example.test", Ipv4Addr::LOCALHOST),
    ("linklocal.example.test", LINK_LOCAL),
    (BAD_CERTIFICATE_HOST, PUBLIC),
    ("origin.example.test", ORIGIN),
    ("proxy.example.test", PROXY),
];
