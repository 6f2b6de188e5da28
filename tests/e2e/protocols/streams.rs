//! Nothing is held back, timed out or passed off as finished.

use std::time::Duration;

use lab::{Engine, Run};

use super::{Server, allowing, assert_logged, case, logs, mounts, peak_mib, tool};

#[test]
fn each_small_frame_arrives_before_the_next_is_sent() {
    Server::start(&["https"]).passes("frames", "access: full");
}

#[test]
fn a_stream_that_the_server_aborts_is_an_error_and_is_recorded() {
    let test_box = Server::start(&["https"]).passes("cut", "access: full");
    assert_eq!(logs(&test_box).matches("broke off").count(), 3);

    let test_box = allowing(&["host: api.example.test, port: 443, access: full"]);
    Engine::Docker.sh(&test_box, "curl -sS --http2 https://api.example.test/cut").fails_with("INTERNAL_ERROR");
    assert_logged(&test_box, &["failed  GET", "/cut", "broke off"]);
}

#[test]
fn a_client_that_half_closes_outlasts_a_silence_and_one_that_left_frees_the_server() {
    Server::start(&["http"]).passes("half_close", "access: full");
}

#[test]
fn raw_tcp_carries_a_greeting_a_half_close_a_reset_and_last_words() {
    for settings in ["", "protocol: tcp"] {
        let mut server = Server::start(&["raw"]);
        case(&allowing(&[&server.endpoint(settings)]), "raw", server.port, &[]).ok();
        assert_eq!([server.line(), server.line()], ["3000000", "200001"]);
    }
}

#[test]
fn memory_stays_flat_under_slow_downloads_beside_a_2_gib_upload() {
    let server = Server::start(&["https"]);
    let test_box = allowing(&[&server.endpoint("access: full")]);
    let container = Engine::Docker.detach(&test_box, &mounts().each_ref().map(String::as_str), &["sleep", "inf"]);
    let (port, size) = (server.port.to_string(), (2_u64 << 30).to_string());
    let client = ["exec", &container.id, &tool("python"), "/scripts/clients.py", "crowd", &port, &size];
    let output = Engine::Docker.command(&client).run_with(b"", Duration::from_secs(900));
    assert!(output.code == 0, "{output}\n--- records\n{}", logs(&test_box));

    let peak_mib = peak_mib(&test_box);
    println!("the supervisor's peak: {peak_mib} MiB");
    // Each stalled download fills its buffers, whatever its length.
    assert!(peak_mib < 256, "{peak_mib} MiB");
}
