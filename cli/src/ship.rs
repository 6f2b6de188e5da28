//! `agent-box ship`: sends what runs that have ended did not get to their targets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use config::{BoxName, printable};
use keeper::ship::{Couriers, Summary};
use keeper::{Definition, Paths};
use records::Key;

#[derive(clap::Args)]
pub struct Args {
    /// [default: every box that has had a target]
    #[arg(value_name = "BOX")]
    name: Option<BoxName>,
}

pub fn run(args: Args, paths: &Paths) -> Result<()> {
    let names = args.name.map(|name| vec![name]).unwrap_or_else(|| {
        let has_shipped = |name: &&String| paths.shipping(name).is_dir();
        children(&paths.journals()).iter().filter(has_shipped).filter_map(|name| name.parse().ok()).collect()
    });
    let mut is_complete = true;
    for name in names {
        let faults = ship(&name, paths).unwrap_or_else(|error| BTreeSet::from([format!("{error:#}")]));
        is_complete &= faults.is_empty();
        faults.iter().for_each(|fault| eprintln!("agent-box: box {name}: {}", printable(fault)));
    }
    ensure!(is_complete, "not everything was shipped; the journal still has it");
    Ok(())
}

/// Prints what went, and returns what did not.
fn ship(name: &BoxName, paths: &Paths) -> Result<BTreeSet<String>> {
    let definition = Definition::read(paths, name.clone())?;
    let (mut shipped, mut faults) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    let mut stuck = BTreeSet::new();
    let has_crashed = |run: &PathBuf| !records::is_live(run) && records::is_open(run);
    for run in records::sorted_children(&paths.journal(name.as_str(), ""))?.into_iter().filter(has_crashed) {
        let closed = Key::read(&paths.data).and_then(|key| records::recover(&run, &key.into()));
        faults.extend(closed.err().map(|error| format!("cannot record a run's crash: {error}")));
    }
    for Summary { label, runs, lost, failure } in Couriers::new(paths, &definition)?.settle() {
        faults.extend(lost.map(|(count, why)| format!("{count} for [telemetry.{label}] will not arrive: {why}")));
        if let Some(why) = failure {
            faults.insert(format!("cannot ship to [telemetry.{label}]: {why}"));
            stuck.insert(label.clone());
        }
        shipped.entry(label).or_default().extend(runs);
    }
    for (label, runs) in shipped.iter().filter(|(label, _)| !stuck.contains(*label)) {
        match runs.len() {
            0 => println!("{name}: nothing was left for [telemetry.{label}]"),
            1 => println!("{name}: shipped the rest of 1 run to [telemetry.{label}]"),
            count => println!("{name}: shipped the rest of {count} runs to [telemetry.{label}]"),
        }
    }
    let folder = paths.shipping(name.as_str());
    for label in children(&folder).iter().filter(|label| !shipped.contains_key(*label)) {
        let folder = folder.join(label);
        if children(&folder).iter().any(|signal| !children(&folder.join(signal)).is_empty()) {
            let fix = format!("put the table back, or remove {}", folder.display());
            faults.insert(format!("records wait for [telemetry.{label}], which box.toml no longer has: {fix}"));
        }
    }
    Ok(faults)
}

fn children(folder: &Path) -> BTreeSet<String> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}
