use std::fs::File;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wire::{CallId, FromNetfence, ToKeeper, ToNetfence};

use crate::harness::*;

const API: &str = "api.example.com";

fn memory_file() -> File {
    memfd_create("journal", MemfdFlags::ALLOW_SEALING).unwrap().into()
}

#[test]
fn a_bad_policy_is_reported_to_the_keeper() {
    let mut run = Run::start();
    run.reload("version: 7");
    let mut said = std::iter::repeat_with(|| run.keeper.receive().unwrap().0);
    let answer = said.find(|message| !matches!(message, ToKeeper::Written(_))).unwrap();
    assert!(matches!(&answer, ToKeeper::Failed(reason) if reason.starts_with("policy.yaml: line 1")), "{answer:?}");
    assert!(run.thread.join().unwrap().is_err());
}

#[test]
fn the_run_ends_with_its_keeper() {
    let run = Run::start();
    drop(run.keeper);
    assert!(run.thread.join().unwrap().unwrap_err().to_string().starts_with("the keeper is gone"));
}

#[test]
fn nothing_is_allowed_once_the_journal_cannot_be_written() {
    let mut run = Run::spawn();
    let journal = memory_file();
    assert!(matches!(run.begin(journal.try_clone().unwrap()), ToKeeper::Ready));
    let mut earlier = run.connect_tls(API, API);
    fcntl_add_seals(&journal, SealFlags::WRITE).unwrap();

    let (head, body) = exchange(&mut earlier, get(API));
    assert!(head.starts_with("HTTP/1.1 503") && body.contains("the journal cannot be written"), "{head}");
    assert_eq!(refusal(&mut run.connect("a.files.example.com", 80), get("a.files.example.com")), "503 journal");
    assert_eq!(run.try_connect("a.files.example.com", 22).unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[test]
fn a_connection_that_arrives_without_its_descriptor_is_recorded_and_survived() {
    let mut run = Run::start();
    run.call(CallId(5), (run.look_up(API), 443).into());
    assert!(matches!(run.netfence.receive().unwrap().0, ToNetfence::Accept { call: CallId(5) }));
    run.netfence.send(&FromNetfence::Connected { call: CallId(5) }, Vec::new()).unwrap();
    drop(run.connect(API, 443));
    assert_eq!(run.outline(), ["connect allowed", "connect failed limit", "connect allowed"]);
}

#[test]
fn a_netfence_that_does_not_read_blocks_nothing_and_connections_are_bounded() {
    const LIMIT: u64 = 16_384;
    let mut run = Run::start();
    let destination = (run.look_up(API), 443).into();
    for call in 0..=LIMIT {
        run.call(CallId(call), destination);
    }
    run.look_up("still.example.org");
    for expected in 0..LIMIT {
        assert!(matches!(run.netfence.receive().unwrap().0, ToNetfence::Accept { call } if call.0 == expected));
    }
    assert!(matches!(run.netfence.receive().unwrap().0, ToNetfence::Fail { errno: 24, .. }));

    run.netfence.send(&FromNetfence::Abandoned { call: CallId(0) }, Vec::new()).unwrap();
    assert!(run.try_connect(API, 443).is_ok());
}

#[test]
fn a_visitor_past_the_limit_waits_for_another_to_leave() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let mut run = Run::start();
    let mut visit = || {
        let visitor = TcpStream::connect(run.ingress).unwrap();
        assert!(matches!(run.netfence.receive().unwrap().0, ToNetfence::Sockets));
        visitor
    };
    let _served: Vec<_> = (0..2048).map(|_| visit()).collect();
    let _waiting = TcpStream::connect(run.ingress).unwrap();
    assert!(!wire::is_readable(&run.netfence, Duration::from_millis(200)));
    run.netfence.send(&FromNetfence::Sockets, Vec::new()).unwrap();
    assert!(matches!(run.netfence.receive().unwrap().0, ToNetfence::Sockets));
}
