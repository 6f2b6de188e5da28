//! Takes the variables of `env://` out of the container's environment.
//!
//! Every part of a box is a copy of the runtime, so the runtime keeps no value. The keeper reads the bundle again, once
//! it has made the other parts.

use std::path::Path;

use anyhow::Result;
use config::BoxConfig;
use keeper::Definition;
use netfence::sys;
use oci_spec::runtime::Spec;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::marks::SHORTEST_SECRET;

/// Call before reading what an engine was given for a process.
pub fn expect_secrets() -> Result<()> {
    sys::wipe_freed_memory(true);
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Variables whose given values no process gets: those of `env://`, and those that a placeholder replaces.
pub(super) fn withheld(config: &BoxConfig) -> Vec<String> {
    let replaced = config.credentials.values().filter_map(|credential| credential.env.clone());
    config.lifted_variables().into_iter().chain(replaced).collect()
}

/// Leaves no copy of a withheld value in this process. Podman passes its client's variables on to the runtime, and
/// nerdctl to hooks.
pub fn withhold(spec: &mut Spec, config: &BoxConfig) {
    let names = withheld(config);
    let given = spec.process_mut().iter_mut().flat_map(|process| process.env_mut());
    let is_named =
        |entry: &mut String| entry.split_once('=').is_some_and(|(name, _)| names.iter().any(|own| own == name));
    let taken: Vec<String> = given.flat_map(|env| env.extract_if(.., is_named).collect::<Vec<_>>()).collect();
    let values = taken.iter().filter_map(|entry| Some(entry.split_once('=')?.1.trim()));
    let values: Vec<&str> = values.filter(|value| value.len() >= SHORTEST_SECRET).collect();
    let is_secret = |name: &str, value: &str| {
        names.iter().any(|own| own == name) || values.iter().any(|secret| value.contains(secret))
    };
    if !names.is_empty() {
        sys::wipe_variables(|name, value| is_secret(&String::from_utf8_lossy(name), &String::from_utf8_lossy(value)));
        clean_hooks(spec, |entry| !entry.split_once('=').is_some_and(|(name, value)| is_secret(name, value)));
    }
    drop(taken);
    sys::wipe_freed_memory(false);
}

fn clean_hooks(spec: &mut Spec, is_kept: impl Fn(&String) -> bool) {
    let Some(hooks) = spec.hooks_mut() else { return };
    let clean = |list: &mut Option<Vec<oci_spec::runtime::Hook>>| {
        list.iter_mut().flatten().flat_map(|hook| hook.env_mut()).for_each(|env| env.retain(&is_kept));
    };
    #[allow(deprecated)]
    clean(hooks.prestart_mut());
    clean(hooks.create_runtime_mut());
    clean(hooks.create_container_mut());
    clean(hooks.poststart_mut());
    clean(hooks.poststop_mut());
}

/// In the keeper: gives each `env://` its value.
pub(super) fn lift(bundle: &Path, definition: &Definition) -> Result<()> {
    let names = definition.config.lifted_variables();
    if !names.is_empty() {
        let spec = super::load(bundle)?;
        for (name, value) in names.iter().filter_map(|name| Some((name, super::variable(&spec, name)?))) {
            definition.secrets.lift(name, value.as_bytes());
        }
    }
    Ok(())
}
