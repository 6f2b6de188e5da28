//! The operator's commands that change something, and so need a fresh input each time.

use std::fs::{self, File};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lab::{Engine, Run, TestBox, agent_box, unique};
use serde_json::{Value, json};

use crate::commands::{SIZES, time};
use crate::prove_policies::{SHAPES, pair};
use crate::{Args, export, report, table};

const PRESETS: [&str; 2] = ["claude", "claude codex gemini github-write slack grafana=https://grafana.example.com"];

pub fn report(args: &Args) -> Result<()> {
    let row = |label: &str, measure: &dyn Fn(usize) -> Result<f64>| {
        let samples = table::alternate(&[0, 1], args.rounds, |size| measure(*size))?;
        anyhow::Ok(table::row(&format!("ms for {label}"), 1, samples))
    };
    row("init", &|size| {
        let test_box = TestBox::unwritten();
        let took = time(&format!("init {} {}", test_box.name(), PRESETS[size]), 0)?;
        Ok(fs::remove_dir_all(test_box.dir()).map(|()| took)?)
    })?;
    row("secret set", &|size| set_secret([100, 1000][size]))?;
    row("approve", &|size| approve(SIZES[size].1, &[]))?;
    row("approve --file", &|size| approve(SIZES[size].1, &["--file"]))?;
    row("ship", &|size| ship(SIZES[size].0))?;
    // Both look at every box. The lab's engines have aliases of their own, which `doctor` objects to.
    for (label, status) in [("install --dry-run", 0), ("doctor", 1)] {
        row(label, &|size| {
            let boxes = Vec::from_iter((0..SIZES[size].2).map(|_| format!("/etc/agent-box/boxes/{}", unique("box"))));
            for folder in &boxes {
                fs::create_dir_all(folder)?;
                fs::write(format!("{folder}/policy.yaml"), &pair(SHAPES[0].1, 10)[0])?;
            }
            let took = time(label, status)?;
            Ok(boxes.iter().try_for_each(fs::remove_dir_all).map(|()| took)?)
        })?;
    }
    Ok(())
}

fn set_secret(bytes: usize) -> Result<f64> {
    let (name, start) = (unique("secret"), Instant::now());
    lab::command(lab::paths::AGENT_BOX, &["secret", "set", &name]).run_with_stdin(&"x".repeat(bytes)).ok();
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// One proposal, of a running box with so many rules.
fn approve(rules: usize, flags: &[&str]) -> Result<f64> {
    let test_box = TestBox::new(&pair(SHAPES[0].1, rules)[0]);
    let container = Engine::Docker.detach(&test_box, &[], &["sleep", "600"]);
    let endpoint = json!({"host": "new.example.com", "port": 443, "access": "read-only"});
    let rule = json!({"binaries": [{"path": "/usr/bin/curl"}], "endpoints": [endpoint]});
    let proposal = json!({"intent_summary": "a task", "operations": [{"addRule": {"ruleName": "new", "rule": rule}}]});
    container.exec(&["curl", "-fsS", "--data-raw", &proposal.to_string(), "http://policy.local/v1/proposals"]).ok();
    let open: Value = serde_json::from_str(agent_box(&["proposals", test_box.name(), "--json"]).ok())?;
    let ticket = open[0][if flags.is_empty() { "for_run" } else { "for_file" }]["id"].as_str().context("no ticket")?;
    let took = time(&[&["approve", ticket], flags].concat().join(" "), 0)?;
    Ok(fs::remove_dir_all(test_box.dir()).map(|()| took)?)
}

/// An ended run, of which a collector has had nothing.
fn ship(decisions: usize) -> Result<f64> {
    let ((test_box, run), (port, arrivals)) = (report::filled(decisions, 10)?, export::collect()?);
    let test_box = test_box.config(&export::target(port));
    let records = run.ancestors().nth(2).context("the run has no box")?;
    for signal in ["logs", "traces"] {
        let debts = records.join("shipping/bench").join(signal);
        fs::create_dir_all(&debts)?;
        File::create(debts.join(run.file_name().context("the run has no name")?))?;
    }
    let took = time(&format!("ship {}", test_box.name()), 0)?;
    let arrived = export::tally(&arrivals)?[0];
    // The spans of the denials, which are a tenth, have another name and are not counted.
    ensure!(arrived as usize == decisions * 19 / 20, "{arrived} of {decisions} arrived");
    Ok(fs::remove_dir_all(records).and_then(|()| fs::remove_dir_all(test_box.dir())).map(|()| took)?)
}
