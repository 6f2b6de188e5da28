//! Credentials that the keeper mints.

mod aws;
mod tokens;

use std::fs;
use std::path::PathBuf;

use lab::paths::{CERTIFICATE, CERTIFICATE_KEY};
use lab::{TestBox, command, net, unique};
use tempfile::TempDir;

use crate::protocols::Server;

/// The programs of `tests/setup/minted.sh`, at the same path in the lab and in a box.
const TOOLS: &str = "/var/cache/agent-box-lab/conda/envs/minted";
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/credentials/minted");

/// `issuer.py`. Every key and token of it holds `lab-real`.
pub struct Issuer {
    server: Server,
    dir: TempDir,
    /// Good for one use.
    pub refresh_token: String,
}

impl Issuer {
    pub fn start() -> Self {
        let (dir, refresh_token) = (tempfile::tempdir().unwrap(), unique("lab-real-refresh"));
        let (script, address) = (format!("{HERE}/issuer.py"), net::ORIGIN.to_string());
        let arguments = ["-B", &script, &address, CERTIFICATE, CERTIFICATE_KEY, &refresh_token];
        let mut python = command(format!("{TOOLS}/bin/python"), &arguments);
        let mut server = Server::spawn(python.current_dir(&dir).env("AWS_EC2_METADATA_DISABLED", "true"), 0);
        server.port = server.line().parse().expect("the issuer prints its port");
        Self { server, dir, refresh_token }
    }

    pub fn place(&self) -> String {
        format!("origin.example.test:{}", self.server.port)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes one of its files, and gives the source that names it.
    fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.path("new"), text).and_then(|()| fs::rename(self.path("new"), self.path(name))).unwrap();
        format!("file://{}", self.path(name).display())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }
}

/// A policy that lets any program reach these endpoints of `origin.example.test`, each written from its port on.
fn policy(endpoints: &[String]) -> String {
    let endpoints = endpoints.join("}, {host: origin.example.test, port: ");
    let rule = format!("endpoints: [{{host: origin.example.test, port: {endpoints}}}], binaries: [{{path: '/**'}}]");
    format!("version: 1\nnetwork_policies:\n  test: {{{rule}}}\n")
}

#[track_caller]
fn assert_journal_holds_no_secret(test_box: &TestBox) {
    let journal = test_box.journal();
    assert!(!journal.is_empty());
    assert_eq!(journal.iter().find(|line| line.contains("lab-real")), None);
}
