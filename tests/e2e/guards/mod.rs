//! Bad input and floods from a workload, aimed at the lab's mocks.

mod floods;
mod limits;
mod pages;
mod requests;

use std::time::Duration;

use lab::{Container, Engine, Run, TestBox, mock, unique};

use crate::protocols::{allowing, logs, mounts, tool};

const SCRIPTS: &str = concat!("-v", env!("CARGO_MANIFEST_DIR"), "/e2e/guards:/guards:ro");

fn guarded() -> TestBox {
    allowing(&[
        "host: api.example.test, ports: [80, 443], access: full, deny_rules: [{method: '*', path: '/admin/**'}]",
        "host: api.example.test, ports: [80, 443], path: /graphql, protocol: graphql, access: read-only",
        "host: '*.rebind.example.test', port: 80",
        "host: mixed.example.test, port: 80",
        "host: mapped.example.test, port: 80, access: full",
    ])
}

/// A case of `cases.py` that has passed, in a container that still runs.
struct Passed {
    refusals: usize,
    /// What reached the server.
    requests: Vec<mock::Request>,
    _container: Container,
}

#[track_caller]
fn passes(test_box: &TestBox, case: &str) -> Passed {
    let (mark, [tools, _]) = (unique("guard"), mounts());
    let container = Engine::Docker.detach(test_box, &[&tools, SCRIPTS], &["sleep", "inf"]);
    let client = ["exec", &container.id, &tool("python"), "-B", "/guards/cases.py", case, &mark];
    let output = Engine::Docker.command(&client).run_with(b"", Duration::from_secs(600));
    assert!(output.code == 0, "{output}\n--- records\n{:.4000}", logs(test_box));
    let requests = mock::requests(&mark);
    for request in &requests {
        let is_cut = !request.body_complete && request.target.starts_with("/ok/");
        assert!(is_cut || (request.target.contains("/fine/") && !request.target.contains("admin")), "{request:?}");
        assert!(request.header("content-length").and(request.header("transfer-encoding")).is_none(), "{request:?}");
    }
    Passed { refusals: output.ok().parse().unwrap(), requests, _container: container }
}
