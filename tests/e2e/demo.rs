//! `make demo`.

use std::time::Duration;

use lab::{Run, command};

/// In a lab of its own, because the demo writes the `default` box and reads the mocks' whole logs.
#[test]
fn every_result_of_the_demo_is_right() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/demo.sh");
    let output = command(env!("CARGO_BIN_EXE_lab"), &["--", script]).run_with(b"", Duration::from_secs(600));
    assert!(output.ok().ends_with("Every result was as expected."), "{output}");
}
