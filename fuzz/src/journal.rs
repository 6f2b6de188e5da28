//! The journal's writer, its two readers, and OTLP's two encodings.

use std::fs;
use std::path::Path;

use records::scan::{self, Found};
use records::transcode::{Relay, Signal, to_protobuf};
use records::{Connection, Decision, Item, Journal, Limits, Reader, Request, RunInfo, Stream, attribute};

use crate::text;

pub const TEXTS: &[&[u8]] =
    &[b"/a", br#""}},{"key":"url.path","value":{"stringValue":"x"}}]},{"timeUnixNano":"1","attributes":["#];
/// What takes the place of a stretch of a line.
pub const LINES: &[&[u8]] = &[b"", b"\"", b"]}]}]}\n{", br#"{"key":"a","value":{"intValue":"-1"}},"#];
pub const REQUESTS: &[&[u8]] = &[
    br#"{"resourceLogs":[{"scopeLogs":[{"scope":{"name":"a"},"logRecords":[{"timeUnixNano":"1","body":{"doubleValue":"NaN"},
    "attributes":[{"key":"agent_box.a","value":{"arrayValue":{"values":[{"intValue":-7},{"bytesValue":"/+8="}]}}}]}]}]}]}"#,
    br#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"spanId":"eee19b7ec3c1b174","name":"a","kind":2}]}]}]}"#,
    br#"{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"histogram":{"dataPoints":[{"bucketCounts":["1"]}]}}]}]}]}"#,
    b"\x0a\x0c\x12\x0a\x12\x08\x2a\x03\x0a\x01a\x1a\x01b",
];

fn run() -> RunInfo {
    RunInfo { box_name: "b".into(), run: "r".into(), container: "c".into(), image: None, pod: None }
}

/// Writes one request, and gives its file.
fn write(folder: &Path, path: &str) -> std::path::PathBuf {
    let file = Stream::Decisions.path(folder, 1);
    let mut journal = Journal::new(fs::File::create(&file).unwrap(), &run(), &Limits::NONE);
    let connection = Connection { pid: 7, program: path, ancestors: &[], host: "a.example", port: 443, policy: "p" };
    let request = Some(Request { method: "GET", scheme: "https", path, ..Request::default() });
    let subject = journal.subject(&connection);
    let _ = journal.stage(&subject, &Decision { request, rule: Some("a"), ..Decision::default() });
    journal.commit().unwrap();
    file
}

/// The path of each record, or `None` for damage, by the full reader and by the fast one.
fn read(file: &Path) -> [Vec<Option<String>>; 2] {
    let path = |item| if let Ok(Item::Entry(entry)) = item { entry.path } else { None };
    let mut scanned = Vec::new();
    let visit = |(), found: Found| match found {
        Found::Log(row) => scanned.push(row.text(attribute::PATH).map(String::from)),
        _ => scanned.push(None),
    };
    scan::each(&[((), file.into())], visit).unwrap();
    [Reader::of_run(file.parent().unwrap()).unwrap().map(path).collect(), scanned]
}

/// A workload's text is one value of one record, to both readers.
pub fn written(input: &[u8]) {
    let (folder, path) = (tempfile::tempdir().unwrap(), format!("/{}", text(&input[..input.len().min(1000)])));
    for paths in read(&write(folder.path(), &path)) {
        assert_eq!(paths, [Some(path.clone())]);
    }
}

/// A damaged line costs neither reader the line after it.
pub fn damaged(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "/a");
    let line = fs::read(&file).unwrap();
    let at = input.iter().fold(0, |at, byte| (at * 31 + usize::from(*byte)) % (line.len() - 8));
    fs::write(&file, [&line[..at], input, &line[at + 4..], &line].concat()).unwrap();
    for paths in read(&file) {
        assert_eq!(paths.last(), Some(&Some("/a".into())));
    }
}

/// What is relayed is JSON in single lines, marked as the agent's, and converts back with all its records.
pub fn transcode(input: &[u8]) {
    for signal in Signal::ALL {
        let mut converted = Vec::new();
        let protobuf = if to_protobuf(signal, input, &mut converted).is_ok() { &converted } else { input };
        let Ok(relayed) = Relay::new(&run()).lines(signal, protobuf) else { continue };
        for (line, records) in &relayed.lines {
            let (json, mut back): (serde_json::Value, _) = (serde_json::from_slice(line).unwrap(), Vec::new());
            let resources = json.as_object().unwrap().values().next().unwrap().as_array().unwrap();
            assert!(resources.iter().all(|it| it["resource"]["attributes"][0]["value"]["stringValue"] == "agent"));
            assert_eq!(line.iter().position(|byte| *byte == b'\n'), Some(line.len() - 1));
            to_protobuf(signal, line, &mut back).unwrap();
            assert_eq!(signal.count(&back).unwrap(), *records);
        }
    }
}

pub const PARENTS: &[&[u8]] = &[
    b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    b"01-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00-more",
];

/// Only a header of the standard's shape is taken, and its flags change nothing.
pub fn traceparent(input: &[u8]) {
    let Some(parent) = records::Parent::parse(input) else { return };
    let is_right =
        |(at, byte): (usize, &u8)| if [2, 35, 52].contains(&at) { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    assert!(input[..55].iter().enumerate().all(is_right) && (input.len() == 55 || !input.starts_with(b"00")));
    assert_eq!(records::Parent::parse(&[b"00", &input[2..53], b"ff"].concat()), Some(parent));
}
