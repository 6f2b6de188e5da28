//! Writing policies: `allow`, the commands that `logs` prints, and `policy check` of a box.

mod check;
mod denials;
mod files;

use std::fs;

use lab::{Output, Run, TestBox, command};

fn policy_of(test_box: &TestBox) -> String {
    fs::read_to_string(test_box.dir().join("policy.yaml")).unwrap()
}

fn shell(line: &str) -> Output {
    command("sh", &["-c", line]).run()
}
