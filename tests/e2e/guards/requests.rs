//! A request that a server could read otherwise than the policy did goes no further, and leaves a record.

use lab::{mock, net, wait_until};

use super::{Passed, guarded, logs, passes};

/// Each refusal has its record, and so many requests reach the server.
#[track_caller]
fn refused(case: &str, forwarded: usize) -> Passed {
    let test_box = guarded();
    let (passed, denials) = (passes(&test_box, case), || logs(&test_box).matches(" denied  ").count());
    println!("{} refusals:\n{:.8000}", passed.refusals, logs(&test_box));
    wait_until("a record of each refusal", || denials() >= passed.refusals);
    assert_eq!((denials(), passed.requests.len()), (passed.refusals, forwarded));
    passed
}

#[test]
fn ambiguous_lengths_and_codings_in_http1_are_refused() {
    refused("framing1", 0);
}

#[test]
fn what_http2_could_smuggle_into_http1_is_refused_with_a_record() {
    refused("framing2", 0);
}

#[test]
fn no_body_becomes_a_request_and_a_broken_one_never_looks_whole() {
    let passed = passes(&guarded(), "chunks");
    assert_eq!(passed.requests.iter().filter(|request| request.body_complete).count(), 8);
}

#[test]
fn no_spelling_of_another_host_passes_in_either_version() {
    refused("names", 1);
}

#[test]
fn no_spelling_of_a_denied_path_passes_in_either_version() {
    refused("paths", 2);
}

#[test]
fn a_name_that_rebinds_or_has_one_forbidden_address_is_denied() {
    let request = &refused("rebinding", 1).requests[0];
    let connection = mock::connections().into_iter().find(|it| it.id == request.connection).unwrap();
    assert_eq!(connection.to.ip(), net::PUBLIC);
}

#[test]
fn slow_heads_hold_up_nothing_and_endless_ones_are_refused() {
    refused("heads", 202);
}

#[test]
fn a_compressed_or_long_body_under_inspection_is_refused_unread() {
    refused("bodies", 0);
}
