//! `doctor`: changes nothing, and says what to fix.

mod boxes;
mod kernel;
mod platform;
pub mod probe;
pub mod trial;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::engine::{self, Engine, Goal};
use super::machine::Machine;
use super::{podman, say};

#[derive(Default)]
struct Report {
    faults: usize,
}

impl Report {
    fn check(&mut self, subject: &str, finding: Result<String>) {
        self.faults += usize::from(finding.is_err());
        match finding {
            Ok(text) => say(format!("ok    {subject}: {text}")),
            Err(error) => say(format!("FIX   {subject}: {error:#}")),
        }
    }

    fn note(&self, subject: &str, text: &str) {
        say(format!("note  {subject}: {text}"));
    }
}

pub fn run(machine: &Machine) -> Result<ExitCode> {
    let mut report = Report::default();
    kernel::check(&mut report, machine);
    platform::describe(&report);
    report.check("program", machine.refuse_foreign_owner().map(|()| machine.program.clone()));
    let engines = engine::find(machine)?;
    if engines.is_empty() {
        report.check("engines", Err(anyhow::anyhow!(engine::none_found(machine))));
    }
    for engine in engines {
        match engine.obstacle(machine) {
            Some(obstacle) => report.note(&engine.title(), &obstacle),
            None => report.check(&engine.title(), registration(&*engine, machine, &report)),
        }
    }
    for edit in podman::leftovers(machine, Goal::Registered)? {
        let fault = anyhow::anyhow!("{} is for another Podman: run `agent-box install`", edit.path.display());
        report.check("Podman", Err(fault));
    }
    boxes::check(&mut report, machine);
    report.check("a real box", trial::start(machine));
    say(match report.faults {
        0 => "Nothing to fix.".into(),
        count => format!("{count} to fix."),
    });
    Ok(if report.faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn registration(engine: &dyn Engine, machine: &Machine, report: &Report) -> Result<String> {
    let plan = engine.plan(machine, Goal::Registered)?;
    if let Some(edit) = plan.edits.first() {
        bail!(
            "{} lacks this runtime or a box's alias, or is out of date: run `agent-box install`",
            edit.path.display()
        );
    }
    ensure!(!plan.needs_reload, "the daemon has not loaded its settings: run `agent-box install`");
    plan.notes.iter().for_each(|note| report.note(&engine.title(), note));
    engine.usage("BOX")
}
