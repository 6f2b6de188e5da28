//! Each program that is started.

use lab::{Engine, TestBox};
use serde_json::Value;

use super::{POLICY, list, recorded};
use crate::hosts::runs_boxes;
use crate::runtime::python;

fn line(record: &Value) -> String {
    let words = [&record["process.executable.path"]].into_iter().chain(list(&record["process.command_args"]));
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ").replace("<redacted>", "*")
}

fn started(test_box: &TestBox) -> Vec<String> {
    recorded(test_box, "program_start").iter().map(line).collect()
}

#[test]
fn the_first_process_its_children_and_an_exec_are_recorded_with_flags_and_no_values() {
    let engines = [Engine::Docker, Engine::Docker28, Engine::Podman, Engine::RootlessPodman5];
    for engine in engines.into_iter().filter(|engine| runs_boxes(*engine)) {
        let test_box = TestBox::of(engine, POLICY);
        let script = "env true --token=hunter2 -phunter2 -v hunter2; echo ready; exec sleep 600";
        let container = engine.detach(&test_box, &[], &["sh", "-c", script]);
        lab::wait_until("the script", || super::so_far(&test_box, "program_start").len() == 4);
        container.exec(&["/bin/uname", "-s"]).ok();
        let pid = container.pid().to_string();
        drop(container);
        let expected = [
            "/usr/bin/dash sh -c *",
            "/usr/bin/env env * --token=* -p* -v *",
            "/usr/bin/true true --token=* -p* -v *",
            "/usr/bin/sleep sleep *",
            "/usr/bin/uname /bin/uname -s",
        ];
        assert_eq!(started(&test_box), expected, "{engine:?}");
        let records = recorded(&test_box, "program_start");
        assert!(records[0]["process.pid"] == pid && records[1]["process.parent_pid"] == pid, "{records:?}");
        assert!(!test_box.journal().concat().contains("hunter2"));
    }
}

#[test]
fn every_way_to_start_one_works_as_under_runc_and_only_real_starts_are_recorded() {
    let (test_box, script) = (TestBox::new(POLICY), include_str!("starts.py"));
    let plain = python(Engine::Docker28, lab::Runtime::Runc, &["--user=1000"], script);
    assert_eq!(python(Engine::Docker28, &test_box, &[], script).ok(), plain.ok());
    let expected = [
        "/usr/bin/true true --search",
        "/usr/bin/true true --relative",
        // The way up from a removed directory is known only to the kernel.
        "../../bin/true true --removed",
        "/usr/bin/true * --descriptor",
        "/usr/bin/true true --directory",
        "/usr/bin/true * --link",
        "/usr/bin/true true --pid",
        "/memfd:hidden (deleted) * --memory",
        "/usr/bin/true true --thread",
    ];
    assert_eq!(started(&test_box)[1..], expected);
}

#[test]
fn a_box_can_keep_arguments_up_to_the_limits_or_record_no_programs() {
    let test_box = TestBox::new(POLICY).api_credential().config("[activity]\narguments = true");
    let script =
        r#"/bin/true --key=$API_KEY "$(printf 'é\377')"; /bin/true $(seq 100); /bin/true $(printf %0100000d 0) -v"#;
    Engine::Docker28.sh(&test_box, script).ok();
    let mut records = recorded(&test_box, "program_start");
    records.retain(|record| record["process.executable.path"] == "/usr/bin/true");
    assert_eq!(line(&records[0]), "/usr/bin/true /bin/true --key=<credential api> é\u{fffd}");
    assert!(line(&records[1]).ends_with(" 62 63") && line(&records[2]).ends_with("00 -v"), "{records:?}");
    let cut = records.iter().map(|record| record["agent_box.arguments_cut"] == true);
    assert_eq!(cut.collect::<Vec<_>>(), [false, true, true]);

    let silent = TestBox::new(POLICY).config("[activity]\nprograms = false");
    Engine::Docker28.sh(&silent, "/bin/true").ok();
    assert_eq!(started(&silent), [""; 0]);
}

#[test]
fn a_burst_of_starts_loses_none() {
    let test_box = TestBox::new(POLICY);
    Engine::Docker28.sh(&test_box, "seq 400 | xargs -P8 -n1 /bin/true").ok();
    assert_eq!(started(&test_box).iter().filter(|line| line.starts_with("/usr/bin/true")).count(), 400);
}
