//! `install` and `uninstall`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::engine::{self, Engine, Goal};
use super::machine::Machine;
use super::{podman, say, ways_to_run};

#[derive(clap::Args)]
pub struct Args {
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args, machine: &Machine, goal: Goal) -> Result<ExitCode> {
    if goal == Goal::Registered {
        machine.refuse_foreign_owner()?;
    } else if let Some(container) = machine.live_containers()?.first() {
        bail!(
            "container {} is still in a box, and its engine needs the runtime to stop it: first stop those that \
             `agent-box status` lists",
            container.id()
        );
    }
    for edit in podman::leftovers(machine, goal)? {
        say("Left from an earlier install");
        edit.show();
        if !args.dry_run {
            edit.apply(&machine.paths)?;
        }
    }
    let engines = engine::find(machine)?;
    ensure!(goal == Goal::Removed || !engines.is_empty(), engine::none_found(machine));
    // One engine's trouble does not hold the others up.
    let mut failures = Vec::new();
    for engine in engines {
        let title = engine.title();
        say(&title);
        if let Some(obstacle) = engine.obstacle(machine).filter(|_| goal == Goal::Registered) {
            say(format!("  {obstacle}"));
        } else if let Err(error) = change(&*engine, args, machine, goal) {
            say("  failed");
            failures.push(format!("{title}: {error:#}"));
        }
    }
    if machine.paths.rootless {
        say("This covers your rootless Podman. For Docker, containerd and root's Podman, use sudo.");
    }
    if args.dry_run {
        say("This was a dry run: nothing was changed.");
    }
    ensure!(failures.is_empty(), failures.join("; "));
    if goal == Goal::Registered && !args.dry_run {
        say("Check it with `agent-box doctor`. To run an image in a box:");
        ways_to_run("BOX")?.iter().for_each(|command| say(format!("  {command}")));
    }
    Ok(ExitCode::SUCCESS)
}

fn change(engine: &dyn Engine, args: &Args, machine: &Machine, goal: Goal) -> Result<()> {
    let plan = engine.plan(machine, goal)?;
    plan.edits.iter().for_each(|edit| edit.show());
    if plan.needs_reload {
        say("  reload the daemon, which stops no container");
    } else if plan.edits.is_empty() {
        say("  nothing to change");
    }
    if !args.dry_run {
        engine.carry_out(&plan, machine, goal)?;
    }
    plan.notes.iter().for_each(|note| say(format!("  note: {note}")));
    Ok(())
}
