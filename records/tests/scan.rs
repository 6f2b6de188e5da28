//! The fast reader finds what the journal wrote.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agent_box_records::scan::{self, Found};
use agent_box_records::*;

/// It spells each mark that the reader searches for.
const HOSTILE: &str = "/é\n\\\"}}]},{\"timeUnixNano\":\"1\",\"attributes\":[{\"key\":\"x\\";

fn written(folder: &Path, count: usize) -> [((), PathBuf); 1] {
    let path = Stream::Decisions.path(folder, 1);
    let run = RunInfo {
        pod: None,
        box_name: "dev".into(),
        run: "r".into(),
        container: "c".into(),
        image: Some(HOSTILE.into()),
    };
    let mut journal = Journal::new(File::create(&path).unwrap(), &run, &Limits::NONE);
    let (ancestors, host) = (&[HOSTILE.into(), "/bin/sh".into()], "a.example.com");
    let subject = journal.subject(&Connection { pid: 7, program: HOSTILE, ancestors, host, port: 443, policy: "p" });
    let request = Request { method: "GET", scheme: "https", path: HOSTILE, has_query: true, ..Request::default() };
    for turn in 0..count {
        let decision = Decision { verdict: Verdict::Allowed, request: Some(request), ..Decision::default() };
        let span = journal.stage(&subject, &decision).unwrap();
        journal.end_span(&span, Ending { sent: 3, ..Ending::default() });
        if turn % 7 == 0 {
            journal.commit().unwrap();
        }
    }
    journal.stage_spans();
    journal.commit().unwrap();
    [((), path)]
}

#[test]
fn threads_find_each_record_once_whatever_its_text() {
    let (folder, count) = (tempfile::tempdir().unwrap(), 6000);
    let files = written(folder.path(), count);
    assert!(files[0].1.metadata().unwrap().len() > 16 << 20, "the file has more than one piece");
    let visit = |(numbers, sent): &mut (Vec<u64>, u64), (), found: Found| match found {
        Found::Log(row) => {
            assert_eq!(row.text(attribute::PATH).unwrap(), HOSTILE);
            assert_eq!(row.list(attribute::ANCESTORS), [HOSTILE, "/bin/sh"]);
            assert!(row.has(attribute::HAS_QUERY) && !row.has("x"));
            numbers.extend(row.number(attribute::SEQUENCE));
        }
        Found::Span(row) => *sent += row.number(attribute::SENT).unwrap(),
        Found::Damage(_) | Found::Unfinished(_) => panic!("the file is whole"),
    };
    let (numbers, sent): (Vec<_>, Vec<_>) = scan::fold(&files, Default::default, visit).unwrap().into_iter().unzip();
    let mut numbers = numbers.concat();
    numbers.sort_unstable();
    assert_eq!((numbers, sent.iter().sum()), (Vec::from_iter(1..=count as u64), 3 * count as u64));
}

#[test]
fn a_cut_or_endless_line_is_damage_and_hides_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let files = written(folder.path(), 1);
    let text = fs::read(&files[0].1).unwrap();
    let line = text.split_inclusive(|byte| *byte == b'\n').next().unwrap();
    let outline = |bytes: &[&[u8]]| {
        fs::write(&files[0].1, bytes.concat()).unwrap();
        let mut outline = String::new();
        let letter = |found: Found| match found {
            Found::Log(_) | Found::Span(_) => 'r',
            Found::Damage(_) => 'd',
            Found::Unfinished(_) => 'u',
        };
        scan::each(&files, |(), found| outline.push(letter(found))).unwrap();
        outline
    };
    for cut in (0..line.len() - 1).step_by(11) {
        assert!(outline(&[&line[..cut], b"\n", line]).ends_with("dr"), "cut at {cut}");
    }
    assert_eq!(outline(&[line, &vec![0; 9 << 20], b"\n", line, &line[..100]]), "rdru");
}
