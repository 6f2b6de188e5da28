//! Whether each box would start, and whether other users could read its secrets or rewrite it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use config::SecretSource;
use keeper::Definition;

use super::Report;
use crate::host::machine::Machine;

pub fn check(report: &mut Report, machine: &Machine) {
    match machine.box_folders() {
        Err(error) => report.check("boxes", Err(error)),
        Ok(names) if names.is_empty() => {
            report.note("boxes", &format!("{} has none, so everything is denied", machine.paths.boxes().display()));
        }
        Ok(names) => names.iter().for_each(|name| report.check(&format!("box {name}"), load(machine, name))),
    }
}

fn load(machine: &Machine, name: &str) -> Result<String> {
    let definition = Definition::load(&machine.paths, name.parse()?)?;
    keeper::trust::extra_roots(&definition.config.upstream.ca_files)?;
    for file in &definition.files {
        let is_open = file.metadata().is_ok_and(|found| found.mode() & 0o002 != 0);
        ensure!(!is_open, "any user can rewrite {0}: run `chmod o-w {0}`", file.display());
    }
    let secrets = definition.secrets.clone().attended();
    for (place, source) in definition.config.secrets() {
        // The value of env:// comes with a container.
        if !matches!(source, SecretSource::Env(_)) {
            secrets.check(&definition.config, source).with_context(|| format!("cannot get {place}"))?;
        }
    }
    for (place, file) in &definition.secret_files {
        refuse_public(file).with_context(|| format!("{}, {place}", file.display()))?;
    }
    Ok("it loads, and its secrets are present and private".into())
}

fn refuse_public(file: &Path) -> Result<()> {
    let real = fs::canonicalize(file)?;
    let found = real.metadata()?;
    let is_shut = |folder: &Path| folder.metadata().is_ok_and(|found| found.mode() & 0o011 == 0);
    ensure!(
        found.mode() & 0o077 == 0 || real.ancestors().skip(1).any(is_shut),
        "other users can reach it: run `chmod 600 {}`",
        real.display()
    );
    Ok(())
}
