//! The findings that take days of records, or floods of them.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use agent_box_report::{BoxReport, History, Kind, Window, examine};
use config::{DENY_ALL, Policy};
use records::Stream;
use records::attribute::*;
use tempfile::TempDir;

const NOW: u64 = 1_800_000_000;

/// A box's folder, whose records are dated in hours before the report.
struct Records(TempDir);

impl Records {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn add(&self, run: &str, stream: Stream, hours: u64, attributes: &[(&str, &str)]) {
        let folder = self.0.path().join("runs").join(run);
        fs::create_dir_all(&folder).unwrap();
        let member = |(key, value): &(&str, &str)| format!(r#"{{"key":"{key}","value":{{"stringValue":"{value}"}}}}"#);
        let (members, time) = (attributes.iter().map(member).collect::<Vec<_>>().join(","), NOW - hours * 3600);
        let (signal, field) = match attributes[0].0 {
            SENT => ("resourceSpans", "endTimeUnixNano"),
            _ => ("resourceLogs", "timeUnixNano"),
        };
        let record = format!(r#"{{"{field}":"{time}000000000","attributes":[{members}]}}"#);
        let mut file = File::options().append(true).create(true).open(stream.path(&folder, 1)).unwrap();
        file.write_all(format!("{{\"{signal}\":[{{\"scopes\":[{{\"records\":[{record}]}}]}}]}}\n").as_bytes()).unwrap();
    }

    fn connect(&self, run: &str, hours: u64, verdict: &str, program: &str, host: &str) {
        let attributes = [(ACTION, "connect"), (VERDICT, verdict), (PROGRAM, program), (HOST, host), (PORT, "443")];
        self.add(run, Stream::Decisions, hours, &attributes);
    }

    /// A whole run on each of the days before, of which the report's own is 0.
    fn daily(days: impl IntoIterator<Item = (u64, usize, u64)>) -> Self {
        let records = Self::new();
        for (day, decisions, sent) in days {
            let (run, hours) = (&format!("r{}", 99 - day), day * 24 + 12);
            records.add(run, Stream::Control, hours, &[(ACTION, "run_start")]);
            (0..decisions).for_each(|_| records.connect(run, hours, "allowed", "/bin/a", "a.example.com"));
            records.add(run, Stream::Decisions, hours, &[(SENT, &sent.to_string())]);
            records.add(run, Stream::Control, hours, &[(ACTION, "run_end")]);
        }
        records
    }

    fn report(&self) -> BoxReport {
        let until = SystemTime::UNIX_EPOCH + Duration::from_secs(NOW);
        let window = Window { since: until - Duration::from_secs(24 * 3600), until };
        examine("dev", &History::read(self.0.path()).unwrap(), Some((&Policy::deny_all(), DENY_ALL)), window).unwrap()
    }

    fn findings(&self) -> Vec<String> {
        self.report().findings.into_iter().map(|finding| finding.summary).collect()
    }
}

#[test]
fn volume_and_silence_are_judged_by_the_boxs_own_habit() {
    let after = |days: u64, today: Option<(usize, u64)>| {
        let earlier = (1..=days).map(|day| (day, 50 + day as usize, 1000));
        Records::daily(earlier.chain(today.map(|(decisions, sent)| (0, decisions, sent)))).findings()
    };
    assert_eq!(after(5, Some((90, 9000))), [""; 0]);
    assert_eq!(after(5, Some((200, 1000))), ["decisions: 200, above the usual 51 to 54"]);
    assert_eq!(after(5, Some((5, 1000))), ["decisions: 5, below the usual 51 to 54"]);
    assert_eq!(after(5, Some((50, 1 << 30))), ["sent: 1.0 GiB, above the usual 1000 B to 1000 B"]);
    assert!(after(5, Some((0, 0)))[0].starts_with("the box is alive, but has made no connection"));
    assert_eq!(after(5, None), ["the box used to run regularly, and has stopped"]);
    // Two days make no habit, and a weekly job is not missed in midweek.
    assert_eq!([after(2, Some((200, 0))), after(2, None)].concat(), [""; 0]);
    assert_eq!(Records::daily([3, 10, 17].map(|day| (day, 1, 0))).findings(), [""; 0]);
    assert_eq!(Records::daily([7, 14, 21].map(|day| (day, 1, 0))).findings().len(), 1);
}

#[test]
fn a_live_run_is_silent_once_its_heartbeat_has_stopped() {
    let records = Records::new();
    records.add("r", Stream::Control, 30, &[(ACTION, "run_start")]);
    let keeper = File::open(records.0.path().join("runs/r")).unwrap();
    keeper.lock().unwrap();
    assert_eq!(records.findings(), ["run r has not ended, and its heartbeat has stopped"]);
    records.add("r", Stream::Control, 0, &[(ACTION, "heartbeat"), (INTERVAL, "60")]);
    assert_eq!(records.findings(), [""; 0]);
}

#[test]
fn missing_numbers_are_a_gap_and_the_agents_own_signals_are_nothing() {
    let records = Records::daily([(0, 0, 0)]);
    for number in ["1", "2", "5"] {
        records.add("r99", Stream::Decisions, 1, &[(ACTION, "connect"), (VERDICT, "allowed"), (SEQUENCE, number)]);
    }
    records.add("r99", Stream::Agent, 1, &[(ACTION, "connect"), (VERDICT, "denied"), (SEQUENCE, "3")]);
    assert_eq!(records.findings(), ["run r99 lacks 2 decisions, and no gap record says why"]);
    records.add("r99", Stream::Control, 1, &[(ACTION, "gap"), (CAUSE, "unwritten"), (COUNT, "2")]);
    assert_eq!(records.findings(), ["records of run r99 are lost: unwritten"]);
    for (hours, findings) in [(30, 1), (3, 2)] {
        let until = ((NOW - hours * 3600) * 1000).to_string();
        records.add("r99", Stream::Control, 1, &[(ACTION, "gap"), (CAUSE, "retention"), (UNTIL, &until)]);
        assert_eq!(records.findings().len(), findings);
    }
}

#[test]
fn a_flood_of_denials_is_counted_in_full_and_hides_no_other_programs() {
    let records = Records::daily([(0, 0, 0)]);
    (0..3000).for_each(|host| records.connect("r99", 2, "denied", "/bin/flood", &format!("h{host}.example.com")));
    records.add("r99", Stream::Activity, 2, &[(ACTION, "count"), (VERDICT, "denied"), (COUNT, "500")]);
    records.connect("r99", 1, "denied", "/bin/python", "a.example.com");
    records.connect("r99", 40, "denied", "/bin/old", "a.example.com");
    let report = records.report();
    let denials: Vec<_> = report.findings.iter().filter(|finding| finding.kind == Kind::Denial).collect();
    assert!(
        denials.len() < 300 && denials[..3].iter().any(|it| it.summary == "/bin/python was denied a.example.com:443")
    );
    assert_eq!(
        (denials.iter().filter_map(|it| it.count).sum(), report.denied, report.earlier_denials),
        (3501, 3501, 1)
    );
}
