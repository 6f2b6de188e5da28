//! Edits, crashes, retention and floods, and what `verify` makes of each.

mod common;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use agent_box_records::*;
use common::*;

const HOUR: Duration = Duration::from_secs(3600);
const SMALL: Limits = Limits { max_size: 1 << 20, max_age: HOUR.saturating_mul(100), min_age: HOUR };

fn edit(path: &Path, change: impl FnOnce(&mut Vec<String>)) {
    let mut lines = Vec::from_iter(fs::read_to_string(path).unwrap().split_inclusive('\n').map(String::from));
    change(&mut lines);
    fs::write(path, lines.concat()).unwrap();
}

fn age(host: &Host, run: &str, hours: u32) {
    for segment in segments(&host.run_dir(run)).unwrap() {
        File::open(segment.path).unwrap().set_modified(SystemTime::now() - HOUR * hours).unwrap();
    }
}

fn count(event: &Event) -> u64 {
    let Some(Field::Number(count)) = event.field(attribute::COUNT) else { panic!("{event:?}") };
    *count
}

#[test]
fn every_kind_of_edit_shows_in_every_stream() {
    type Change = fn(&mut Vec<String>);
    let changes: [(Change, &str); 8] = [
        (|lines| lines[1] = lines[1].replacen("c0", "c1", 1), ":2 was edited"),
        (|lines| drop(lines.remove(0)), ":1 was edited, or lines before it were removed"),
        (|lines| lines.swap(0, 1), ":2 is out of order"),
        (|lines| drop(lines.pop()), "was truncated"),
        (|lines| lines.clear(), "was truncated"),
        (|lines| _ = lines.last_mut().unwrap().pop(), "was truncated"),
        (|lines| lines.push(lines[0].clone()), "is out of order"),
        (|lines| lines.push("{".into()), "was added to"),
    ];
    for stream in [Stream::Control, Stream::Decisions] {
        for (change, fault) in changes {
            let host = Host::new(Limits::NONE);
            host.run("r1", 3);
            assert_eq!(host.faults(), "");
            edit(&host.file("r1", stream), change);
            assert!(host.faults().contains(fault), "{fault}: {}", host.faults());
        }
    }
}

#[test]
fn a_chain_that_is_written_anew_lacks_the_signature() {
    let (host, forger) = (Host::new(Limits::NONE), Host::new(Limits::NONE));
    host.run("r1", 3);
    forger.run("r1", 3);
    fs::copy(forger.file("r1", Stream::Decisions), host.file("r1", Stream::Decisions)).unwrap();
    assert!(host.faults().contains("not what was signed"), "{}", host.faults());
    fs::remove_dir_all(host.run_dir("r1")).unwrap();
    fs::rename(forger.run_dir("r1"), host.run_dir("r1")).unwrap();
    assert!(host.faults().contains("seal.json is not signed"), "{}", host.faults());
}

#[test]
fn a_missing_run_shows_wherever_it_was_and_after_further_runs() {
    for (run, number) in [("r1", 1), ("r2", 2), ("r3", 3)] {
        let host = Host::new(Limits::NONE);
        ["r1", "r2", "r3"].iter().for_each(|run| host.run(run, 0));
        fs::remove_dir_all(host.run_dir(run)).unwrap();
        let shows = || assert!(host.faults().contains(&format!("run number {number} ")), "{}", host.faults());
        shows();
        fs::remove_file(host.dir().join("latest")).unwrap();
        host.run("r4", 0);
        shows();
    }
}

#[test]
fn a_crash_is_no_edit_and_hides_none() {
    for is_cut in [false, true] {
        let host = Host::new(Limits::NONE);
        let mut run = host.begin("r1");
        run.write(&[allowed()]);
        run.book.checkpoint().unwrap().store().unwrap();
        run.write(&[allowed(), allowed()]);
        assert_eq!(host.verify().runs[0].state, Some(State::Open));
        drop(run);
        edit(
            &host.file("r1", Stream::Decisions),
            |lines| if is_cut { lines.clear() } else { lines.push("{\"r".into()) },
        );
        for _ in 0..2 {
            let run = host.verify().runs.remove(0);
            assert_eq!((run.state, run.faults.is_empty()), (Some(State::Crashed), !is_cut), "{run:?}");
            assert!(is_cut || run.unsigned >= 2);
            host.sweep();
        }
        let gap = host.entries().pop().unwrap();
        assert_eq!((gap.action, gap.cause.as_deref()), (Action::Gap, Some("crash")));
        assert_eq!(gap.field(attribute::COUNT).unwrap(), u64::from(!is_cut));
    }
}

#[test]
fn a_power_cut_before_the_first_checkpoint_is_a_crash_but_emptying_a_counted_run_is_not() {
    let host = Host::new(Limits::NONE);
    host.run("r1", 1);
    let latest = host.dir().join("latest");
    let synced = fs::read(&latest).unwrap();
    drop(host.begin("r2"));
    sorted_children(&host.run_dir("r2")).unwrap().iter().for_each(|file| fs::write(file, "").unwrap());
    assert!(host.faults().contains("run number 2 (r2) is missing"), "{}", host.faults());
    fs::write(&latest, synced).unwrap();
    assert_eq!(host.faults(), "");
    host.run("r3", 1);
    assert_eq!((host.faults().as_str(), host.verify().runs.len()), ("", 3));
}

#[test]
fn a_file_before_the_first_and_an_edited_policy_show() {
    let host = Host::new(Limits::NONE);
    host.run("r1", 1);
    let abc = host.dir().join("policies/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad.yaml");
    fs::create_dir(abc.parent().unwrap()).unwrap();
    fs::write(&abc, "abc").unwrap();
    assert_eq!(host.faults(), "");
    fs::write(&abc, "abd").unwrap();
    fs::copy(host.file("r1", Stream::Decisions), Stream::Decisions.path(&host.run_dir("r1"), 0)).unwrap();
    for fault in ["000000.jsonl was added", "15ad.yaml was edited"] {
        assert!(host.faults().contains(fault), "{}", host.faults());
    }
}

#[test]
fn an_ended_run_takes_a_late_record() {
    let host = Host::new(Limits::NONE);
    host.run("r1", 1);
    // As another command does when it asks whether the run is live.
    let asking = std::fs::File::open(host.run_dir("r1")).unwrap();
    asking.lock_shared().unwrap();
    std::thread::spawn(move || (std::thread::sleep(std::time::Duration::from_millis(20)), drop(asking)));
    amend(&host.run_dir("r1"), &host.key, &Event::gap("unshipped", 1)).unwrap();
    assert_eq!((host.faults().as_str(), host.entries().pop().unwrap().id.as_str()), ("", "r1-c3"));
}

#[test]
fn retention_takes_old_decisions_first_and_accounts_for_each() {
    let host = Host::new(SMALL);
    host.run("r1", 600);
    let swept = host.sweep();
    assert!(swept.is_full && swept.gap.is_none(), "recent permits are kept");

    age(&host, "r1", 2);
    let swept = host.sweep();
    let (lost, entries) = (count(&swept.gap.unwrap()), host.entries());
    assert!(!swept.is_full && lost > 0);
    assert_eq!(
        (entries[0].action, entries[1].sequence, entries.len() as u64),
        (Action::RunStart, lost + 1, 602 - lost)
    );
    assert_eq!((host.faults().as_str(), host.verify().runs[0].retired), ("", lost));
    let mut lines = Vec::new();
    let batch = Cursor::default().read(&host.run_dir("r1"), Stream::Decisions, usize::MAX, &mut lines).unwrap();
    assert_eq!(
        (batch.lost, batch.next.records, lines.split(|byte| *byte == b'\n').count() as u64),
        (lost, 600, 601 - lost)
    );

    let oldest = segments(&host.run_dir("r1")).unwrap().into_iter().find(|it| it.stream == Stream::Decisions);
    fs::rename(oldest.unwrap().path, host.file("r1", Stream::Decisions)).unwrap();
    for fault in [".jsonl was removed", "000001.jsonl is there, though retention removed it"] {
        assert!(host.faults().contains(fault), "{}", host.faults());
    }
}

#[test]
fn old_runs_go_whole_but_not_a_live_one_and_also_from_an_idle_box() {
    let host = Host::new(SMALL);
    let live = host.begin("r1");
    ["r2", "r3"].iter().for_each(|run| host.run(run, 3));
    ["r1", "r2"].iter().for_each(|run| age(&host, run, 101));
    assert_eq!(count(&host.sweep().gap.unwrap()), 5);
    assert_eq!((host.faults().as_str(), host.verify().retired), ("", 1));
    live.end();

    age(&host, "r3", 101);
    sweep_idle(&host.data.path().join("boxes"), &host.key).unwrap();
    assert_eq!((host.faults().as_str(), host.verify().retired), ("", 2));
    assert_eq!(host.entries().pop().unwrap().cause.as_deref(), Some("retention"));
    fs::remove_dir_all(host.run_dir("r1")).unwrap();
    assert!(host.faults().contains("run number 1 "));
}

#[test]
fn a_flood_becomes_counts_that_add_up_and_permits_go_on() {
    let host = Host::new(SMALL);
    let mut run = host.begin("r1");
    for number in 0..1000 {
        run.write(&[with(Verdict::Denied, request("POST", "/"))]);
        run.book.record(&Event::new(Action::ProgramStart).with(attribute::PROGRAM, format!("/tmp/{number}")));
        run.book.relay(br#"{"resourceMetrics":[]}"#, 1);
    }
    run.write(&[allowed()]);
    let rare = [Action::Finding, Action::Diagnostic, Action::FileDenial];
    rare.iter().for_each(|action| run.book.record(&Event::new(*action)));
    run.end();
    let entries = host.entries();
    assert!(rare.iter().all(|action| entries.iter().any(|entry| entry.action == *action)), "{entries:#?}");
    for action in ["request", "program_start"] {
        let written = entries.iter().filter(|entry| entry.action.as_str() == action).count() as u64;
        let counts = entries.iter().filter(|entry| entry.field(attribute::COUNTED).is_some_and(|it| it == action));
        let counted: u64 = counts.map(|entry| entry.field(attribute::COUNT).unwrap().as_u64().unwrap()).sum();
        assert!(written > 0 && written + counted == 1000, "{action}: {written} + {counted}");
    }
    assert!(entries.len() < 100 && entries.iter().any(|entry| entry.verdict == Some(Verdict::Allowed)));
    assert_eq!(host.faults(), "");
}
