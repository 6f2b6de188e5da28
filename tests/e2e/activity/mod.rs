//! What is recorded besides connections. `tests/vm/audit.sh` covers file denials, which need the kernel's audit.

mod diagnostics;
mod output;
mod programs;

use lab::TestBox;
use serde_json::{Map, Value};

const POLICY: &str = "version: 1";

/// The flat attributes of each record of an action, once the box's run has ended.
fn recorded(test_box: &TestBox, action: &str) -> Vec<Value> {
    lab::wait_until("the run's end", || !so_far(test_box, "run_end").is_empty());
    so_far(test_box, action)
}

fn so_far(test_box: &TestBox, action: &str) -> Vec<Value> {
    let lines: Vec<Value> = test_box.journal().iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let records = lines.iter().flat_map(|line| list(&line["resourceLogs"][0]["scopeLogs"][0]["logRecords"]));
    let flatten = |record: &Value| {
        let pairs =
            list(&record["attributes"]).map(|pair| (pair["key"].as_str().unwrap().into(), plain(&pair["value"])));
        Value::from(Map::from_iter(pairs))
    };
    records.map(flatten).filter(|record| record["agent_box.action"] == action).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn plain(value: &Value) -> Value {
    match value.get("arrayValue") {
        Some(array) => list(&array["values"]).map(plain).collect(),
        None => value.as_object().unwrap().values().next().unwrap().clone(),
    }
}

#[test]
fn doctor_says_whether_file_denials_are_recorded() {
    // The kernel sends audit records only to the machine's first network namespace.
    let output = lab::agent_box(&["doctor"]);
    let line = output.stdout.lines().find(|line| line.contains("file denials"));
    assert!(line.is_some_and(|line| line.contains("enforced, but not recorded: ")), "{output}");
}
