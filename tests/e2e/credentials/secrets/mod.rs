//! Where secrets come from, and where they never show. Every one here is made up.

mod commands;
mod habits;
mod hunt;
mod rotation;
mod variables;

use std::fs;
use std::path::Path;

use lab::{TestBox, agent_box, mock, unique};
use serde_json::Value;

const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: full }]
    binaries: [{ path: '/**' }]
";
const IDLE: &[&str] = &["sleep", "600"];

/// A table that binds `source` to the mock API. The placeholder is in the variable `name`.
fn credential(name: &str, source: &str) -> String {
    format!("[credentials.{name}]\nsecret = {source:?}\nenv = '{name}'\ndestinations = ['api.example.test']")
}

fn box_with(source: &str) -> TestBox {
    TestBox::new(POLICY).config(&credential("KEY", source))
}

/// The secret that the mock API gets when `run` runs a script that sends the placeholder in `variable`.
fn sent(variable: &str, run: impl FnOnce(&[&str]) -> lab::Output) -> String {
    let mark = unique("sent");
    let script = format!(r#"curl -sSf -H "Authorization: Bearer ${variable}" https://api.example.test/{mark}"#);
    run(&["sh", "-c", &script]).ok();
    mock::requests(&mark)[0].header("authorization").unwrap().strip_prefix("Bearer ").unwrap().into()
}

/// Writes a file, and the folders on the way to it.
fn put(path: &str, content: &str) {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn folder() -> String {
    format!("/tmp/{}", unique("secrets"))
}

/// One of `workload`, `netfence`, `supervisor` and `keeper`.
fn pid_of(container: &str, part: &str) -> i64 {
    let all: Vec<Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    all.iter().find(|run| run["container"] == container).unwrap()["pids"][part].as_i64().unwrap()
}

/// Those of `needles` that lie in the writable memory of a process that the test started.
fn in_memory<'a>(pid: i64, needles: &[&'a str]) -> Vec<&'a str> {
    use std::os::unix::fs::FileExt;
    let (memory, mut found) = (fs::File::open(format!("/proc/{pid}/mem")).unwrap(), Vec::new());
    for line in fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().lines().filter(|line| line.contains(" rw")) {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        // A region may have gone since the list was read.
        let _ = memory.read_at(&mut bytes, start);
        let text = String::from_utf8_lossy(&bytes);
        // The allocator overwrites the start of a block that it takes back.
        found.extend(needles.iter().filter(|needle| text.contains(&needle[needle.len() - 16..])));
    }
    needles.iter().copied().filter(|needle| found.contains(needle)).collect()
}

/// A value that nothing else in the lab holds.
fn made_up() -> String {
    format!("made-up-{}", fs::read_to_string("/proc/sys/kernel/random/uuid").unwrap().trim())
}
