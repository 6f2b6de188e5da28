//! Refuses the usual ways of handing a container a real key. No message repeats one.

use std::path::Path;

use anyhow::{Context, Result, bail};
use config::Habits;
use keeper::Definition;
use oci_spec::runtime::{Process, Spec};

use super::{lift, logins};

/// A shorter value turns up by chance.
pub(super) const SHORTEST_SECRET: usize = 8;
/// A line of a PEM key has 64 characters.
const KEY_LINE: usize = 60;

/// In the keeper, once it has made the other parts and while the container is built: reads the box's secrets, and
/// refuses a rewritten `spec` that would carry one of them, or any other key, into the workload.
pub fn admit(spec: &Spec, bundle: &Path, definition: &Definition) -> Result<()> {
    let Definition { config, secrets, .. } = definition;
    let process = spec.process().as_ref().context("the spec has no process")?;
    netfence::sys::wipe_freed_memory(!config.secrets().is_empty());
    lift::lift(bundle, definition)?;
    for (place, source) in config.secrets() {
        let secret = secrets.get_lines(source).with_context(|| format!("cannot get {place}"))?;
        let value = String::from_utf8_lossy(secret.expose());
        // A key of several lines is recognised however its lines were joined.
        let lines = value.split(['\n', '\r', '\\']).filter(|line| line.len() >= KEY_LINE && is_base64(line));
        let marks: Vec<&str> = lines.take(4).chain([&*value]).filter(|mark| mark.len() >= SHORTEST_SECRET).collect();
        let find = |text: &str| marks.iter().any(|mark| text.contains(mark)).then(|| place.clone());
        refuse(process, &config.habits, find, "use its placeholder instead")?;
    }
    refuse_keys(process, &config.habits)?;
    logins::refuse(spec, &config.habits)
}

fn is_base64(line: &str) -> bool {
    line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

/// Refuses what has the shape of a vendor's key.
pub fn refuse_keys(process: &Process, habits: &Habits) -> Result<()> {
    let find = |text: &str| Habits::key_in(text).map(|prefix| format!("what looks like a real key ({prefix}...)"));
    refuse(process, habits, find, "store it with `agent-box secret set`, and bind it under [credentials] in box.toml")
}

fn refuse(process: &Process, habits: &Habits, find: impl Fn(&str) -> Option<String>, instead: &str) -> Result<()> {
    for entry in process.env().iter().flatten() {
        let name = entry.split('=').next().unwrap_or_default();
        let Some(what) = find(entry).filter(|_| !habits.allow_env.iter().any(|own| own == name)) else { continue };
        if find(name).is_some() {
            bail!("a variable's name would give the workload {what}: drop that -e, and {instead}");
        }
        let name = config::printable(name);
        bail!(
            "the variable {name} would give the workload {what}: drop `-e {name}` or the image's ENV, and {instead}; \
             or list {name} under [habits] allow_env"
        );
    }
    let arguments = process.args().iter().flatten().filter(|_| !habits.allow_args);
    match arguments.enumerate().find_map(|(index, argument)| Some((index, find(argument)?))) {
        Some((index, what)) => bail!(
            "argument {index} of the command would give the workload {what}: take it out, and {instead}; or set \
             [habits] allow_args"
        ),
        None => Ok(()),
    }
}
