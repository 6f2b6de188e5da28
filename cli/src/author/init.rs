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
    /// Take each secret from a variable given with -e, as in a CI job, and not from the store
    #[arg(long)]
    from_env: bool,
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

pub fn run(Args { name, presets, from_env, place }: &Args) -> Result<()> {
    let mut choices = presets::choose(presets)?;
    for choice in choices.iter_mut().filter(|choice| choice.sites.is_empty()) {
        let fix = format!("give {}=URL for {}", choice.preset.name, choice.preset.url.as_deref().unwrap_or_default());
        registries::fill(choice).with_context(|| format!("cannot find the registry, so {fix}"))?;
    }
    let mut files = presets::render(&choices)?;
    if *from_env {
        files.config = lifting(&files.config)?;
    }
    Policy::parse(&files.policy).context("these presets make no valid policy.yaml")?;
    let config = BoxConfig::parse(&files.config).context("these presets make no valid box.toml")?;

    // With the URLs, as root's tools may have other settings.
    let words: String = choices.iter().flat_map(words).map(|word| format!(" {word}")).collect();
    let paths = place.paths(&format!("init {name}{words}{}", if *from_env { " --from-env" } else { "" })).inspect_err(
        |_| {
            for sumdb in choices.iter().filter_map(|choice| choice.sumdb.as_ref()) {
                eprintln!(
                    "agent-box: URLs do not carry your GOSUMDB = {sumdb:?}: set it under [agent.env] in box.toml"
                );
            }
        },
    )?;
    let folder = paths.boxes().join(name.as_str());
    write(&folder, &files)?;

    let mut out = io::stdout().lock();
    let source = if words.is_empty() { ", which deny everything".into() } else { format!(" from{words}") };
    writeln!(out, "Wrote policy.yaml and box.toml in {}{source}\n\nNext:", folder.display())?;
    for secret in missing_secrets(&config, &paths) {
        writeln!(out, "  {}", place.command(&format!("secret set {secret}")))?;
    }
    for (credential, lifted) in config.credentials.values().filter_map(|own| Some((own, variable(&own.secret)?))) {
        writeln!(out, "  export {lifted}=\"${}\"", credential.env.as_deref().unwrap_or("SECRET"))?;
    }
    let command = choices.iter().find_map(|choice| choice.preset.command.as_deref()).unwrap_or("COMMAND");
    for line in run_commands(name, command, &config.lifted_variables(), place) {
        writeln!(out, "  {line}")?;
    }
    Ok(writeln!(out, "  {}agent-box logs {name} --denied", place.sudo())?)
}

/// Turns each `secret://` into `env://`. An image's `ENV` looks like `-e` to a runtime, so the names are ones that no
/// image can know.
fn lifting(text: &str) -> Result<String> {
    let mut suffix = [0; 6];
    rustix::rand::getrandom(&mut suffix, rustix::rand::GetRandomFlags::empty())?;
    let suffix = hex::encode_upper(suffix);
    let mut text = text.to_owned();
    for (_, source) in BoxConfig::parse(&text)?.secrets() {
        if let SecretSource::Stored(name) = source {
            let variable = name.to_uppercase().replace(['-', '.'], "_");
            text = text.replace(&format!("\"{source}\""), &format!("\"env://{variable}_{suffix}\""));
        }
    }
    Ok(text)
}

fn variable(source: &SecretSource) -> Option<&str> {
    if let SecretSource::Env(name) = source { Some(name) } else { None }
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
    let names = config.secrets().into_iter().filter_map(|(_, source)| match source {
        SecretSource::Stored(name) => Some(name),
        _ => None,
    });
    names.filter(|name| !paths.secrets().join(name).exists()).collect()
}

/// For each of this machine's Dockers and Podmans.
fn run_commands(name: &BoxName, command: &str, lifted: &[String], place: &Place) -> Vec<String> {
    // The box is written whatever the engines' state, and `install` says what is wrong with them.
    let mut ways = ways_to_run(name.as_str()).unwrap_or_default();
    let flags: String = lifted.iter().map(|name| format!(" -e {name}")).collect();
    let tail = format!(r#" --rm -it{flags} -v "$PWD:/work" -w /work IMAGE {command}"#);
    let needs_alias = ways.iter().any(|way| way.contains(&format!("--runtime agent-box-{name} ")));
    ways.retain(|way| way.ends_with(" IMAGE"));
    let install = (needs_alias || ways.is_empty()).then(|| format!("{}agent-box install", place.sudo()));
    let run = |way: &String| {
        let sudo = if way.starts_with("podman") { place.sudo() } else { "" };
        let keeps = !sudo.is_empty() && !lifted.is_empty();
        let kept = if keeps { format!("--preserve-env={} ", lifted.join(",")) } else { String::new() };
        format!("{sudo}{kept}{}{tail}", way.trim_end_matches(" IMAGE"))
    };
    install.into_iter().chain(ways.iter().map(run)).collect()
}
