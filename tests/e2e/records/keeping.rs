//! Edits, crashes, floods and full disks, and what `verify` and the records say of each.

use std::fs;
use std::path::Path;

use lab::{Container, Engine, Run, TestBox, agent_box, mock, unique, wait_until};
use serde_json::Value;

use super::{assert_valid_ocsf, events, runs};

const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: read-only }]
    binaries: [{ path: /usr/bin/curl }]
";
const IDLE: &[&str] = &["sleep", "600"];
const DECISIONS: &str = "records-decisions-000001.jsonl";

fn verify(test_box: &TestBox) -> lab::Output {
    agent_box(&["verify", test_box.name()])
}

/// The `unmapped` fields of the events of one kind.
fn fields_of(test_box: &TestBox, action: &str) -> Vec<Value> {
    let events = events(test_box).into_iter().filter(|event| event["activity_name"] == action);
    events.map(|event| event["unmapped"].clone()).collect()
}

fn sum(fields: Vec<Value>, name: &str, value: &str) -> u64 {
    fields.iter().filter(|it| it[name] == value).map(|it| it["count"].as_u64().unwrap()).sum()
}

fn requests(test_box: &TestBox, method: &str) -> u64 {
    events(test_box).iter().filter(|event| event["http_request"]["http_method"] == method).count() as u64
}

/// The statuses of requests on one connection.
fn statuses(container: &Container, flags: &str, path: &str) -> String {
    let script =
        format!("curl -s -w '%{{stderr}}%{{http_code}} ' {flags} 'https://api.example.test/{path}' >/dev/null");
    container.exec(&["sh", "-c", &script]).stderr
}

fn signal(container: &Container, part: &str, signal: &str) {
    let all: Vec<Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    let run = all.iter().find(|run| run["container"] == container.id.as_str()).unwrap();
    lab::command("kill", &[signal, &run["pids"][part].to_string()]).run().ok();
}

#[test]
fn verify_fails_on_an_edited_removed_reordered_or_truncated_record_and_a_missing_run() {
    let test_box = TestBox::new(POLICY);
    for engine in Engine::ALL {
        engine.sh(&test_box, "curl -sS 'https://api.example.test/[1-3]'").ok();
    }
    assert_eq!(verify(&test_box).ok().matches(" ended; ").count(), 3);
    let key = events(&test_box)[0]["unmapped"]["public_key"].as_str().unwrap().to_owned();
    agent_box(&["verify", test_box.name(), "--key", &key]).ok();
    agent_box(&["verify", test_box.name(), "--key", &"ab".repeat(32)]).fails_with("is not signed by the key");

    let runs = runs(&test_box);
    let path = runs[1].join(DECISIONS);
    let text = fs::read_to_string(&path).unwrap();
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    for (altered, fault) in [
        (text.replacen("allowed", "denied", 1), ".jsonl:1 was edited"),
        (text.replacen(lines[1], "", 1), ".jsonl:2 was edited, or lines before it were removed"),
        ([lines[1], lines[0]].concat() + &lines[2..].concat(), ".jsonl:2 is out of order"),
        (lines[..lines.len() - 1].concat(), "was truncated"),
    ] {
        fs::write(&path, altered).unwrap();
        let output = verify(&test_box);
        output.fails_with(fault);
        assert_eq!(output.code, 1);
    }
    fs::write(&path, &text).unwrap();
    verify(&test_box).ok();
    fs::remove_dir_all(&runs[2]).unwrap();
    verify(&test_box).fails_with(&format!("({}) is missing", runs[2].file_name().unwrap().display()));
    let show_key = ["-v", "/var/lib/agent-box/signing.key:/key:ro"];
    Engine::Docker.run(&test_box, &show_key, &["true"]).fails_with("would show the workload");
}

#[test]
fn a_crash_leaves_a_gap_and_is_no_edit() {
    let test_box = TestBox::new(POLICY).config("[records]\nheartbeat = '1s'");
    for part in ["supervisor", "keeper"] {
        let container = Engine::Docker.detach(&test_box, &[], IDLE);
        assert_eq!(statuses(&container, "", "before"), "200 ");
        if part == "supervisor" {
            wait_until("a heartbeat", || !fields_of(&test_box, "heartbeat").is_empty());
            assert!(verify(&test_box).ok().contains(" running; "));
        }
        signal(&container, part, "-KILL");
        container.wait();
    }
    wait_until("the crash to show", || verify(&test_box).ok().contains(" crashed; "));
    Engine::Docker.sh(&test_box, "true").ok();
    let gaps = fields_of(&test_box, "gap");
    assert!(gaps.len() == 2 && gaps.iter().all(|gap| gap["cause"] == "crash" && gap["since"].is_u64()), "{gaps:?}");
    assert_eq!((verify(&test_box).ok().matches(" crashed; ").count(), requests(&test_box, "GET")), (1, 2));
    assert_valid_ocsf(&test_box);

    fs::write(runs(&test_box)[1].join(DECISIONS), "").unwrap();
    verify(&test_box).fails_with("was truncated");
}

#[test]
fn a_slow_heartbeat_is_announced_before_it_could_be_missed() {
    let test_box = TestBox::new(POLICY).config("[records]\nheartbeat = '1h'");
    Engine::Docker.sh(&test_box, "true").ok();
    assert_eq!(fields_of(&test_box, "heartbeat")[0]["interval"], 3600);
}

#[test]
fn a_flood_evicts_nothing_recent_and_a_full_journal_denies() {
    let test_box = TestBox::new(POLICY).config("[records]\nmax_size = '1MiB'");
    let (container, mark) = (Engine::Docker.detach(&test_box, &[], IDLE), unique("full"));
    assert_eq!(statuses(&container, "", "first"), "200 ");
    assert_eq!(statuses(&container, "-X POST", "[1-500]"), "403 ".repeat(500));
    wait_until("a full journal", || statuses(&container, "", &format!("{mark}/[1-100]")).contains("503"));
    assert!(container.exec(&["curl", "-s", "https://api.example.test/"]).ok().contains("raise max_size"));
    drop(container);

    let written = requests(&test_box, "POST");
    assert!(written > 0 && written < 10);
    let denial = events(&test_box).into_iter().find(|event| event["http_request"]["http_method"] == "POST").unwrap();
    assert_eq!(written + sum(fields_of(&test_box, "count"), "cause", denial["status_code"].as_str().unwrap()), 500);
    assert_eq!(requests(&test_box, "GET"), 1 + mock::requests(&mark).len() as u64);
    assert!(sum(fields_of(&test_box, "gap"), "cause", "unwritten") > 0);
    assert!(!verify(&test_box).ok().contains("retention"));
    assert_valid_ocsf(&test_box);
}

#[test]
fn retention_bounds_a_box_across_its_runs_and_says_what_it_took() {
    let test_box = TestBox::new(POLICY).config("[records]\nmax_size = '1MiB'\nmin_age = '1s'");
    let size = || test_box.journal().iter().map(|line| line.len() + 1).sum::<usize>();
    let retired = || sum(fields_of(&test_box, "gap"), "cause", "retention");
    let work = "curl -sS 'https://api.example.test/[1-150]'";
    Engine::Docker.sh(&test_box, work).ok();
    let first = runs(&test_box)[0].join(DECISIONS);
    wait_until("the first run to age", || {
        first.metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs() > 0
    });
    wait_until("retention", || Engine::Docker.sh(&test_box, work).code == 0 && retired() > 0 && size() < 1 << 20);
    assert!(!first.exists() && events(&test_box)[0]["type_uid"] == 600203);

    let report = verify(&test_box);
    let taken = report.ok().lines().filter_map(|line| line.split_once("removed by retention: "));
    assert_eq!(taken.map(|(_, count)| count.parse::<u64>().unwrap()).sum::<u64>(), retired(), "{report}");
}

#[test]
fn a_full_disk_denies_and_leaves_a_gap_but_no_torn_line() {
    let test_box = TestBox::new(POLICY);
    let disk = format!("/var/lib/agent-box/boxes/{}", test_box.name());
    fs::create_dir_all(&disk).unwrap();
    lab::command("mount", &["-t", "tmpfs", "-o", "size=1m", "tmpfs", &disk]).run().ok();
    let (container, mark) = (Engine::Docker.detach(&test_box, &[], IDLE), unique("disk"));
    let filler = Path::new(&disk).join("filler");
    assert_eq!(statuses(&container, "", &mark), "200 ");
    fs::write(&filler, vec![0; 1 << 20]).unwrap_err();
    wait_until("a denial", || statuses(&container, "", &format!("{mark}/[1-5]")).contains("503"));
    fs::remove_file(&filler).unwrap();
    assert_eq!(statuses(&container, "", &mark), "200 ");
    drop(container);

    assert_eq!(requests(&test_box, "GET"), mock::requests(&mark).len() as u64);
    assert!(sum(fields_of(&test_box, "gap"), "cause", "unwritten") > 0);
    assert_eq!(agent_box(&["logs", test_box.name()]).stderr, "");
    verify(&test_box).ok();
}
