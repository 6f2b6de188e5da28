//! Resolvers that ask for A and AAAA together, and give up if either answer is an error.

use std::net::Ipv4Addr;

use super::*;

fn glibc_address(container: &Container) -> String {
    let address: Ipv4Addr = sh(container, "getent ahostsv4 api.example.test | sed 's/ .*//;q'").ok().parse().unwrap();
    address.to_string()
}

#[test]
fn musl_resolves_a_name_that_has_no_aaaa() {
    let folder = folder();
    let program = format!("{folder}/resolve");
    command("musl-gcc", &["-static", "-o", &program, "-x", "c", "-"]).run_with_stdin(include_str!("resolve.c")).ok();
    let container = idle(&Engine::Docker.stock_image(), &TestBox::new(POLICY), &[&shared(&folder)]);
    assert_eq!(exec(&container, &[&program, "api.example.test"]).ok(), glibc_address(&container));
}

#[test]
fn c_ares_gets_an_empty_answer_for_aaaa_and_resolves_the_name() {
    let [mount, path] = conda();
    let container = idle(&Engine::Docker.stock_image(), &TestBox::new(POLICY), &[&mount, &path]);
    let answer = sh(&container, "adig -t AAAA api.example.test");
    assert!(answer.ok().contains("status: NOERROR") && answer.ok().contains("ANSWER: 0"), "{answer}");
    let found = sh(&container, "ahost -t u api.example.test");
    assert_eq!(found.ok().split_whitespace().collect::<Vec<_>>(), ["api.example.test", &glibc_address(&container)]);
}
