//! A flood costs its own box a refusal, and other boxes and the host nothing.

use std::thread;

use lab::{Engine, Run, TestBox, command};

use super::{Passed, guarded, logs, passes};
use crate::protocols::{assert_logged, peak_mib};

/// Another box is served from before the flood until after it.
fn beside_a_neighbour(test_box: &TestBox, case: &str) -> Passed {
    let neighbour = Engine::Docker.detach(&guarded(), &[], &["sleep", "inf"]);
    let is_served = || neighbour.exec(&["curl", "-sS", "https://api.example.test/slow/5"]).ok().ends_with("tick 5");
    thread::scope(|scope| {
        let flood = scope.spawn(|| passes(test_box, case));
        while !flood.is_finished() {
            assert!(is_served());
        }
        let passed = flood.join().unwrap();
        assert!(is_served());
        passed
    })
}

#[test]
fn stalled_downloads_are_refused_and_then_ended_before_memory_runs_out() {
    let test_box = guarded();
    let _running = beside_a_neighbour(&test_box, "stalls");
    println!("the supervisor's peak: {} MiB", peak_mib(&test_box));
    assert!(peak_mib(&test_box) < 900);
    assert_logged(&test_box, &["denied", "already hold 384 MiB"]);
    assert_logged(&test_box, &["denied", "was ended", "576 MiB"]);
}

#[test]
fn a_flood_of_resets_takes_little_memory_and_hides_no_request() {
    let test_box = guarded();
    let passed = passes(&test_box, "resets");
    assert!(peak_mib(&test_box) < 128, "{} MiB", peak_mib(&test_box));
    assert!(logs(&test_box).matches("allowed GET").count() >= passed.requests.len());
}

#[test]
fn a_stream_past_the_limit_is_refused() {
    assert!(passes(&guarded(), "streams").requests.is_empty());
}

#[test]
fn a_flood_of_denials_leaves_the_disk_and_other_boxes_alone() {
    let test_box = guarded().config("[records]\nmax_size = '1MiB'");
    assert_eq!(beside_a_neighbour(&test_box, "denials").requests.len(), 4);
    let size = command("du", &["-sk", &format!("/var/lib/agent-box/boxes/{}", test_box.name())]).run();
    assert!(size.ok().split('\t').next().unwrap().parse::<u32>().unwrap() < 1024, "{size}");
}
