//! Whichever way a server repeats a secret, the workload gets the placeholder.

use lab::{Engine, TestBox};

use super::echo::{Echo, SECRET};
use crate::protocols::{assert_logged, peak_mib};

const LONGER_THAN_ITS_PLACEHOLDER: &str = "sk-ant-api03-Zk3_9xQ-w7Lm2PbV8cRt5YhN0dGs4JfA6uEo1iKqXzBvCnMl_-Hy7TgAA";

#[test]
fn heads_bodies_events_ranges_frames_and_calls_are_scrubbed() {
    for secret in [SECRET, LONGER_THAN_ITS_PLACEHOLDER] {
        let echo = Echo::start(secret);
        echo.passes(&echo.boxed(3, ""), &["heads", "bodies", "events", "ranges", "frames", "calls"]);
    }
}

#[test]
fn a_reply_that_cannot_be_searched_fails_and_a_bomb_takes_no_memory() {
    let echo = Echo::start(SECRET);
    let test_box = echo.boxed(1, "");
    let _running = echo.passes(&test_box, &["unreadable", "stored", "bomb"]);
    assert!(peak_mib(&test_box) < 128);
    assert_logged(&test_box, &["failed  GET", "/whole/compress", "cannot be searched"]);
    assert_logged(&test_box, &["failed  GET", "/stored/zstd", "a compressed file that holds one"]);
    assert_logged(&test_box, &["failed  GET", "/unfinished", "in the middle of its compression"]);
}

#[test]
fn a_reply_is_scrubbed_in_either_version_of_http() {
    let policy = "version: 1\nnetwork_policies:\n  api: {binaries: [{path: '/**'}], endpoints: [{host: api.example.test, port: 443}]}";
    let script = r#"for version in --http1.1 --http2; do
        test "$(curl -sS $version -H "Authorization: Bearer $API_KEY" https://api.example.test/reflect)" = "Bearer $API_KEY" || exit
    done"#;
    Engine::Podman.sh(&TestBox::new(policy).api_credential(), script).ok();
}
