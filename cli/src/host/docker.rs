//! Docker: entries under `runtimes` in `daemon.json`, which the daemon rereads on `SIGHUP`.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde::Deserialize;
use serde_json::{Map, Value};
use shim::BOX_ANNOTATION;

use super::daemon::Daemon;
use super::edit::{self, Edit, Settings};
use super::engine::{Engine, Goal, Plan, Version};
use super::http;
use super::machine::{Machine, RUNTIME};

const ANNOTATIONS_SINCE: Version = Version(24, 0);
const READS_BOM_SINCE: Version = Version(23, 0);
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Docker {
    daemon: Daemon,
    file: PathBuf,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Entry {
    path: String,
    #[serde(rename = "runtimeArgs")]
    arguments: Vec<String>,
}

type Entries = BTreeMap<String, Entry>;

pub fn find() -> Result<Vec<Docker>> {
    let locate = |daemon: &Daemon| daemon.config_file(&["--config-file"], "/etc/docker/daemon.json");
    Ok(Daemon::find("dockerd")?.into_iter().map(|daemon| Docker { file: locate(&daemon), daemon }).collect())
}

impl Engine for Docker {
    fn name(&self) -> &'static str {
        "Docker"
    }

    fn version(&self) -> Result<Version> {
        Version::of(&self.daemon.program)
    }

    fn plan(&self, machine: &Machine, goal: Goal) -> Result<Plan> {
        let file = Settings::read(&self.file)?;
        let settings = parse(&file)?;
        let present = ours(settings.get("runtimes")).map_err(|error| file.unreadable(error))?;
        let mut plan = Plan::default();
        let wanted = match goal {
            Goal::Registered => self.wanted(machine, &file, &present, &mut plan.notes)?,
            Goal::Removed => Entries::new(),
        };
        let flagged = self.daemon.option(&["--default-runtime"]).pop();
        if let Some(default) = settings.get("default-runtime").and_then(Value::as_str).or(flagged) {
            ensure!(
                wanted.contains_key(default) || !present.contains_key(default),
                "{default} is Docker's default-runtime, and Docker would not start without it: change that first"
            );
        }
        if wanted != present {
            let text = rewrite(&file, &present, &wanted, false)?;
            let is_empty = text.split_whitespace().collect::<String>() == "{}";
            let is_ours = is_empty && !self.file.is_symlink() && edit::created(&machine.paths)?.contains(&self.file);
            plan.edits.extend(if is_ours { Edit::remove(self.file.clone()) } else { file.change_to(&text) });
        }
        // A daemon that does not answer may still be starting, and the signal would end it.
        match self.daemon.is_running().then(|| self.loaded()) {
            Some(Ok(loaded)) => plan.needs_reload = loaded != wanted,
            Some(Err(error)) => plan.notes.push(format!("{error:#}; after a change, run `systemctl reload docker`")),
            None => plan.notes.push(format!("it is not running, and reads {} when it starts", self.file.display())),
        }
        Ok(plan)
    }

    fn carry_out(&self, plan: &Plan, machine: &Machine, goal: Goal) -> Result<()> {
        let apply = |edits: &[Edit]| edits.iter().try_for_each(|edit| edit.apply(&machine.paths));
        if !plan.needs_reload {
            return apply(&plan.edits);
        }
        if goal == Goal::Registered || plan.edits.is_empty() {
            return apply(&plan.edits).and_then(|()| self.reload());
        }
        // Older daemons keep the runtimes that they have unless the file has the key, so the key goes last.
        let file = Settings::read(&self.file)?;
        let emptied = rewrite(&file, &ours(parse(&file)?.get("runtimes"))?, &Entries::new(), true)?;
        apply(file.change_to(&emptied).as_slice())?;
        let reloaded = self.reload();
        apply(&plan.edits).and(reloaded)
    }

    fn usage(&self, box_name: &str) -> Result<String> {
        Ok(match self.version()? >= ANNOTATIONS_SINCE {
            true => format!("docker run --runtime {RUNTIME} --annotation {BOX_ANNOTATION}={box_name} IMAGE"),
            false => format!("docker run --runtime {RUNTIME}-{box_name} IMAGE"),
        })
    }
}

impl Docker {
    fn wanted(
        &self,
        machine: &Machine,
        file: &Settings,
        present: &Entries,
        notes: &mut Vec<String>,
    ) -> Result<Entries> {
        let (version, program) = (self.version()?, &machine.program);
        self.daemon.require_sight_of(program)?;
        ensure!(
            self.daemon.option(&["--add-runtime"]).is_empty(),
            "dockerd has --add-runtime, and would not start with runtimes in {} too: move those runtimes into the file",
            self.file.display()
        );
        if file.has_bom && version < READS_BOM_SINCE {
            return Err(file.unreadable("this Docker does not accept the byte order mark at its start"));
        }
        let mut boxes: Vec<String> = machine.boxes()?.iter().map(ToString::to_string).collect();
        // Docker stops a container through the alias that started it.
        boxes.extend(machine.live_containers()?.into_iter().map(|container| container.state.run.box_name));

        // Arguments that the operator added stay.
        let entry = |name: String, arguments: Vec<String>| {
            let arguments = present.get(&name).map_or(arguments, |entry| entry.arguments.clone());
            (name, Entry { path: program.clone(), arguments })
        };
        let mut wanted = Entries::from([entry(RUNTIME.into(), Vec::new())]);
        let settings = parse(file)?;
        for name in boxes {
            let alias = format!("{RUNTIME}-{name}");
            if present.contains_key(&alias) || version < ANNOTATIONS_SINCE {
                ensure!(
                    present.contains_key(&alias) || settings.get("runtimes").is_none_or(|all| all[&alias].is_null()),
                    "{} has a runtime {alias} that does not choose the box {name}: rename one of them",
                    self.file.display()
                );
                wanted.extend([entry(alias, vec!["--box".into(), name])]);
            }
        }
        ensure!(
            wanted.values().all(|entry| entry.arguments.is_empty())
                || program.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c)),
            "Docker puts a runtime's path into a shell script unquoted: move {program} to a plain path, such as /usr/local/bin"
        );
        if version < ANNOTATIONS_SINCE {
            notes.push(
                "it has no --annotation, so each box gets an alias: run `agent-box install` for a new box".into(),
            );
        }
        Ok(wanted)
    }

    /// What the running daemon has.
    fn loaded(&self) -> Result<Entries> {
        let settings = parse(&Settings::read(&self.file)?)?;
        let mut hosts = self.daemon.option(&["-H", "--host"]);
        hosts.extend(settings.get("hosts").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str));
        let named = hosts.iter().find_map(|host| host.strip_prefix("unix://")).filter(|path| !path.is_empty());
        let socket = named.unwrap_or("/var/run/docker.sock");
        let ask = || -> Result<Entries> {
            let stream = UnixStream::connect(socket)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            let (status, body) = http::get(stream, "docker", "/info")?;
            ensure!(status == 200, "status {status}");
            ours(serde_json::from_slice::<Value>(&body)?.get("Runtimes"))
        };
        ask().with_context(|| format!("it does not answer on {socket}"))
    }

    /// Returns once the daemon has what the file has.
    fn reload(&self) -> Result<()> {
        let wanted = ours(parse(&Settings::read(&self.file)?)?.get("runtimes"))?;
        self.daemon.hang_up()?;
        let start = Instant::now();
        while self.loaded()? != wanted {
            if start.elapsed() > PATIENCE {
                bail!(
                    "Docker has not taken up {}: see its log (`journalctl -u docker`), or restart it when that suits you",
                    self.file.display()
                );
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

/// Strictly, as Docker does.
fn parse(file: &Settings) -> Result<Map<String, Value>> {
    match file.text.trim() {
        "" => Ok(Map::new()),
        _ => serde_json::from_str(&file.text).map_err(|error| file.unreadable(error)),
    }
}

/// The runtime, and each alias that chooses the box of its name.
fn ours(runtimes: Option<&Value>) -> Result<Entries> {
    let Some(runtimes) = runtimes.filter(|runtimes| !runtimes.is_null()) else { return Ok(Entries::new()) };
    let mut entries = Entries::new();
    for (name, entry) in runtimes.as_object().context("`runtimes` is not an object")? {
        let Some(suffix) = name.strip_prefix(RUNTIME) else { continue };
        let entry = Entry::deserialize(entry).with_context(|| format!("the runtime {name} is malformed"))?;
        let chooses = |name| entry.arguments.windows(2).any(|pair| pair == ["--box", name]);
        if suffix.is_empty() || suffix.strip_prefix('-').is_some_and(chooses) {
            entries.insert(name.clone(), entry);
        }
    }
    Ok(entries)
}

/// Touches only the entries that differ.
fn rewrite(file: &Settings, present: &Entries, wanted: &Entries, keep_key: bool) -> Result<String> {
    let root = CstRootNode::parse(&file.text, &Default::default()).map_err(|error| file.unreadable(error))?;
    let settings = root.object_value_or_set();
    let runtimes = settings.object_value_or_set("runtimes");
    for gone in present.keys().filter(|name| !wanted.contains_key(*name)).filter_map(|name| runtimes.get(name)) {
        gone.remove();
    }
    for (name, entry) in wanted.iter().filter(|(name, entry)| present.get(*name) != Some(entry)) {
        let (object, path) = (runtimes.object_value_or_set(name), CstInputValue::String(entry.path.clone()));
        match object.get("path") {
            Some(old) => old.set_value(path),
            None => drop(object.append("path", path)),
        }
        if !entry.arguments.is_empty() && object.get("runtimeArgs").is_none() {
            let arguments = entry.arguments.iter().cloned().map(CstInputValue::String);
            object.append("runtimeArgs", CstInputValue::Array(arguments.collect()));
        }
    }
    if let Some(key) = settings.get("runtimes").filter(|_| !keep_key && runtimes.properties().is_empty()) {
        key.remove();
    }
    let text = root.to_string();
    // With a key written twice, Docker reads another than the one that was changed.
    let result: Value = serde_json::from_str(&text)?;
    if ours(result.get("runtimes"))? != *wanted {
        return Err(file.unreadable("a key under or named `runtimes` is written twice"));
    }
    Ok(text)
}
