//! A credential goes only where it is bound, and nobody else's goes there.

use lab::{TestBox, agent_box, wait_until};

use super::echo::{Echo, SECRET};
use super::positions::EVERYWHERE;
use crate::protocols::assert_logged;

/// Waits for this many OCSF Detection Findings that name the cause.
fn assert_findings(test_box: &TestBox, cause: &str, count: usize) {
    wait_until("the findings", || {
        let events = agent_box(&["logs", test_box.name(), "--json"]);
        events.ok().lines().filter(|line| line.contains(r#""class_uid":2004"#) && line.contains(cause)).count() == count
    });
}

#[test]
fn a_placeholder_for_another_destination_is_refused() {
    let echo = Echo::start(SECRET);
    let test_box = echo.boxed(1, EVERYWHERE);
    echo.passes(&test_box, &["misplaced"]);
    assert_logged(&test_box, &["denied  POST", "other.example.test", "credential echo, which is not meant for there"]);
    assert_findings(&test_box, "credential_misplaced", 5);
}

#[test]
fn somebody_elses_credential_is_refused_unless_the_box_opts_out() {
    let (echo, keys) = (Echo::start(SECRET), format!("{EVERYWHERE}\nheader = 'X-Api-Key'"));
    let test_box = echo.boxed(1, &keys);
    echo.passes(&test_box, &["foreign"]);
    assert_logged(&test_box, &["denied  GET", "a credential other than the box's echo"]);
    assert_findings(&test_box, "credential_foreign", 4);
    assert!(!test_box.journal().concat().contains("theirs"));
    echo.passes(
        &echo.boxed(1, &format!("{keys}\nallow_other_credentials = true\n[agent.env]\nTOLERATED = '1'")),
        &["foreign"],
    );
}

#[test]
fn somebody_elses_key_is_refused_in_the_usual_places_that_are_not_declared() {
    let echo = Echo::start(SECRET);
    echo.passes(&echo.boxed(1, ""), &["rivals"]);
}

#[test]
fn a_credential_is_limited_to_its_binaries() {
    let echo = Echo::start(SECRET);
    let test_box = echo.boxed(1, "binaries = ['/**/curl']\nusername = 'oauth2'");
    echo.passes(&test_box, &["programs"]);
    assert_logged(&test_box, &["denied  GET", "python3.13 may not use credential echo"]);
}
