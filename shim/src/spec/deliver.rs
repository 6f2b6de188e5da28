//! Gives the workload the variables and files of `box.toml`, with the run's placeholders in them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use config::{BoxConfig, fill_in};
use oci_spec::runtime::Spec;

use super::mounts::{Generated, host_source};
use super::user::Account;
use super::view::View;

pub fn variables(config: &BoxConfig, placeholders: &BTreeMap<String, String>, env: &mut BTreeMap<String, String>) {
    env.extend(config.agent_env.iter().map(|(name, text)| (name.clone(), fill_in(text, placeholders))));
    for (name, credential) in &config.credentials {
        env.extend(credential.env.clone().zip(placeholders.get(name).cloned()));
    }
}

/// `spec` already has the account's home.
pub fn files(
    config: &BoxConfig,
    placeholders: &BTreeMap<String, String>,
    spec: &Spec,
    account: &Account,
    generated: &mut Generated,
) -> Result<()> {
    let written = config.agent_files.iter().map(|(path, text)| (path, fill_in(text, placeholders)));
    let bare =
        config.credentials.iter().filter_map(|(name, own)| own.file.as_ref().zip(placeholders.get(name).cloned()));
    for (path, text) in written.chain(bare) {
        let path = match path.strip_prefix("~/") {
            Some(below) => {
                make_way(&View::new(spec)?, account, Path::new(below), generated)?;
                account.home.join(below)
            }
            None => path.into(),
        };
        generated.add(&[path], text.as_bytes())?;
    }
    Ok(())
}

/// Tools write beside their login files, so the directories that lead to one must be the user's.
fn make_way(view: &View, account: &Account, below: &Path, generated: &mut Generated) -> Result<()> {
    let path = account.home.join(below);
    if view.mount_of(&path).is_none_or(|mount| host_source(mount).is_some()) {
        view.create(&path, account.on_host);
        return Ok(());
    }
    let mut directory = account.home.clone();
    for name in below.parent().into_iter().flatten() {
        directory.push(name);
        let mut mounts = generated.mounts.iter().chain(view.mount_of(&path));
        if !mounts.any(|mount| mount.destination().starts_with(&directory)) {
            generated.add_directory(&directory, account.inside)?;
        }
    }
    Ok(())
}
