//! Limits that no other test reaches. Those that take long to reach are in the soak.

use std::net::TcpListener;

use lab::{Engine, TestBox, agent_box, net, unique};
use serde_json::Value;

use super::logs;
use crate::protocols::allowing;

/// Prints whether a further client of the receiver is kept waiting, and its status once there is room.
const RECEIVER: &str = r"
import select, socket
def client(text):
    peer = socket.create_connection(('127.0.0.53', 14318), 80)
    peer.sendall(text)
    return peer
post = b'POST /v1/logs HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 2\r\n'
whole, stalled = post + b'\r\n{}', post + b'Expect: 100-continue\r\n\r\n'
for count, text, answer in [(4, stalled, b' 100 '), (512, whole, b' 200 ')]:
    held = []
    for _ in range(count):
        held.append(client(text))
        assert answer in held[-1].recv(999)
    with client(whole) as further:
        is_waiting = not select.select([further], [], [], 0.3)[0]
        for peer in held:
            peer.close()
        print(is_waiting, further.recv(999).split()[1].decode())
";

fn with_target(more: &str) -> TestBox {
    let target = format!("[telemetry.all]\nkind = 'file'\ndestination = '/tmp/{}/records.jsonl'", unique("target"));
    TestBox::new("version: 1").config(&format!("{target}\n{more}"))
}

#[test]
fn an_ancestor_past_the_limit_does_not_count() {
    let test_box = TestBox::new(
        "version: 1\nnetwork_policies:\n  api:\n    endpoints: [{host: api.example.test, port: 443}]\n    \
         binaries: [{path: /usr/bin/timeout}]",
    );
    // `timeout` and the shell are two more.
    let script = "nest() {
            if [ $1 = 0 ]; then curl -so /dev/null -w '%{http_code} ' https://api.example.test; else (nest $(($1 - 1))); fi; :
        }; nest 62; nest 63";
    assert_eq!(Engine::Docker.run(&test_box, &[], &["timeout", "80", "sh", "-c", script]).ok(), "200 403");
}

#[test]
fn the_receivers_further_clients_wait_their_turn() {
    assert_eq!(Engine::Docker.run(&with_target(""), &[], &["python3", "-c", RECEIVER]).ok(), "True 200\nTrue 200");
}

#[test]
fn output_and_signals_past_their_share_are_counted() {
    let test_box = with_target("[activity]\noutput = true\n[records]\nmax_size = '1MiB'");
    let script = r#"for i in $(seq 200); do printf 'line %0999d\n' $i; done
        printf '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"signal %0999d"}}]}]}]}' 0 >/tmp/log
        curl -fsS --json @/tmp/log "$OTEL_EXPORTER_OTLP_ENDPOINT/v1/logs?[1-200]" >/dev/null"#;
    assert_eq!(Engine::Docker.sh(&test_box, script).ok().lines().count(), 200);
    let (journal, events) = (test_box.journal(), agent_box(&["logs", test_box.name(), "--json"]));
    let fields = events.ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["unmapped"].take());
    for (kind, text) in [("output", "line 000"), ("agent_signal", "signal 000")] {
        let kept = journal.iter().filter(|line| line.contains(text)).count() as u64;
        let counts = fields.clone().filter(|it| it["counted"] == kind).map(|it| it["count"].as_u64().unwrap());
        assert!((1..20).contains(&kept) && kept + counts.sum::<u64>() == 200, "{kept} of {kind}:\n{events}");
    }
}

#[test]
fn a_server_that_reads_nothing_does_not_keep_a_run_from_ending() {
    let server = TcpListener::bind((net::ORIGIN, 0)).unwrap();
    let port = server.local_addr().unwrap().port();
    let test_box = allowing(&[&format!("host: origin.example.test, port: {port}, protocol: tcp")]);
    let fill = format!(
        "import select, socket
peer = socket.create_connection(('origin.example.test', {port}))
peer.setblocking(False)
while select.select([], [peer], [], 0.5)[1]: peer.send(bytes(65536))"
    );
    let output = Engine::Docker.run(&test_box, &[], &["python3", "-c", &fill]);
    assert_eq!((output.code, &*output.stderr), (0, ""));
    assert!(!logs(&test_box).contains("killed"), "{}", logs(&test_box));
    assert!(!agent_box(&["verify", test_box.name()]).ok().contains("crashed"));
}
