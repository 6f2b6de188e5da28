//! Hosts, ports and programs.

mod common;

use agent_box_config::{Cause, Grant, Host, Policy};
use common::{HOST, connect, grant, policy};

fn for_binary(pattern: &str) -> Policy {
    Policy::parse(&common::text(&["host: a.test, port: 1"]).replace("/bin/tool", &format!("'{pattern}'"))).unwrap()
}

fn admits(policy: &Policy, programs: &[&str]) -> bool {
    let programs: Vec<_> = programs.iter().map(ToString::to_string).collect();
    policy.connect(&programs, &"a.test".parse().unwrap(), 1).is_ok()
}

#[test]
fn a_host_has_one_spelling() {
    for (written, shown) in
        [("A_b.Example.COM.", "a_b.example.com"), ("::ffff:1.2.3.4", "1.2.3.4"), ("[2001:DB8::1]", "2001:db8::1")]
    {
        assert_eq!(written.parse::<Host>().unwrap().to_string(), shown);
    }
    let long = "a".repeat(64);
    for bad in
        ["", ".", "a..b", "a b", "a.test:1", "bücher.test", "2130706433", "0x7f.0x1", "010.0.0.1", "[1.2.3.4]", &long]
    {
        assert!(bad.parse::<Host>().is_err(), "{bad}");
    }
}

#[test]
fn wildcards_keep_to_labels_and_exclude_the_apex() {
    for (pattern, named, others) in [
        ("*.Example.com", "a.example.com", "example.com a.b.example.com aexample.com a.example.com.evil.test"),
        ("**.example.com", "a.example.com a.b.example.com", "example.com aexample.com"),
        ("*-ai.example.com", "eu-ai.example.com", "ai.example.com a.eu-ai.example.com"),
        ("s[0-3]?.*.example.com", "s3a.eu.example.com", "s4a.eu.example.com s3.eu.example.com"),
    ] {
        let policy = policy(&[&format!("host: '{pattern}', port: 443")]);
        for (hosts, expected) in [(named, true), (others, false)] {
            for host in hosts.split(' ') {
                assert_eq!(connect(&policy, host, 443).is_ok(), expected, "{pattern} {host}");
                assert_eq!(policy.names_host(&host.parse().unwrap()), expected, "{pattern} {host}");
            }
        }
    }
}

#[test]
fn one_rule_must_match_host_port_and_program() {
    let policy = Policy::parse(include_str!("fixtures/policy.yaml")).unwrap();
    let cause = |program: &str, host: &str, port| {
        policy.connect(&[program.into()], &host.parse().unwrap(), port).err().map(|denial| denial.cause())
    };
    assert_eq!(cause("/usr/bin/git", "forge.example.com", 443), None);
    assert_eq!(cause("/home/me/.tools/bin/python3.13", "eu.packages.example.com", 80), None);
    assert_eq!(cause("/usr/bin/git", "eu.packages.example.com", 443), Some(Cause::ProgramNotAllowed));
    assert_eq!(cause("/usr/bin/git", "unused.example.com", 443), Some(Cause::ProgramNotAllowed));
    assert_eq!(cause("/usr/bin/git", "forge.example.com", 6379), Some(Cause::PortNotAllowed));
    assert_eq!(cause("/usr/bin/git", "example.com", 443), Some(Cause::HostNotAllowed));
}

#[test]
fn any_ancestor_counts_and_no_program_matches_nothing() {
    assert!(admits(&for_binary("/bin/agent"), &["/bin/curl", "/bin/sh", "/bin/agent"]));
    assert!(!admits(&for_binary("/bin/agent"), &["/bin/agent2", "/usr/bin/agent"]));
    assert!(!admits(&for_binary("/**"), &[]));
}

#[test]
fn links_add_the_real_form_literally() {
    let mut exact = for_binary("/bin/python3");
    assert_eq!(exact.binary_paths(), ["/bin/python3"]);
    exact.add_links(&[("/bin/python3".into(), "/usr/bin/py*".into())]);
    assert!(
        admits(&exact, &["/usr/bin/py*"]) && admits(&exact, &["/bin/python3"]) && !admits(&exact, &["/usr/bin/pyx"])
    );

    let mut glob = for_binary("/bin/node*");
    assert_eq!(glob.binary_paths(), ["/bin"]);
    glob.add_links(&[("/bin".into(), "/usr/bin".into())]);
    assert!(admits(&glob, &["/usr/bin/nodejs"]) && !admits(&glob, &["/usr/bin/curl"]));
    assert!(for_binary("/**").binary_paths().is_empty());
}

#[test]
fn control_plane_ports_are_never_reached() {
    for port in [2379, 2380, 6443, 10250, 10255] {
        let denial = connect(&policy(&[&format!("host: {HOST}, port: {port}")]), HOST, port).unwrap_err();
        assert_eq!(denial.cause(), Cause::ForbiddenPort);
    }
}

#[test]
fn inspection_prevails_over_tunnels() {
    let modes = |grant: Grant| (grant.inspects(), grant.skips_tls(), grant.is_raw_tcp(), grant.rule().to_owned());
    assert_eq!(modes(grant(&["tls: terminate"])), (false, false, false, "r0".into()));
    assert_eq!(modes(grant(&["", "tls: skip"])), (false, true, false, "r1".into()));
    assert_eq!(modes(grant(&["protocol: tcp"])), (false, false, true, "r0".into()));
    assert_eq!(modes(grant(&["protocol: tcp, tls: skip", "access: full"])), (true, false, false, "r1".into()));
}

#[test]
fn the_order_of_rules_does_not_choose_the_deciding_one() {
    let rule = |key| format!("  {key}: {{endpoints: [{{host: a.test, port: 1}}], binaries: [{{path: /bin/tool}}]}}\n");
    for keys in [["a", "b"], ["b", "a"]] {
        let policy = Policy::parse(&format!("version: 1\nnetwork_policies:\n{}", keys.map(rule).concat())).unwrap();
        let grant = connect(&policy, "a.test", 1).unwrap();
        drop(policy);
        assert_eq!(std::thread::spawn(move || grant.rule().to_owned()).join().unwrap(), "a");
    }
}
