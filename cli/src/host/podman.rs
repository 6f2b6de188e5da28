//! Podman: a file of ours in `containers.conf.d`. It has no daemon to tell.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use shim::BOX_ANNOTATION;

use super::daemon::installed;
use super::edit::{Edit, Settings};
use super::engine::{Engine, Goal, Plan, Version};
use super::machine::{Machine, RUNTIME, children};

/// Earlier ones copy an image's annotations into the container's.
const OWN_ANNOTATIONS_SINCE: Version = Version(4, 6);
const HEADING: &str = "# Written by `agent-box install`, and removed by `agent-box uninstall`.\n";

pub struct Podman(pub PathBuf);

pub fn find() -> Option<Podman> {
    installed("podman").map(Podman)
}

impl Engine for Podman {
    fn name(&self) -> &'static str {
        "Podman"
    }

    fn version(&self) -> Result<Version> {
        Version::of(&self.0)
    }

    fn plan(&self, machine: &Machine, goal: Goal) -> Result<Plan> {
        let folder = folder(machine)?;
        let file = Settings::read(&drop_in(machine)?)?;
        ensure!(
            !file.exists || file.text.starts_with(HEADING.trim_end()),
            "{} was not written by `agent-box install`, so it is left as it is: rename it",
            file.path.display()
        );
        let mut plan = Plan::default();
        if goal == Goal::Removed {
            let others =
                children(&folder.join("containers.conf.d"))?.into_iter().chain([folder.join("containers.conf")]);
            for path in others.filter(|path| file.exists && path.extension().is_some_and(|ending| ending == "conf")) {
                let settings = Settings::read(&path)?.toml()?;
                let default = settings.get("engine").and_then(|engine| engine.get("runtime")?.as_str());
                ensure!(default != Some(RUNTIME), "{} makes it the default runtime: change that first", path.display());
            }
            plan.edits.extend(Edit::remove(file.path));
            return Ok(plan);
        }
        let program = toml::Value::from(machine.program.as_str());
        plan.edits.extend(file.change_to(&format!("{HEADING}[engine.runtimes]\n{RUNTIME} = [{program}]\n")));
        if self.version()? >= OWN_ANNOTATIONS_SINCE {
            plan.edits.extend(Settings::read(&machine.paths.podman_marker())?.change_to(HEADING));
        }
        if std::env::var_os("CONTAINERS_CONF").is_some() {
            plan.notes.push(format!("while CONTAINERS_CONF is set, it does not read {}", file.path.display()));
        }
        Ok(plan)
    }

    fn usage(&self, box_name: &str) -> Result<String> {
        Ok(match self.version()? >= OWN_ANNOTATIONS_SINCE {
            true => format!("podman run --runtime {RUNTIME} --annotation {BOX_ANNOTATION}={box_name} IMAGE"),
            false => format!("podman --runtime {RUNTIME} --runtime-flag box={box_name} run IMAGE"),
        })
    }
}

impl Podman {
    fn keeps_own_annotations(&self) -> bool {
        self.version().is_ok_and(|version| version >= OWN_ANNOTATIONS_SINCE)
    }
}

/// What an earlier `install` wrote for a Podman that has since gone, or been replaced by one that an image can steer.
pub fn leftovers(machine: &Machine, goal: Goal) -> Result<Vec<Edit>> {
    let podman = find();
    let mut edits = Vec::new();
    if goal == Goal::Removed || !podman.as_ref().is_some_and(Podman::keeps_own_annotations) {
        edits.extend(Edit::remove(machine.paths.podman_marker()));
    }
    if podman.is_none() && Settings::read(&drop_in(machine)?)?.text.starts_with(HEADING) {
        edits.extend(Edit::remove(drop_in(machine)?));
    }
    Ok(edits)
}

fn folder(machine: &Machine) -> Result<PathBuf> {
    if !machine.paths.rootless {
        return Ok("/etc/containers".into());
    }
    let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let base = chosen.or_else(|| machine.paths.config.parent().map(PathBuf::from));
    Ok(base.context("cannot find your folder of settings")?.join("containers"))
}

fn drop_in(machine: &Machine) -> Result<PathBuf> {
    Ok(folder(machine)?.join("containers.conf.d/agent-box.conf"))
}
