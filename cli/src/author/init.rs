//! `agent-box init`: writes a box from presets, and says what to run next.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use config::presets::{self, Choice, Files};
use config::{BoxConfig, BoxName, Policy, SecretSource};
use keeper::Paths;

use super::{place::Place, registries};
use crate::host::ways_to_run;

#[derive(clap::Args)]
pub struct Args {
    /// The new box. Containers that choose none get `default`
    #[arg(value_name = "BOX")]
    name: BoxName,
    /// NAME, or NAME=URL, which may repeat. With none, the box denies everything
    #[arg(value_name = "PRESET")]
    presets: Vec<String>,
    #[command(flatten)]
    place: Place,
}

pub fn presets_help() -> String {
    let line = |preset: presets::Preset| {
        let url = preset.url.map(|url| format!("\n{:16}URL: {url}", "")).unwrap_or_default();
        format!("  {:14}{}{url}\n", preset.name, preset.about)
    };
    let lines: String = presets::all().map(line).collect();
    format!("Presets:\n{lines}\nWithout a URL, a package manager's preset takes it from that tool on this machine.")
}

pub fn run(Args { name, presets, place }: &Args) -> Result<()> {
    let mut choices = presets::choose(presets)?;
    for choice in choices.iter_mut().filter(|choice| choice.sites.is_empty()) {
        let fix = format!("give {}=URL for {}", choice.preset.name, choice.preset.url.as_deref().unwrap_or_default());
        registries::fill(choice).with_context(|| format!("cannot find the registry, so {fix}"))?;
    }
    let files = presets::render(&choices)?;
    Policy::parse(&files.policy).context("these presets make no valid policy.yaml")?;
    let config = BoxConfig::parse(&files.config).context("these presets make no valid box.toml")?;

    // With the URLs, as root's tools may have other settings.
    let words: String = choices.iter().flat_map(words).map(|word| format!(" {word}")).collect();
    let paths = place.paths(&format!("init {name}{words}")).inspect_err(|_| {
        for sumdb in choices.iter().filter_map(|choice| choice.sumdb.as_ref()) {
            eprintln!("agent-box: URLs do not carry your GOSUMDB = {sumdb:?}: set it under [agent.env] in box.toml");
        }
    })?;
    let folder = paths.boxes().join(name.as_str());
    write(&folder, &files)?;

    let mut out = io::stdout().lock();
    let source = if words.is_empty() { ", which deny everything".into() } else { format!(" from{words}") };
    writeln!(out, "Wrote policy.yaml and box.toml in {}{source}\n\nNext:", folder.display())?;
    for secret in missing_secrets(&config, &paths) {
        writeln!(out, "  {}", place.command(&format!("secret set {secret}")))?;
    }
    let command = choices.iter().find_map(|choice| choice.preset.command.as_deref()).unwrap_or("COMMAND");
    for line in run_commands(name, command, place) {
        writeln!(out, "  {line}")?;
    }
    Ok(writeln!(out, "  {}agent-box logs {name} --denied", place.sudo())?)
}

fn words(Choice { preset, sites, .. }: &Choice) -> Vec<String> {
    if sites.is_empty() {
        return vec![preset.name.into()];
    }
    sites.iter().map(|site| format!("{}={site}", preset.name)).collect()
}

/// The policy comes last, as a box does not start without one.
fn write(folder: &Path, files: &Files) -> Result<()> {
    let files = [(folder.join("box.toml"), &files.config), (folder.join("policy.yaml"), &files.policy)];
    for (path, _) in &files {
        ensure!(path.symlink_metadata().is_err(), "{} exists: edit it, remove it, or name another box", path.display());
    }
    let put = |path: &Path, text: &str| -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist_noclobber(path).map(drop)?)
    };
    files
        .iter()
        .try_for_each(|(path, text)| put(path, text).with_context(|| format!("cannot write {}", path.display())))
}

fn missing_secrets<'a>(config: &'a BoxConfig, paths: &Paths) -> BTreeSet<&'a String> {
    let names = config.credentials.values().filter_map(|credential| match &credential.secret {
        SecretSource::Stored(name) => Some(name),
        _ => None,
    });
    names.filter(|name| !paths.secrets().join(name).exists()).collect()
}

/// For each of this machine's Dockers and Podmans.
fn run_commands(name: &BoxName, command: &str, place: &Place) -> Vec<String> {
    // The box is written whatever the engines' state, and `install` says what is wrong with them.
    let mut ways = ways_to_run(name.as_str()).unwrap_or_default();
    let tail = format!(r#" --rm -it -v "$PWD:/work" -w /work IMAGE {command}"#);
    let needs_alias = ways.iter().any(|way| way.contains(&format!("--runtime agent-box-{name} ")));
    ways.retain(|way| way.ends_with(" IMAGE"));
    let install = (needs_alias || ways.is_empty()).then(|| format!("{}agent-box install", place.sudo()));
    let run = |way: &String| {
        let sudo = if way.starts_with("podman") { place.sudo() } else { "" };
        format!("{sudo}{}{tail}", way.trim_end_matches(" IMAGE"))
    };
    install.into_iter().chain(ways.iter().map(run)).collect()
}
