use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;

use crate::harness::*;

#[test]
fn each_name_keeps_a_stand_in_of_its_own_and_no_lookup_is_a_decision() {
    let run = Run::start();
    let (allowed, denied) = (run.look_up("api.example.com"), run.look_up("_denied.example.org"));
    assert_eq!([allowed.octets()[0], denied.octets()[0]], [29, 29]);
    assert_ne!(allowed, denied);
    assert_eq!(run.look_up("API.Example.com."), allowed);
    assert_eq!([run.look_up("localhost"), run.look_up("app.localhost")], [Ipv4Addr::LOCALHOST; 2]);
    assert!(run.outline().is_empty());
}

#[test]
fn other_types_get_an_empty_success() {
    let run = Run::start();
    run.dns.send(b"not a question").unwrap();
    for kind in [RecordType::AAAA, RecordType::TXT, RecordType::HTTPS] {
        let reply = run.ask("api.example.com", kind);
        assert_eq!((reply.metadata.response_code, reply.answers.len()), (ResponseCode::NoError, 0));
        assert_eq!(reply.queries[0].query_type(), kind);
    }
}

#[test]
fn tcp_gives_the_same_answers() {
    let run = Run::start();
    let mut stream = TcpStream::connect(run.dns_tcp).unwrap();
    stream.set_read_timeout(PATIENCE).unwrap();
    for name in ["a.example.com", "b.example.com"] {
        let query = question(name, RecordType::A);
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat()).unwrap();
        let mut length = [0; 2];
        stream.read_exact(&mut length).unwrap();
        let mut reply = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(address_in(&Message::from_vec(&reply).unwrap()), run.look_up(name));
    }
}

#[test]
fn a_connection_past_the_limit_is_closed_unanswered_and_a_silent_one_in_time() {
    let (run, query) = (Run::start(), question("a.example.com", RecordType::A));
    let ask = || {
        let mut stream = TcpStream::connect(run.dns_tcp).unwrap();
        stream.set_read_timeout(PATIENCE).unwrap();
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat()).ok()?;
        stream.read_exact(&mut [0; 2]).ok().map(|()| stream)
    };
    let mut open: Vec<_> = std::iter::from_fn(ask).take(300).collect();
    assert_eq!(open.len(), 256);
    open[0].read_to_end(&mut Vec::new()).unwrap();
    assert!(ask().is_some());
}

#[test]
fn denied_names_cannot_use_up_the_stand_ins_of_allowed_ones() {
    let mut run = Run::start();
    let mut seen = HashSet::new();
    let mut flood = (0..10_000).map(|index| run.ask(&format!("n{index}.example.org"), RecordType::A));
    let overflow = flood.find(|reply| !seen.insert(address_in(reply))).unwrap();
    assert_eq!(overflow.answers[0].ttl, 1);
    assert!(!seen.contains(&run.look_up("new.files.example.com")));
    assert_eq!(refusal(&mut run.connect_tls("late.example.org", "late.example.org"), get("x")), "403 limit");
}

#[test]
fn an_address_that_stands_in_for_nothing_is_judged_as_itself() {
    let mut run = Run::start();
    assert_eq!(refusal(&mut run.connect_tls("29.9.9.9", "29.9.9.9"), get("29.9.9.9")), "403 host_not_allowed");
    assert_eq!(run.finish().1[0].host.as_deref(), Some("29.9.9.9"));
}
