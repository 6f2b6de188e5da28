//! The operator's commands as whole processes, on a usual input and on one of ten times the size.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};
use lab::TestBox;

use crate::idle::Sleepers;
use crate::prove_policies::{SHAPES, pair};
use crate::{Args, report, table};

/// Decisions in the journal, rules in the policy, and running boxes.
pub const SIZES: [(usize, usize, usize); 2] = [(10_000, 100, 5), (100_000, 1_000, 50)];
/// Each with the exit status that is right. BOX has the journal, and RULED the policy, which is within BOUNDARY.
const COMMANDS: [(&str, &str, i32); 14] = [
    ("logs", "logs BOX", 0),
    ("logs --denied --json", "logs BOX --denied --json", 0),
    ("verify", "verify BOX", 0),
    ("report", "report BOX", 1),
    ("policy suggest", "policy suggest BOX", 0),
    ("policy replay", "policy replay BOX POLICY", 1),
    ("policy show", "policy show RULED", 0),
    ("proposals", "proposals", 0),
    ("secret ls", "secret ls", 0),
    ("policy check", "policy check POLICY", 0),
    ("policy test", "policy test POLICY --binary /usr/bin/wget GET https://new.example.com/", 1),
    ("policy prove", "policy prove POLICY --boundary BOUNDARY", 0),
    ("policy diff", "policy diff POLICY BOUNDARY", 1),
    ("allow", "allow RULED GET https://new.example.com/ --binary /usr/bin/curl --dry-run", 0),
];

pub fn report(args: &Args) -> Result<()> {
    let mut inputs = Vec::new();
    for (decisions, rules, _) in SIZES {
        let (filled, folder) = report::filled(decisions, 10)?;
        let [policy, boundary] = pair(SHAPES[0].1, rules);
        let ruled = TestBox::new(&policy);
        ruled.write("boundary.yaml", boundary);
        let [policy, boundary] =
            ["policy.yaml", "boundary.yaml"].map(|file| ruled.dir().join(file).display().to_string());
        let words =
            [("BOX", filled.name().into()), ("RULED", ruled.name().into()), ("POLICY", policy), ("BOUNDARY", boundary)];
        inputs.push((words, [folder, ruled.dir(), filled.dir()]));
    }
    table::header(&["usual".into(), "ten times".into()]);
    for (label, line, status) in COMMANDS {
        let samples = table::alternate(&inputs, args.rounds, |(words, _)| {
            time(&words.iter().fold(line.to_owned(), |line, (word, value)| line.replace(word, value)), status)
        })?;
        table::row(&format!("ms for {label}"), 1, samples);
    }
    inputs.iter().flat_map(|(_, folders)| folders).try_for_each(fs::remove_dir_all)?;
    let status = SIZES.iter().map(|(.., boxes)| {
        let _sleepers = Sleepers::start(*boxes);
        (0..args.rounds).map(|_| time("status", 0)).collect()
    });
    table::row("ms for status", 1, status.collect::<Result<_>>()?);
    Ok(())
}

/// In milliseconds.
pub fn time(line: &str, status: i32) -> Result<f64> {
    let (start, words) = (Instant::now(), Vec::from_iter(line.split(' ')));
    let output = lab::command(lab::paths::AGENT_BOX, &words).stdout(Stdio::null()).output()?;
    ensure!(output.status.code() == Some(status), "`agent-box {line}` did not exit {status}: {output:?}");
    Ok(start.elapsed().as_secs_f64() * 1e3)
}
