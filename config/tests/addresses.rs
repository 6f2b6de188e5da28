//! Which addresses a grant reaches. These tests call the decision alone, and open no connection.

mod common;

use agent_box_config::{Cause, Grant};
use common::{HOST, connect, grant, policy};

fn cause(grant: &Grant, address: &str) -> Option<Cause> {
    grant.check_address(address.parse().unwrap()).err().map(|denial| denial.cause())
}

#[test]
fn no_policy_reaches_loopback_link_local_or_metadata() {
    let everything = "allowed_ips: [0.0.0.0/0, '::/0']";
    let addresses = "127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 :: 169.254.169.254 fe80::1 224.0.0.1 ff02::1 255.255.255.255 \
        100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254 \
        ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::7f00:1 2002:a9fe:a9fe::1 2001:0:1:2::80ff:fffe";
    for address in addresses.split(' ') {
        assert_eq!(cause(&grant(&[everything]), address), Some(Cause::ForbiddenAddress), "{address}");
        let named = policy(&[&format!("host: '{address}', port: 80")]);
        assert_eq!(connect(&named, address, 80).unwrap_err().cause(), Cause::ForbiddenAddress, "{address}");
    }
}

#[test]
fn a_private_address_needs_an_exact_host_or_allowed_ips() {
    let wildcard = "host: '*.example.com', port: 443";
    let alone = connect(&policy(&[wildcard]), HOST, 443).unwrap();
    for address in
        "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::".split(' ')
    {
        assert_eq!(cause(&alone, address), Some(Cause::PrivateAddress), "{address}");
        assert_eq!(cause(&grant(&[""]), address), None, "{address}");
    }
    for address in ["203.0.113.7", "2600::1", "64:ff9b::203.0.113.7"] {
        assert_eq!(cause(&alone, address), None, "{address}");
    }
    let ranged = connect(&policy(&[&format!("{wildcard}, allowed_ips: [10.0.0.0/8]")]), HOST, 443).unwrap();
    assert_eq!(cause(&ranged, "10.0.0.1"), None);
}

#[test]
fn allowed_ips_binds_public_addresses_too() {
    let grant = grant(&["allowed_ips: [10.0.0.0/8, 203.0.113.7, '::ffff:192.168.0.0/112']"]);
    for address in ["10.1.2.3", "::ffff:10.1.2.3", "203.0.113.7", "192.168.3.4"] {
        assert_eq!(cause(&grant, address), None, "{address}");
    }
    assert_eq!(cause(&grant, "203.0.113.8"), Some(Cause::AddressNotAllowed));
}

#[test]
fn a_rule_lends_nothing_at_an_address_outside_its_allowed_ips() {
    for lent in ["access: full", "tls: skip"] {
        let other = if lent == "tls: skip" { "" } else { "access: read-only" };
        let grant = grant(&[&format!("allowed_ips: [10.0.0.0/8], {lent}"), other]);
        assert_eq!(cause(&grant, "10.0.0.1"), None);
        assert_eq!(cause(&grant, "203.0.113.7"), Some(Cause::AddressNotAllowed));
    }
    let endpoints = ["host: '*.example.com', port: 443", "host: api.example.com, port: 443, allowed_ips: [10.0.0.0/8]"];
    assert_eq!(cause(&connect(&policy(&endpoints), HOST, 443).unwrap(), "192.168.0.1"), Some(Cause::PrivateAddress));
}

#[test]
fn the_ranges_of_tunnels_add_up() {
    let grant = grant(&["allowed_ips: [10.0.0.0/8]", "allowed_ips: [192.168.0.0/16]"]);
    assert_eq!([cause(&grant, "10.0.0.1"), cause(&grant, "192.168.0.1")], [None, None]);
    assert_eq!(cause(&grant, "172.16.0.1"), Some(Cause::AddressNotAllowed));
}

#[test]
fn an_endpoint_without_a_host_matches_only_address_literals() {
    let policy = policy(&["port: 80, allowed_ips: [10.0.0.0/8]"]);
    assert_eq!(cause(&connect(&policy, "10.0.0.1", 80).unwrap(), "10.0.0.1"), None);
    for host in ["11.0.0.1", "a.test"] {
        assert_eq!(connect(&policy, host, 80).unwrap_err().cause(), Cause::HostNotAllowed);
    }
}
