//! `report`, `policy suggest` and `policy replay`, over what real runs have recorded.

mod findings;
mod learning;

use lab::{Output, TestBox, agent_box};
use serde_json::Value;

const CURL: &str = "curl -gs --path-as-is -o /dev/null -w '%{http_code} '";

/// Prints the status of a POST to its first argument.
const PYTHON_POSTS: &str = r#"python3 -c '
import sys, urllib.request as r
try: print(r.urlopen(sys.argv[1], b"report").status, end=" ")
except r.HTTPError as error: print(error.code, end=" ")'"#;

#[track_caller]
fn exits(code: i32, args: &[&str]) -> Output {
    let output = agent_box(args);
    assert_eq!(output.code, code, "{output}");
    output
}

/// The findings of a kind, of which there must be some.
#[track_caller]
fn findings(test_box: &TestBox, kind: &str, flags: &[&str]) -> Vec<Value> {
    let output = exits(1, &[&["report", test_box.name(), "--json"], flags].concat());
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let all = report["boxes"][0]["findings"].as_array().unwrap();
    let found: Vec<_> = all.iter().filter(|finding| finding["kind"] == kind).cloned().collect();
    assert!(!found.is_empty(), "no {kind}:\n{output}");
    found
}

fn scratch(name: &str, contents: &str) -> String {
    let file = format!("/tmp/{}", lab::unique(name));
    std::fs::write(&file, contents).unwrap();
    file
}
