//! What is written can be read back, by us and by OpenTelemetry's own types.

mod common;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use agent_box_records::*;
use common::*;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use serde_json::json;

const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn append(path: &Path) -> File {
    File::options().append(true).open(path).unwrap()
}

fn outline(reader: &mut Reader) -> Vec<String> {
    let outline = |item| match item {
        Item::Entry(entry) => entry.id,
        Item::Damage(Damage { line, kind: DamageKind::Torn, .. }) => format!("torn {line}"),
        Item::Damage(Damage { line, .. }) => format!("corrupt {line}"),
    };
    reader.map(Result::unwrap).map(outline).collect()
}

fn whole_run() -> Host {
    let host = Host::new(Limits::NONE);
    let mut run = host.begin("r1");
    run.write(&[
        allowed(),
        Decision { credential: Some("github"), other_rules: &["api".into(), "more".into()], ..request("GET", "/user") },
        with(Verdict::Denied, request("PROPFIND", "/")),
        with(Verdict::Audited, request("POST", "/")),
        with(Verdict::Denied, allowed()),
        with(Verdict::Failed, allowed()),
    ]);
    run.book.record(&Event::new(Action::ProgramStart).with(attribute::PID, 7u32));
    run.end();
    host
}

#[test]
fn each_line_is_an_otlp_export_request() {
    let (host, mut scopes) = (whole_run(), Vec::new());
    let files = segments(&host.run_dir("r1")).unwrap();
    for line in String::from_iter(files.iter().map(|file| fs::read_to_string(&file.path).unwrap())).lines() {
        let export: ExportLogsServiceRequest = serde_json::from_str(line).unwrap();
        let logs = &export.resource_logs[0].scope_logs[0];
        for record in &logs.log_records {
            assert!(record.time_unix_nano > 0);
            assert!(matches!(record.body.as_ref().unwrap().value, Some(Value::KvlistValue(_))));
            assert!(record.attributes.iter().all(|pair| pair.value.as_ref().unwrap().value.is_some()));
        }
        scopes.push(format!("{} {}", logs.scope.as_ref().unwrap().name, logs.log_records.len()));
    }
    assert_eq!(scopes, ["agent-box.control 1", "agent-box.control 1", "agent-box.decisions 6", "agent-box.activity 1"]);
}

#[test]
fn bodies_are_ocsf_events_and_streams_are_merged_by_time() {
    let host = whole_run();
    let entries = host.entries();
    let events: Vec<_> = entries.iter().map(|entry| entry.ocsf().unwrap()).collect();
    let types: Vec<_> = events.iter().map(|event| event["type_uid"].as_u64().unwrap()).collect();
    assert_eq!(types, [600203, 400101, 400203, 400299, 400206, 400105, 400104, 100701, 600204]);
    assert_eq!([6, 7, 8].map(|index| &events[index]["metadata"]["uid"]), ["r1-6", "r1-a1", "r1-c2"]);
    assert_eq!(events[2]["http_request"], json!({"http_method": "GET", "url": {"scheme": "https", "path": "/user"}}));
    assert_eq!(events[2]["dst_endpoint"], json!({"hostname": "api.example.com", "port": 443}));
    assert_eq!(entries[2].credential.as_deref(), Some("github"));
    assert_eq!(entries[2].field(attribute::RULES), Some(&json!(["api", "more"])));
    assert_eq!((entries[3].reason.as_deref(), entries[3].fix.as_deref()), (Some(REASON.message), REASON.fix));
    assert_eq!(latest(&host.run_dir("r1")).unwrap().unwrap().action, Action::RunEnd);
}

#[test]
fn a_span_has_the_ids_of_its_record_and_the_trace_of_its_caller() {
    let host = Host::new(Limits::NONE);
    let mut run = host.begin("r1");
    let mut traced = request("GET", "/");
    traced.request.as_mut().unwrap().parent = Parent::parse(TRACEPARENT.as_bytes());
    let subject = run.journal.subject(&CONNECTION);
    for span in [traced, allowed(), allowed()].map(|decision| run.journal.stage(&subject, &decision).unwrap()) {
        run.journal.end_span(&span, Ending { status: Some(200), sent: 3, received: 5, has_failed: false });
    }
    run.journal.stage_spans();
    run.commit();

    let text = fs::read_to_string(host.file("r1", Stream::Decisions)).unwrap();
    let (logs, spans) = text.split_once('\n').unwrap();
    let logs: ExportLogsServiceRequest = serde_json::from_str(logs).unwrap();
    let spans: ExportTraceServiceRequest = serde_json::from_str(spans).unwrap();
    let (logs, spans) =
        (&logs.resource_logs[0].scope_logs[0].log_records, &spans.resource_spans[0].scope_spans[0].spans);
    assert!(logs.iter().map(|it| (&it.trace_id, &it.span_id)).eq(spans.iter().map(|it| (&it.trace_id, &it.span_id))));
    assert!(spans[1].trace_id != spans[2].trace_id && spans[1].span_id != spans[2].span_id);
    assert_eq!(
        format!("00-{}-{}-01", hex::encode(&spans[0].trace_id), hex::encode(&spans[0].links[0].span_id)),
        TRACEPARENT
    );
    assert_eq!(spans[0].parent_span_id, spans[0].links[0].span_id);
    assert_eq!(host.entries().len(), 4);
}

#[test]
fn a_malformed_traceparent_is_ignored() {
    let zero = TRACEPARENT.replace("00f067aa0ba902b7", "0000000000000000");
    let [longer, signed] = [format!("{TRACEPARENT}-1"), TRACEPARENT.replace("-4", "-+")];
    for bad in ["", &TRACEPARENT[1..], &TRACEPARENT.to_uppercase(), &zero, &longer, &signed] {
        assert_eq!(Parent::parse(bad.as_bytes()), None, "{bad}");
    }
    assert!(Parent::parse(longer.replacen("00", "01", 1).as_bytes()).is_some());
}

#[test]
fn a_long_value_is_cut_between_characters_and_marked() {
    let host = Host::new(Limits::NONE);
    let path = format!("/{}", "é".repeat(MAX_VALUE_BYTES));
    let mut run = host.begin("r1");
    run.write(&[request("GET", &path), request("GET", "/")]);
    run.book.record(&Event::new(Action::ProgramStart).with(attribute::ARGUMENTS, vec![path.clone(); 64]));
    let entries = host.entries();
    assert_eq!(entries[1].path.as_deref(), Some(&path[..MAX_VALUE_BYTES - 1]));
    assert_eq!(entries[1].ocsf().unwrap()["metadata"]["is_truncated"], true);
    assert_eq!(entries[3].field(attribute::ARGUMENTS), Some(&json!([&path[..MAX_VALUE_BYTES - 1]])));
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.truncated)), [false, true, false, true]);
}

#[test]
fn a_large_batch_spreads_over_short_lines() {
    let host = Host::new(Limits::NONE);
    host.begin("r1").write(&[allowed(); 500]);
    assert!(fs::read_to_string(host.file("r1", Stream::Decisions)).unwrap().lines().all(|line| line.len() < 64 * 1024));
    assert!(host.entries()[1..].iter().map(|entry| entry.sequence).eq(1..=500));
}

#[test]
fn a_line_cut_at_any_byte_is_torn_and_a_corrupt_one_is_reported_in_its_place() {
    let host = Host::new(Limits::NONE);
    host.begin("r1").write(&[request("GET", "/é\n")]);
    let path = host.file("r1", Stream::Decisions);
    let line = fs::read(&path).unwrap();
    let read = |more: &[u8]| {
        fs::write(&path, [&line, more].concat()).unwrap();
        outline(&mut Reader::of_box(&host.dir()).unwrap())
    };
    for cut in 1..line.len() - 1 {
        assert_eq!(read(&line[..cut]), ["r1-c1", "r1-1", "torn 2"], "at {cut}");
    }
    assert_eq!(read(b"\xff\n{\"resourceLogs\":[]}\n"), ["r1-c1", "r1-1", "corrupt 2", "corrupt 3"]);
}

#[test]
fn a_follower_and_a_cursor_wait_for_whole_lines() {
    let host = Host::new(Limits::NONE);
    host.begin("r1");
    let path = host.file("r1", Stream::Control);
    let (line, mut lines) = (fs::read(&path).unwrap(), Vec::new());
    fs::write(&path, &line[..100]).unwrap();
    let mut reader = Reader::of_box(&host.dir()).unwrap().following(true);
    let cursor = Cursor::default().read(&host.run_dir("r1"), Stream::Control, 1, &mut lines).unwrap().next;
    assert!(outline(&mut reader).is_empty() && lines.is_empty());

    append(&path).write_all(&line[100..]).unwrap();
    host.begin("r2");
    assert_eq!(cursor.read(&host.run_dir("r1"), Stream::Control, 1, &mut lines).unwrap().next.records, 1);
    assert_eq!(lines, line);
    reader.refresh().unwrap();
    assert_eq!(outline(&mut reader), ["r1-c1", "r2-c1"]);
    reader.refresh().unwrap();
    assert!(outline(&mut reader).is_empty());
}

#[test]
fn a_failed_write_is_an_error_and_becomes_a_gap() {
    let mut journal = Journal::new(append(Path::new("/dev/full")), &info("r1"), &Limits::NONE);
    for _ in 0..3 {
        journal.stage(&journal.subject(&CONNECTION), &allowed());
        assert_eq!(journal.commit().unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    }
    let [gap] = &journal.take_counts()[..] else { panic!() };
    assert_eq!((gap.action, gap.field(attribute::COUNT)), (Action::Gap, Some(&Field::Number(3))));
}

#[test]
fn a_span_that_cannot_be_written_leaves_a_gap() {
    let mut journal = Journal::new(append(Path::new("/dev/null")), &info("r1"), &Limits::NONE);
    let span = journal.stage(&journal.subject(&CONNECTION), &allowed()).unwrap();
    journal.commit().unwrap();
    journal.is_full = true;
    assert!(journal.commit().is_err() && !journal.has_counts());
    journal.end_span(&span, Ending::default());
    journal.stage_spans();
    journal.commit().unwrap_err();
    let [gap] = &journal.take_counts()[..] else { panic!() };
    assert_eq!((gap.action, gap.field(attribute::COUNT)), (Action::Gap, Some(&Field::Number(0))));
}
