//! `[telemetry]`: files, collectors, and the workload's own signals.

mod collectors;
mod files;
mod signals;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use lab::{TestBox, command, unique, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::protocols::Server;

/// The programs of `tests/setup/export.sh`, at the same path in the lab and in a box.
const TOOLS: &str = "/var/cache/agent-box-lab/conda/envs/export";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/export/scripts");
const POLICY: &str = "version: 1
network_policies:
  api: {endpoints: [{host: api.example.test, port: 443, access: read-only}], binaries: [{path: /usr/bin/curl}]}
";
/// One request is allowed, and one denied, on one connection.
const WORK: &str = "curl -sS https://api.example.test/read --next -d x https://api.example.test/write >/dev/null";

/// How otel-tui lists the denial's log record and its span.
const DENIAL_SHOWN: [&str; 2] = [r#"{"action_id":2,"#, "[!] agent-box"];

/// A log record, span or metric.
#[derive(Clone, Debug, PartialEq)]
struct Record {
    /// `logRecords`, `spans` or `metrics`.
    list: &'static str,
    resource: BTreeMap<String, String>,
    scope: String,
    attributes: BTreeMap<String, String>,
    /// Its name, or a body that is text.
    name: String,
}

impl Record {
    fn get(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    fn is(&self, action: &str) -> bool {
        self.list == "logRecords" && self.get("agent_box.action") == action
    }
}

/// Those of an export request in JSON.
fn records(request: &Value) -> Vec<Record> {
    let members = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        // An empty list may be left out.
        Value::Object(list) => Value::from(list.get("values").map(members).unwrap_or_default()).to_string(),
        other => other.to_string(),
    };
    let attributes = |holder: &Value| -> BTreeMap<_, _> {
        let value = |pair: &Value| pair["value"].as_object().and_then(|any| any.values().next().map(text));
        members(&holder["attributes"]).iter().map(|pair| (text(&pair["key"]), value(pair).unwrap())).collect()
    };
    let mut found = Vec::new();
    for (signal, list) in [("Logs", "logRecords"), ("Spans", "spans"), ("Metrics", "metrics")] {
        for group in members(&request[format!("resource{signal}")]) {
            for scoped in members(&group[format!("scope{signal}")]) {
                found.extend(members(&scoped[list]).iter().map(|record| Record {
                    list,
                    resource: attributes(&group["resource"]),
                    scope: text(&scoped["scope"]["name"]),
                    attributes: attributes(record),
                    name: record["name"].as_str().or(record["body"]["stringValue"].as_str()).unwrap_or("").into(),
                }));
            }
        }
    }
    found
}

/// The lines that are whole so far.
fn lines(path: impl AsRef<std::path::Path>) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn in_file(path: &str) -> Vec<Record> {
    lines(path).iter().flat_map(records).collect()
}

fn in_journal(test_box: &TestBox) -> Vec<Record> {
    test_box.journal().iter().filter_map(|line| serde_json::from_str(line).ok()).flat_map(|it| records(&it)).collect()
}

/// The first file of decisions in one of the box's runs.
fn first_segment(test_box: &TestBox) -> String {
    let run = fs::read_dir(format!("/var/lib/agent-box/boxes/{}/runs", test_box.name())).unwrap().next().unwrap();
    format!("{}/records-decisions-000001.jsonl", run.unwrap().path().display())
}

fn ids(records: &[Record]) -> BTreeSet<&str> {
    records.iter().filter(|record| record.list == "logRecords").map(|record| record.get("log.record.uid")).collect()
}

/// A new file's path, and the table that names it.
fn file_target(label: &str) -> (String, String) {
    let path = format!("/tmp/{}/records.jsonl", unique("target"));
    let table = format!("[telemetry.{label}]\nkind = 'file'\ndestination = '{path}'\n");
    (path, table)
}

/// On a busy machine, the end of a run may leave something for this.
#[track_caller]
fn ship(test_box: &TestBox) {
    lab::agent_box(&["ship", test_box.name()]).ok();
}

fn python(script: &str, arguments: &[&str]) -> Server {
    let mut python = command(format!("{TOOLS}/bin/python"), &["-B", &format!("{SCRIPTS}/{script}")]);
    Server::spawn(python.args(arguments), 0)
}

/// The real otel-tui, whose receivers are the OpenTelemetry Collector's.
struct Tui {
    _server: Server,
    folder: TempDir,
    /// For HTTP and gRPC.
    addresses: Vec<String>,
}

impl Tui {
    fn start(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut server = python("tui.py", &[&[folder.path().join("shown").to_str().unwrap()], arguments].concat());
        Self { addresses: server.line().split(' ').map(String::from).collect(), _server: server, folder }
    }

    #[track_caller]
    fn shows(&self, words: &[&str]) {
        for word in words {
            let is_shown = || fs::read_to_string(self.folder.path().join("shown")).unwrap().contains(word);
            wait_until(&format!("otel-tui to show {word}"), is_shown);
        }
    }
}
