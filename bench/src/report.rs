//! `agent-box report` over a journal that the product's own writer has filled.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lab::TestBox;
use records::{Action, Book, Event, Key, attribute};
use records::{Connection, Decision, Ending, Journal, Limits, Reason, Request, RunInfo, Verdict};

use crate::{Args, table};

const POLICY: &str = "version: 1
network_policies:
  api:
    binaries: [{ path: /usr/bin/curl }]
    endpoints:
      - host: '*.example.test'
        port: 443
        rules: [{ allow: { method: GET, path: '/repos/*/issues/*' } }, { allow: { method: POST, path: /unused } }]
";
/// Every path differs in both cases.
const HOSTS: [(&str, usize); 2] = [("10 hosts", 10), ("all hosts differ", usize::MAX)];

pub fn report(args: &Args) -> Result<()> {
    let sizes = [args.decisions / 10, args.decisions];
    table::header(&sizes.map(|size| format!("{size} decisions")));
    for (name, hosts) in HOSTS {
        let boxes = sizes.iter().map(|size| Ok((filled(*size, hosts)?, *size))).collect::<Result<Vec<_>>>()?;
        let samples = table::alternate(&boxes, args.rounds, |((test_box, _), size)| sample(test_box, *size))?;
        let column = |at: usize| samples.iter().map(|leg| leg.iter().map(|sample| sample[at]).collect()).collect();
        table::row(&format!("report, {name}: s"), 2, column(0));
        table::row(&format!("report, {name}: MB"), 0, column(1));
        boxes.iter().try_for_each(|((_, folder), _)| fs::remove_dir_all(folder))?;
    }
    Ok(())
}

/// A box with one sealed run, and its folder. One decision in ten is a denial, and each has its span.
pub fn filled(size: usize, hosts: usize) -> Result<(TestBox, PathBuf)> {
    let (test_box, run, data) = (TestBox::new(POLICY), "20300131T180000Z-0123abcd", Path::new("/var/lib/agent-box"));
    let folder = data.join(format!("boxes/{}/runs/{run}", test_box.name()));
    fs::create_dir_all(&folder)?;
    let policy = &config::Policy::parse(POLICY)?.hash().to_owned();
    let info = RunInfo {
        box_name: test_box.name().into(),
        run: run.into(),
        container: policy.clone(),
        image: None,
        pod: None,
    };
    let started = Event::new(Action::RunStart).with(attribute::POLICY, policy.clone());
    let mut book = Book::begin(&folder, &info, Key::read_or_create(data)?.into(), Limits::NONE, started)?;
    let mut journal = Journal::new(book.decisions(1)?, &info, &Limits::NONE);
    let ancestors = &["/usr/bin/bash".into(), "/usr/local/bin/node".into()];
    for turn in 0..size {
        let (host, path) = (&format!("host-{}.example.test", turn % hosts), &format!("/repos/app/issues/{turn}"));
        let connection = Connection { pid: 7, program: "/usr/bin/curl", ancestors, host, port: 443, policy };
        let message = &format!("PUT {path} on {host}:443 is denied: rule api allows only GET /repos/*/issues/*");
        let reason = (turn % 10 == 0).then_some(Reason { cause: "request_not_allowed", message, fix: Some(message) });
        let (verdict, method) = if reason.is_some() { (Verdict::Denied, "PUT") } else { (Verdict::Allowed, "GET") };
        let request = Some(Request { method, scheme: "https", path, ..Request::default() });
        let decision = Decision { verdict, request, rule: Some("api"), reason, ..Decision::default() };
        if let Some(span) = journal.stage(&journal.subject(&connection), &decision) {
            journal.end_span(&span, Ending { status: Some(200), sent: 100, received: 1024, has_failed: false });
        }
        if turn + 1 == size {
            journal.stage_spans();
        }
        if turn % 8 == 7 || turn + 1 == size {
            journal.commit()?;
            book.decided(journal.progress());
            book.next_segment().into_iter().for_each(|(number, file)| journal.rotate(number, file));
        }
    }
    book.end(Event::new(Action::RunEnd), true)?;
    Ok((test_box, folder))
}

/// Seconds, and the peak of resident memory in MB as of the last look.
fn sample(test_box: &TestBox, size: usize) -> Result<[f64; 2]> {
    let (start, output) = (Instant::now(), format!("/tmp/{}", lab::unique("report")));
    let mut command = lab::command(lab::paths::AGENT_BOX, &["report", test_box.name(), "--json"]);
    let (mut child, mut peak) = (command.stdin(Stdio::null()).stdout(File::create(&output)?).spawn()?, 0.0);
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kilobytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = kilobytes.unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(2));
    }
    let elapsed = start.elapsed();
    let report: serde_json::Value = serde_json::from_slice(&fs::read(output)?)?;
    let counts = [&report["boxes"][0]["allowed"], &report["boxes"][0]["denied"]];
    ensure!(
        counts == [size - size.div_ceil(10), size.div_ceil(10)].map(serde_json::Value::from).each_ref(),
        "it counted {counts:?}"
    );
    Ok([elapsed.as_secs_f64(), peak * 1024.0 / 1e6])
}
