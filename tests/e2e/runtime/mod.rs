//! The runtime under Docker and Podman.

mod choosing;
mod commands;
mod egress;
mod everyday;
mod exec;
mod faults;
mod files;
mod freeze;
mod kills;
mod lifecycle;
mod lockdown;
mod networks;
mod parts;
mod refusals;
#[cfg(feature = "soak")]
mod soak;
mod sockets;
pub mod terminal;

use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;

use lab::{Container, Engine, Output, Runtime, TestBox, agent_box, unique};
use serde_json::Value;

/// curl may read the mock API.
const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: read-only }]
    binaries: [{ path: /usr/bin/curl }]
";
const AUTHORIZE: &str = r#"curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth"#;
const IDLE: &[&str] = &["sleep", "600"];

fn api_box() -> TestBox {
    TestBox::new(POLICY).api_credential()
}

/// Any program may reach these endpoints, given as the inside of a YAML list.
pub fn box_allowing(endpoints: &str) -> TestBox {
    TestBox::new(&format!(
        "version: 1\nnetwork_policies:\n  rule:\n    endpoints: [{endpoints}]\n    binaries: [{{ path: '/**' }}]\n"
    ))
}

/// Runs `case` under runc and then in a box, on every engine.
fn as_under_runc(case: impl Fn(Engine, Runtime)) {
    let test_box = api_box();
    for engine in Engine::ALL {
        for runtime in [Runtime::Runc, (&test_box).into()] {
            println!("{engine:?} {runtime:?}");
            case(engine, runtime);
        }
    }
}

#[track_caller]
pub fn python<'a>(engine: Engine, runtime: impl Into<Runtime<'a>>, flags: &[&str], script: &str) -> Output {
    engine.run(runtime, flags, &["python3", "-c", script])
}

/// A new directory of the host's that belongs to `owner`.
pub fn host_folder(owner: u32) -> String {
    let folder = format!("/tmp/{}", unique("folder"));
    fs::create_dir(&folder).unwrap();
    chown(&folder, Some(owner), Some(owner)).unwrap();
    folder
}

fn status_of(container: &str) -> Option<Value> {
    let all: Vec<Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    all.into_iter().find(|run| run["container"] == container)
}

pub fn pid_of(container: &Container, part: &str) -> i32 {
    status_of(&container.id).unwrap()["pids"][part].as_i64().unwrap() as i32
}

fn events(test_box: &TestBox) -> Vec<Value> {
    agent_box(&["logs", test_box.name(), "--json"])
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn logs(test_box: &TestBox) -> String {
    agent_box(&["logs", test_box.name()]).ok().to_owned()
}

/// One line of `/proc/PID/status`, with single spaces.
fn proc_status(pid: i32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn signal(pid: i32, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal).unwrap();
}

fn is_alive(pid: i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

/// The folders under `/sys/fs/cgroup` whose name holds `id`.
fn cgroups_named(id: &str) -> Vec<String> {
    fn walk(folder: &Path, id: &str, found: &mut Vec<String>) {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        {
            if entry.file_name().to_string_lossy().contains(id) {
                found.push(entry.path().display().to_string());
            }
            walk(&entry.path(), id, found);
        }
    }
    let mut found = Vec::new();
    walk(Path::new("/sys/fs/cgroup"), id, &mut found);
    found
}

/// stderr without Podman's own warning that a cgroup v2 lab has no controllers.
fn stderr_of(output: &Output) -> String {
    output.stderr.split_inclusive('\n').filter(|line| !line.contains("Failed to add conmon to cgroupfs")).collect()
}
