//! `kind = "file"`.

use std::collections::BTreeSet;
use std::fs;

use lab::{Engine, Run, TestBox, unique};

use super::{DENIAL_SHOWN, POLICY, Tui, WORK, file_target, first_segment, ids, in_file, in_journal, ship};

#[test]
fn a_file_gets_the_journal_or_what_include_picks_and_otel_tui_opens_both() {
    let [(all, a), (denials, b), (permits, c), (control, d)] = ["a", "b", "c", "d"].map(file_target);
    let tables = format!("{a}{b}include = ['deny']\n{c}include = ['permit']\n{d}include = ['trace']");
    let test_box = TestBox::new(POLICY).config(&tables);
    for engine in Engine::ALL {
        engine.sh(&test_box, WORK).ok();
    }
    ship(&test_box);
    let (journal, copy) = (in_journal(&test_box), in_file(&all));
    assert!(journal.iter().all(|record| copy.contains(record)) && copy.len() == journal.len(), "{copy:#?}");

    let summary = |path| -> BTreeSet<_> {
        let describe =
            |record: &super::Record| [record.get("agent_box.action"), record.get("agent_box.verdict")].join(" ");
        in_file(path).iter().map(describe).map(|words| words.trim().to_owned()).collect()
    };
    assert_eq!(summary(&denials), ["request denied", "denied"].map(String::from).into(), "a record and its span");
    let (allowed, traced) = (summary(&permits), summary(&control));
    assert!(allowed.contains("request allowed") && traced.contains("run_start") && traced.contains("run_end"));
    assert!(!traced.iter().any(|words| words.contains(' ')), "{traced:?}");
    let parts = [&denials, &permits, &control].map(|path| in_file(path)).concat();
    assert_eq!((parts.len(), ids(&parts)), (journal.len(), ids(&journal)));
    assert!(parts.iter().any(|record| record.list == "spans"));

    for path in [&first_segment(&test_box), &all, &denials] {
        Tui::start(&["--from-json-file", path]).shows(&DENIAL_SHOWN);
    }
}

#[test]
fn a_target_learns_of_a_crash_without_another_run() {
    let (path, table) = file_target("crash");
    let test_box = TestBox::new(POLICY).config(&table);
    let _container = Engine::Docker.detach(&test_box, &[], &["sleep", "infinity"]);
    let status: serde_json::Value = serde_json::from_str(lab::agent_box(&["status", "--json"]).ok()).unwrap();
    let own = status.as_array().unwrap().iter().find(|run| run["box"] == test_box.name()).unwrap();
    lab::command("sh", &["-c", &format!("kill -KILL {}", own["pids"]["keeper"])]).run().ok();
    lab::wait_until("the crash", || lab::agent_box(&["verify", test_box.name()]).stdout.contains("crashed"));
    ship(&test_box);
    let copy = in_file(&path);
    assert!(copy.iter().any(|record| record.is("gap") && record.get("agent_box.cause") == "crash"), "{copy:#?}");
}

#[test]
fn boxes_that_share_a_file_tear_no_line() {
    let (path, table) = file_target("shared");
    let boxes = [(); 2].map(|()| TestBox::new(POLICY).config(&table));
    std::thread::scope(|scope| {
        for test_box in &boxes {
            scope.spawn(move || Engine::Docker.sh(test_box, "curl -sS 'https://api.example.test/[1-300]'").ok().len());
        }
    });
    boxes.iter().for_each(ship);
    let journals = boxes.each_ref().map(in_journal).concat();
    assert!(journals.len() > 600 && ids(&in_file(&path)) == ids(&journals));
}

#[test]
fn a_file_that_the_workload_could_write_or_that_is_none_stops_the_start() {
    let (path, table) = file_target("local");
    let (test_box, folder) = (TestBox::new(POLICY).config(&table), path.rsplit_once('/').unwrap().0);
    fs::create_dir(folder).unwrap();
    let run = |mount: &str| Engine::Docker.run(&test_box, &["-v", &format!("{folder}:/work:{mount}")], &["true"]);
    let refused = run("rw");
    refused.fails_with("[telemetry.local]");
    refused.fails_with("the workload could change");
    assert!(!fs::exists(&path).unwrap());
    std::os::unix::fs::symlink("elsewhere", &path).unwrap();
    run("ro").fails_with("[telemetry.local]");
    fs::remove_file(&path).unwrap();
    run("ro").ok();
}

#[test]
fn a_tilde_is_the_home_of_whoever_owns_the_box() {
    let (engine, name) = (Engine::RootlessPodman, unique("records"));
    let table = format!("[telemetry.home]\nkind = 'file'\ndestination = '~/logs/{name}'");
    let test_box = TestBox::of(engine, POLICY).config(&table);
    let output = engine.sh(&test_box, "true");
    if !lab::is_cgroup_v2() {
        return output.fails_with("cgroup v2");
    }
    output.ok();
    engine.agent_box(&["ship", test_box.name()]).ok();
    let copy = in_file(&format!("{}/logs/{name}", engine.user().unwrap().home()));
    assert!(copy.iter().any(|record| record.is("run_end")), "{copy:#?}");
}
