//! Requests in a period, and bytes in a run.

use lab::{Engine, TestBox, mock, unique, wait_until};

use super::rest::API;
use super::{Origin, assert_logged, logs, policy};

#[test]
fn concurrent_requests_cannot_overshoot_and_a_reload_gives_none_back() {
    let policy = policy("budget: {requests: 10, per: 1h}", API, &["access: full"]);
    let (test_box, mark) = (TestBox::new(&policy), unique("budget"));
    let container = Engine::Docker.detach(&test_box, &[], &["sleep", "inf"]);
    let url = format!("https://api.example.test/{mark}");
    let crowd = format!(
        "curl -sZ --parallel-immediate -o '/tmp/#1' -w '%{{http_code}} %header{{retry-after}}\\n' '{url}/[1-40]'"
    );
    let answers = container.exec(&["sh", "-c", &crowd]);
    let waits: Vec<u32> = answers.ok().lines().filter_map(|line| line.strip_prefix("429 ")?.parse().ok()).collect();
    assert!(waits.len() == 30 && waits.iter().all(|wait| (3000..=3600).contains(wait)), "{}", answers.ok());
    assert_eq!(mock::requests(&mark).len(), 10);

    test_box.write("policy.yaml", policy.replace("requests: 10", "requests: 11"));
    wait_until("the reload", || logs(&test_box).contains(" loaded "));
    container.exec(&["sh", "-c", &crowd]).ok();
    assert_eq!(mock::requests(&mark).len(), 11);
    let grpc = container.exec(&["curl", "-si", "--http2", "-HContent-Type: application/grpc", "-d", "", &url]);
    assert!(grpc.ok().contains("grpc-status: 8"), "{}", grpc.ok());
    assert_logged(&test_box, &["denied  GET", "over budget", "10 requests in 1h"]);
}

#[test]
fn uploads_stop_at_the_budget_with_or_without_a_length() {
    for version in ["--http1.1", "--http2"] {
        let (test_box, mark) =
            (TestBox::new(&policy("budget: {upload_bytes: 1MB}", API, &["access: full"])), unique("bytes"));
        let script = format!(
            "put() {{ curl -s {version} -o /dev/null -w '%{{http_code}}\\n' -T $1 https://api.example.test/upload/{mark}; }}
            head -c 300000 /dev/zero >/tmp/part
            (for i in 1 2 3 4 5 6; do put /tmp/part & done; wait) | sort
            put - </tmp/part; put /dev/null"
        );
        assert_eq!(Engine::Docker.sh(&test_box, &script).ok().replace('\n', " "), "200 200 200 429 429 429 429 200");
        let arrived: u64 = mock::requests(&mark).iter().map(|request| request.body_length).sum();
        assert!((900_000..=1_000_000).contains(&arrived), "{arrived}");
    }
}

#[test]
fn each_member_of_a_batch_spends_a_request() {
    let origin = Origin::start();
    let policy = origin.policy("budget: {requests: 3, per: 1h}", &["path: /graphql, protocol: graphql, access: full"]);
    let two = r#"$URL/graphql --json '[{"query":"{viewer}"},{"query":"{viewer}"}]'"#;
    origin.answers(&TestBox::new(&policy), &[(two, &[" 200"]), (two, &[" 429"])]);
    assert_eq!(origin.ran(), "viewer, viewer");
}

#[test]
fn a_websocket_spends_the_upload_budget() {
    let origin = Origin::start();
    origin.sh(&TestBox::new(&origin.policy("budget: {upload_bytes: 1000}", &["access: full"])), "client budget").ok();
    assert_eq!(origin.ran(), "got 600");
}
