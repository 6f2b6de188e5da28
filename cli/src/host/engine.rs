//! What `install`, `uninstall` and `doctor` need of any engine.

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::edit::Edit;
use super::machine::Machine;
use super::{containerd, docker, podman};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Registered,
    Removed,
}

#[derive(Default)]
pub struct Plan {
    pub edits: Vec<Edit>,
    /// Whether a running daemon has yet to load the goal's settings.
    pub needs_reload: bool,
    /// What the operator has to know or do.
    pub notes: Vec<String>,
}

pub trait Engine {
    fn name(&self) -> &'static str;

    fn version(&self) -> Result<Version>;

    /// Changes nothing.
    fn plan(&self, machine: &Machine, goal: Goal) -> Result<Plan>;

    fn carry_out(&self, plan: &Plan, machine: &Machine, _goal: Goal) -> Result<()> {
        plan.edits.iter().try_for_each(|edit| edit.apply(&machine.paths))
    }

    /// Why this engine is left out, if it is.
    fn obstacle(&self, _machine: &Machine) -> Option<String> {
        None
    }

    /// The command that runs an image in this box.
    fn usage(&self, box_name: &str) -> Result<String>;

    fn title(&self) -> String {
        self.version().map_or_else(|_| self.name().into(), |version| format!("{} {version}", self.name()))
    }
}

/// The engines that this user can configure.
pub fn find(machine: &Machine) -> Result<Vec<Box<dyn Engine>>> {
    let mut engines: Vec<Box<dyn Engine>> = Vec::new();
    if !machine.paths.rootless {
        engines.extend(docker::find()?.into_iter().map(|found| Box::new(found) as _));
        engines.extend(containerd::find()?.into_iter().map(|found| Box::new(found) as _));
    }
    engines.extend(podman::find().map(|found| Box::new(found) as _));
    Ok(engines)
}

/// The command that runs an image in this box, for each engine that `install` registers the runtime with.
pub fn ways_to_run(box_name: &str) -> Result<Vec<String>> {
    let machine = Machine::discover()?;
    let usable = find(&machine)?.into_iter().filter(|engine| engine.obstacle(&machine).is_none());
    usable.map(|engine| engine.usage(box_name)).collect()
}

pub fn none_found(machine: &Machine) -> &'static str {
    match machine.paths.rootless {
        true => "found no Podman, the one engine that can run a box without root: for Docker or containerd, use sudo",
        false => "found no Docker, Podman or containerd: install one, then run `agent-box install`",
    }
}

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32);

impl Version {
    pub fn of(program: &Path) -> Result<Self> {
        let output = Command::new(program).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        Self::find_in(&String::from_utf8_lossy(&output.stdout)).with_context(|| {
            let said = String::from_utf8_lossy(&output.stderr);
            format!("`{} --version` gave no version: {}", program.display(), said.trim())
        })
    }

    pub fn find_in(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let (major, rest) = word.trim_start_matches('v').split_once('.')?;
            Some(Self(major.parse().ok()?, rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn versions_are_found_as_programs_print_them() {
        for (text, version) in [
            ("Docker version 20.10.24+dfsg1, build 5d6db84", Some(Version(20, 10))),
            ("containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7", Some(Version(2, 1))),
            ("podman version 4.10.0-dev", Some(Version(4, 10))),
            ("5.15.167.4-microsoft-standard-WSL2", Some(Version(5, 15))),
            ("Docker version dev", None),
        ] {
            assert_eq!(Version::find_in(text), version);
        }
    }
}
