//! Refuses the usual ways of handing a container a real key. No message repeats one.

use std::path::Path;

use anyhow::{Context, Result, bail};
use config::Habits;
use keeper::Definition;
use oci_spec::runtime::{Process, Spec};

use super::marks::marks;
use super::profile::{Profile, variable};
use super::{lift, logins};

/// In the keeper, once it has made the other parts and while the container is built: reads the box's secrets, and
/// refuses a rewritten `spec` that would carry one of them, or any other key, into the workload.
pub fn admit(spec: &Spec, bundle: &Path, definition: &Definition) -> Result<()> {
    let Definition { config, secrets, .. } = definition;
    let process = spec.process().as_ref().context("the spec has no process")?;
    netfence::sys::wipe_freed_memory(!config.secrets().is_empty());
    lift::lift(bundle, definition)?;
    for (place, source) in config.secrets() {
        let secret = secrets.get_lines(source).with_context(|| format!("cannot get {place}"))?;
        refuse_secret(process, &config.habits, &place, secret.expose())?;
    }
    refuse_keys(process, &config.habits)?;
    logins::refuse(spec, config)
}

/// The process of an `exec`, unless it would carry a key. Only the keeper knows what `cmd://` printed.
pub fn admit_exec(profile: &Profile, asked: Process) -> Result<Process> {
    let process = profile.impose(asked.clone());
    // Reading a pipe changes it, and may wait.
    for (place, file) in profile.secret_files.iter().filter(|(_, file)| file.is_file()) {
        let Ok(secret) = keeper::read_secret_lines(file) else { continue };
        refuse_secret(&process, &profile.habits, place, secret.expose())?;
    }
    // An engine gives each `exec` the container's variables again.
    for name in &profile.lifted {
        if let Some(value) = variable(&asked, name).filter(|value| !Habits::holds_placeholder(value)) {
            refuse_secret(&process, &profile.habits, &format!("the secret of env://{name}"), value.trim().as_bytes())?;
        }
    }
    refuse_keys(&process, &profile.habits).map(|()| process)
}

fn refuse_secret(process: &Process, habits: &Habits, place: &str, secret: &[u8]) -> Result<()> {
    let marks = marks(&String::from_utf8_lossy(secret));
    let find = |text: &str| marks.iter().any(|mark| text.contains(mark)).then(|| place.to_owned());
    refuse(process, habits, find, "use its placeholder instead")
}

/// Refuses what has the shape of a vendor's key.
fn refuse_keys(process: &Process, habits: &Habits) -> Result<()> {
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
