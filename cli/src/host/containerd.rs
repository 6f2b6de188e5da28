//! containerd: the shim on its `PATH` is all that `ctr` and nerdctl need. CRI also needs a handler in `config.toml`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shim::BOX_ANNOTATION;
use toml::{Table, Value};

use super::daemon::{Daemon, search};
use super::edit::{self, Edit, Settings};
use super::engine::{Engine, Goal, Plan, Version};
use super::machine::{Machine, RUNTIME, SHIM, same_file};

const TYPE: &str = "io.containerd.agent-box.v1";
/// The CRI plugin's name in versions 1, 2 and 3 of the file.
const PLUGINS: [&str; 3] = ["cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"];
const BEGIN: &str = "# Added by `agent-box install`. `agent-box uninstall` removes it.";
const END: &str = "# End of what `agent-box install` added.";
const NEW_FILE: &str = "version = 2\n";

pub struct Containerd {
    daemon: Daemon,
    file: PathBuf,
}

pub fn find() -> Result<Vec<Containerd>> {
    let locate = |daemon: &Daemon| daemon.config_file(&["--config", "-config", "-c"], "/etc/containerd/config.toml");
    Ok(Daemon::find("containerd")?.into_iter().map(|daemon| Containerd { file: locate(&daemon), daemon }).collect())
}

impl Engine for Containerd {
    fn name(&self) -> &'static str {
        "containerd"
    }

    fn version(&self) -> Result<Version> {
        Version::of(&self.daemon.program)
    }

    fn plan(&self, machine: &Machine, goal: Goal) -> Result<Plan> {
        let mut plan = Plan::default();
        let shim = machine.shim();
        let (file, created) = (Settings::read(&self.file)?, edit::created(&machine.paths)?);
        let links: Vec<_> = created.iter().filter(|path| path.ends_with(SHIM) && path.is_symlink()).collect();
        let edit = match goal {
            Goal::Registered => self.add_handler(&file, &mut plan.notes)?.and_then(|text| file.change_to(&text)),
            Goal::Removed => match remove_handler(&file)? {
                text if text == NEW_FILE && created.contains(&self.file) => Edit::remove(self.file.clone()),
                text => file.change_to(&text),
            },
        };
        if edit.is_some() && self.daemon.is_running() {
            plan.notes.push(
                "CRI clients see this after `systemctl restart containerd`, which is left to you; ctr and nerdctl need none"
                    .into(),
            );
        }
        plan.edits.extend(edit);

        let path = self.daemon.search_path();
        let found = search(&path, SHIM);
        if goal == Goal::Registered && found.as_ref().is_some_and(|found| same_file(found, &shim)) {
            return Ok(plan);
        }
        plan.edits.extend(links.iter().filter_map(|link| Edit::remove(link.into())));
        if goal == Goal::Registered {
            if let Some(other) = found.filter(|found| !links.contains(&found)) {
                anyhow::bail!("it would run {}, not {}: remove one of the two", other.display(), shim.display());
            }
            let folders: Vec<PathBuf> = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
            let folder = folders.iter().find(|folder| *folder == Path::new("/usr/local/bin"));
            let folder = folder.context("its PATH lacks both the shim's folder and /usr/local/bin: add either")?;
            plan.edits.push(Edit::link(folder.join(SHIM), shim));
        }
        Ok(plan)
    }

    fn obstacle(&self, machine: &Machine) -> Option<String> {
        let shim = machine.shim();
        (!shim.exists()).then(|| format!("left out, since {} is missing; Docker does not need it", shim.display()))
    }

    fn usage(&self, box_name: &str) -> Result<String> {
        Ok(format!("ctr run --runtime {TYPE} --annotation {BOX_ANNOTATION}={box_name} IMAGE ID"))
    }
}

impl Containerd {
    /// The new text, if it needs any. Ours goes at the end, so that every other byte stays.
    fn add_handler(&self, file: &Settings, notes: &mut Vec<String>) -> Result<Option<String>> {
        let text = if file.exists { &file.text } else { NEW_FILE };
        let settings = if file.exists { file.toml()? } else { text.parse()? };
        let mut disabled = settings.get("disabled_plugins").and_then(Value::as_array).into_iter().flatten();
        if disabled.any(|name| name.as_str().is_some_and(|name| PLUGINS.contains(&name)))
            || runtime(&settings, RUNTIME).is_some()
        {
            return Ok(None);
        }
        if text.lines().next().is_some_and(|line| line.contains("DO NOT EDIT")) {
            let path = file.path.display();
            notes.push(format!("{path} is generated: for CRI, add a runtime of type {TYPE} to its template"));
            return Ok(None);
        }
        // In containerd 1, a table of runtimes replaces the built-in one.
        let needs_runc = self.version()?.0 < 2 && cri(&settings).is_none_or(|cri| cri.get("runtimes").is_none());
        let runc = if needs_runc { runc_table(&settings) } else { String::new() };
        let block = format!("\n{BEGIN}\n{runc}{}{END}\n", own_table(&settings));
        let text = [text, &with_line_ends_of(text, &block)].concat();
        text.parse::<Table>()
            .map_err(|_| file.unreadable("its CRI settings are an inline table, which cannot grow"))?;
        Ok(Some(text))
    }
}

fn remove_handler(file: &Settings) -> Result<String> {
    let (settings, path) = (file.toml()?, file.path.display());
    if runtime(&settings, RUNTIME).is_none() {
        return Ok(file.text.clone());
    }
    ensure!(
        cri(&settings).and_then(|cri| cri.get("default_runtime_name")?.as_str()) != Some(RUNTIME),
        "{path} makes it the default runtime: change that first"
    );
    let without = |runc: &str| -> Option<String> {
        let block = with_line_ends_of(&file.text, &format!("\n{BEGIN}\n{runc}{}{END}\n", own_table(&settings)));
        let (before, after) = file.text.split_once(&block)?;
        let rest: Table = [before, "\n", after].concat().parse().ok()?;
        // Runtimes that were added since depend on that entry for runc.
        let kept = match (cri(&rest).and_then(|cri| cri.get("runtimes")), runc) {
            (Some(_), runc) if !runc.is_empty() => format!("\n{runc}"),
            _ if before.ends_with('\n') || after.is_empty() => String::new(),
            _ => "\n".into(),
        };
        runtime(&rest, RUNTIME).is_none().then(|| [before, &with_line_ends_of(&file.text, &kept), after].concat())
    };
    without("").or_else(|| without(&runc_table(&settings))).with_context(|| {
        format!("the runtime {RUNTIME} in {path} is not as `agent-box install` writes it: remove it yourself")
    })
}

fn plugin(settings: &Table) -> &'static str {
    match settings.get("version").and_then(Value::as_integer) {
        None | Some(..=1) => PLUGINS[0],
        Some(2) => PLUGINS[1],
        Some(_) => PLUGINS[2],
    }
}

fn cri(settings: &Table) -> Option<&Value> {
    settings.get("plugins")?.get(plugin(settings))?.get("containerd")
}

fn runtime<'a>(settings: &'a Table, name: &str) -> Option<&'a Value> {
    cri(settings)?.get("runtimes")?.get(name)
}

fn table(settings: &Table, name: &str, kind: &str) -> String {
    format!("[plugins.{:?}.containerd.runtimes.{name}]\nruntime_type = {kind:?}\n", plugin(settings))
}

fn runc_table(settings: &Table) -> String {
    table(settings, "runc", "io.containerd.runc.v2")
}

fn own_table(settings: &Table) -> String {
    format!("{}pod_annotations = [{BOX_ANNOTATION:?}]\n", table(settings, RUNTIME, TYPE))
}

fn with_line_ends_of(model: &str, text: &str) -> String {
    if model.contains("\r\n") { text.replace('\n', "\r\n") } else { text.into() }
}
