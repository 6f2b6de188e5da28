//! Request rules of every protocol, against real clients and servers.

mod budgets;
mod git;
mod graphql;
mod rest;
mod rpc;
mod websocket;

use std::fs;
use std::process::Command;

use lab::{Engine, Output, Run, TestBox, command};
use tempfile::TempDir;

use crate::protocols::{Server, assert_logged, logs};

/// The programs of `tests/setup/rules.sh`, at the same path in the lab and in a box.
const TOOLS: &str = "/var/cache/agent-box-lab/conda/envs/rules";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/rules/scripts");

/// A policy whose rule `test` has these further keys, and grants any program these endpoints at `place`.
fn policy(keys: &str, place: &str, endpoints: &[&str]) -> String {
    let endpoints: String = endpoints.iter().map(|keys| format!("{{{place}, {keys}}}, ")).collect();
    format!(
        "version: 1\nnetwork_policies:\n  test: {{binaries: [{{path: '/**'}}], endpoints: [{endpoints}], {keys}}}\n"
    )
}

/// `scripts/server.py`.
struct Origin {
    server: Server,
    dir: TempDir,
}

impl Origin {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut python = command(format!("{TOOLS}/bin/python"), &["-Wignore", &format!("{SCRIPTS}/server.py")]);
        let mut server = Server::spawn(python.arg(dir.path()), 0);
        server.port = server.line().parse().expect("the server prints its port");
        Self { server, dir }
    }

    fn policy(&self, keys: &str, endpoints: &[&str]) -> String {
        policy(keys, &format!("host: origin.example.test, port: {}", self.server.port), endpoints)
    }

    fn allowing(&self, endpoints: &[&str]) -> TestBox {
        TestBox::new(&self.policy("", endpoints))
    }

    /// A script in which `URL` is the server's, and `client CASE` runs a case of `scripts/clients.py`.
    fn command(&self, test_box: &TestBox, script: &str) -> Command {
        let url = format!("-eURL=https://origin.example.test:{}", self.server.port);
        let flags = ["-i", &url, &format!("-v{TOOLS}:{TOOLS}:ro"), &format!("-v{SCRIPTS}:/scripts:ro")];
        let script = format!("client() {{ {TOOLS}/bin/python -u /scripts/clients.py $1; }}\n{script}");
        Engine::Docker.stock_image().command(test_box, &flags, &["sh", "-ec", &script])
    }

    #[track_caller]
    fn sh(&self, test_box: &TestBox, script: &str) -> Output {
        self.command(test_box, script).run()
    }

    /// Runs curl with each line's arguments, and expects its words in the body followed by the status.
    #[track_caller]
    fn answers(&self, test_box: &TestBox, cases: &[(&str, &[&str])]) {
        let curl =
            |(arguments, _): &(&str, _)| format!("curl -sS -w ' %{{http_code}}' {arguments} | tr -d '\\n'; echo\n");
        let output = self.sh(test_box, &cases.iter().map(curl).collect::<String>());
        assert_eq!(output.ok().lines().count(), cases.len(), "{}", output.ok());
        for (answer, (arguments, words)) in output.ok().lines().zip(cases) {
            assert!(words.iter().all(|word| answer.contains(word)), "{arguments}\n{answer}\nlacks one of {words:?}");
        }
    }

    /// What the server has run, in order.
    fn ran(&self) -> String {
        fs::read_to_string(self.dir.path().join("ran")).unwrap_or_default().lines().collect::<Vec<_>>().join(", ")
    }
}

/// The tests put this word in bodies, arguments and messages.
#[track_caller]
fn assert_no_value_recorded(test_box: &TestBox) {
    assert!(!test_box.journal().concat().contains("hunter2"), "{}", logs(test_box));
}
