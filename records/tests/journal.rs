//! What is written can be read back, by us and by OpenTelemetry's own types.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use agent_box_records::*;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use serde_json::json;
use tempfile::{TempDir, tempdir};

const CONNECTION: Connection =
    Connection { pid: 7, program: "/usr/bin/curl", host: "api.example.com", port: 443, policy: "abc" };
const ALLOWED: Decision =
    Decision { verdict: Verdict::Allowed, request: None, rule: Some("api"), credential: None, reason: None };
const REASON: Reason = Reason { cause: "no_rule", message: "no \"rule\"\n", fix: Some("add one") };

fn file(box_dir: &TempDir, run: &str) -> PathBuf {
    let run_dir = box_dir.path().join("runs").join(run);
    fs::create_dir_all(&run_dir).unwrap();
    run_dir.join("records.jsonl")
}

fn append(path: &Path) -> File {
    OpenOptions::new().create(true).read(true).append(true).open(path).unwrap()
}

fn info(run: &str) -> RunInfo {
    RunInfo { box_name: "dev".into(), run: run.into(), container: "c0".into(), image: Some("debian".into()) }
}

fn open(box_dir: &TempDir, run: &str) -> Journal {
    Journal::new(append(&file(box_dir, run)), &info(run)).unwrap()
}

fn write(journal: &mut Journal, decisions: &[Decision]) {
    let subject = journal.subject(&CONNECTION);
    decisions.iter().for_each(|decision| journal.stage(&subject, decision));
    journal.commit().unwrap();
}

fn request<'a>(method: &'a str, path: &'a str) -> Decision<'a> {
    Decision { request: Some(Request { method, scheme: "https", path, operation: None }), ..ALLOWED }
}

fn entries(box_dir: &TempDir) -> Vec<Entry> {
    let entry = |item| match item {
        Ok(Item::Entry(entry)) => *entry,
        other => panic!("{other:?}"),
    };
    Reader::of_box(box_dir.path()).unwrap().map(entry).collect()
}

fn outline(reader: &mut Reader) -> Vec<String> {
    let outline = |item| match item {
        Item::Entry(entry) => format!("{}-{}", entry.run, entry.sequence),
        Item::Damage(Damage { line, kind: DamageKind::Torn, .. }) => format!("torn {line}"),
        Item::Damage(Damage { line, .. }) => format!("corrupt {line}"),
    };
    reader.map(Result::unwrap).map(outline).collect()
}

fn whole_run() -> TempDir {
    let box_dir = tempdir().unwrap();
    open(&box_dir, "r1").run_started("abc").unwrap();
    let with = |verdict, decision| Decision { verdict, reason: Some(REASON), ..decision };
    let decisions = [
        ALLOWED,
        Decision { credential: Some("github"), ..request("GET", "/user") },
        with(Verdict::Denied, request("PROPFIND", "/")),
        with(Verdict::Audited, request("POST", "/")),
        with(Verdict::Denied, ALLOWED),
        with(Verdict::Failed, ALLOWED),
    ];
    write(&mut open(&box_dir, "r1"), &decisions);
    open(&box_dir, "r1").run_ended(Some("the netfence died")).unwrap();
    box_dir
}

#[test]
fn each_line_is_an_otlp_export_request() {
    let mut scopes = Vec::new();
    for line in fs::read_to_string(file(&whole_run(), "r1")).unwrap().lines() {
        let export: ExportLogsServiceRequest = serde_json::from_str(line).unwrap();
        let logs = &export.resource_logs[0].scope_logs[0];
        for record in &logs.log_records {
            assert!(record.time_unix_nano > 0);
            assert!(matches!(record.body.as_ref().unwrap().value, Some(Value::KvlistValue(_))));
            assert!(record.attributes.iter().all(|pair| pair.value.as_ref().unwrap().value.is_some()));
        }
        scopes.push(format!("{} {}", logs.scope.as_ref().unwrap().name, logs.log_records.len()));
    }
    assert_eq!(scopes, ["agent-box.control 1", "agent-box.decisions 6", "agent-box.control 1"]);
}

#[test]
fn bodies_are_ocsf_events_numbered_across_writers() {
    let entries = entries(&whole_run());
    let events: Vec<_> = entries.iter().map(|entry| entry.ocsf().unwrap()).collect();
    let types: Vec<_> = events.iter().map(|event| event["type_uid"].as_u64().unwrap()).collect();
    assert_eq!(types, [600203, 400101, 400203, 400299, 400206, 400105, 400104, 600204]);
    assert_eq!(events[7]["metadata"]["uid"], "r1-8");
    assert_eq!(events[2]["http_request"], json!({"http_method": "GET", "url": {"scheme": "https", "path": "/user"}}));
    assert_eq!(events[2]["dst_endpoint"], json!({"hostname": "api.example.com", "port": 443}));
    assert_eq!(entries[2].credential.as_deref(), Some("github"));
    assert_eq!((entries[3].reason.as_deref(), entries[3].fix.as_deref()), (Some(REASON.message), REASON.fix));
}

#[test]
fn the_latest_record_is_found_from_the_end() {
    let last = latest(&whole_run().path().join("runs/r1")).unwrap().unwrap();
    assert_eq!(last.action, Action::RunEnd);
}

#[test]
fn a_long_value_is_cut_between_characters_and_marked() {
    let box_dir = tempdir().unwrap();
    let path = format!("/{}", "é".repeat(MAX_VALUE_BYTES));
    write(&mut open(&box_dir, "r1"), &[request("GET", &path), request("GET", "/")]);
    let entries = entries(&box_dir);
    assert_eq!(entries[0].path.as_deref(), Some(&path[..MAX_VALUE_BYTES - 1]));
    assert_eq!(entries[0].ocsf().unwrap()["metadata"]["is_truncated"], true);
    assert_eq!([entries[0].truncated, entries[1].truncated], [true, false]);
}

#[test]
fn a_large_batch_spreads_over_short_lines() {
    let box_dir = tempdir().unwrap();
    write(&mut open(&box_dir, "r1"), &[ALLOWED; 500]);
    open(&box_dir, "r1").run_ended(None).unwrap();
    assert!(fs::read_to_string(file(&box_dir, "r1")).unwrap().lines().all(|line| line.len() < 64 * 1024));
    assert!(entries(&box_dir).iter().map(|entry| entry.sequence).eq(1..=501));
}

#[test]
fn a_line_cut_at_any_byte_is_torn_and_writing_goes_on_after_it() {
    let box_dir = tempdir().unwrap();
    write(&mut open(&box_dir, "r1"), &[request("GET", "/é\n")]);
    let path = file(&box_dir, "r1");
    let line = fs::read(&path).unwrap();
    for cut in 1..line.len() - 1 {
        append(&path).set_len(line.len() as u64).unwrap();
        append(&path).write_all(&line[..cut]).unwrap();
        assert_eq!(outline(&mut Reader::of_box(box_dir.path()).unwrap()), ["r1-1", "torn 2"], "at {cut}");
    }
    open(&box_dir, "r1").run_ended(None).unwrap();
    assert_eq!(outline(&mut Reader::of_box(box_dir.path()).unwrap()), ["r1-1", "torn 2", "r1-2"]);
}

#[test]
fn a_corrupt_line_is_reported_in_its_place() {
    let box_dir = tempdir().unwrap();
    open(&box_dir, "r1").run_started("abc").unwrap();
    append(&file(&box_dir, "r1")).write_all(b"\xff\n{\"resourceLogs\":[]}\n").unwrap();
    open(&box_dir, "r1").run_ended(None).unwrap();
    assert_eq!(outline(&mut Reader::of_box(box_dir.path()).unwrap()), ["r1-1", "corrupt 2", "corrupt 3", "r1-2"]);
}

#[test]
fn a_follower_waits_for_whole_lines_and_finds_new_runs() {
    let box_dir = tempdir().unwrap();
    open(&box_dir, "r1").run_started("abc").unwrap();
    let line = fs::read(file(&box_dir, "r1")).unwrap();
    fs::write(file(&box_dir, "r1"), &line[..100]).unwrap();
    let mut reader = Reader::of_box(box_dir.path()).unwrap().following(true);
    assert!(outline(&mut reader).is_empty());

    append(&file(&box_dir, "r1")).write_all(&line[100..]).unwrap();
    open(&box_dir, "r2").run_started("abc").unwrap();
    reader.refresh().unwrap();
    assert_eq!(outline(&mut reader), ["r1-1", "r2-1"]);
    reader.refresh().unwrap();
    assert!(outline(&mut reader).is_empty());
}

#[test]
fn a_failed_write_is_an_error() {
    let mut journal = Journal::new(append(Path::new("/dev/full")), &info("r1")).unwrap();
    assert_eq!(journal.run_started("abc").unwrap_err().kind(), std::io::ErrorKind::StorageFull);
}
