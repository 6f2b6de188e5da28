//! The parts' own errors.

use std::fs;

use lab::{Engine, Run, TestBox, command};

use super::{POLICY, recorded, so_far};
use crate::runtime::pid_of;

#[test]
fn what_a_part_says_and_the_error_that_ends_it_reach_the_journal() {
    let test_box = TestBox::new(POLICY);
    let container = Engine::Docker28.detach(&test_box, &[], &["sleep", "600"]);
    // Where Rust writes a panic, or that memory has run out.
    fs::write(format!("/proc/{}/fd/2", pid_of(&container, "supervisor")), "panicked at\nsomewhere\n").unwrap();
    lab::wait_until("the record", || !so_far(&test_box, "diagnostic").is_empty());

    // `poll` refuses more descriptors than the limit.
    let netfence = pid_of(&container, "netfence").to_string();
    let as_its_user = ["--reuid=1000", "--regid=1000", "--clear-groups", "prlimit", "--nofile=1", "--pid", &netfence];
    command("setpriv", &as_its_user).run().ok();
    container.exec(&["true"]);
    let records = recorded(&test_box, "diagnostic");
    let said: Vec<_> = records.iter().map(|record| [&record["agent_box.part"], &record["agent_box.reason"]]).collect();
    assert_eq!(said[..2], [["supervisor", "panicked at\nsomewhere"], ["netfence", "Invalid argument (os error 22)"]]);
}
