//! `agent-box secret`. No message repeats a value, or an argument that may be one.

use std::fs;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::SecretName;
use keeper::Paths;

use super::{place::Place, prompt};

/// More than any secret, so that the keeper's own check names the limit.
const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Store a secret, from a prompt or from stdin
    Set {
        name: String,
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List the names of the secrets
    Ls,
    /// Remove a secret
    Rm { name: String },
}

pub fn run(Args { place, verb }: &Args) -> Result<()> {
    match verb {
        Verb::Set { name, value } => {
            ensure!(
                value.is_empty() && !name.contains('='),
                "other users and the shell's history can see an argument: give only the name, then type or pipe the secret"
            );
            let name = parse(name)?;
            let folder = place.paths(&format!("secret set {name}"))?.secrets();
            set(&folder, &name).with_context(|| format!("secret {name} was not stored"))?;
            Ok(writeln!(io::stdout(), "Stored {}", folder.join(name.as_str()).display())?)
        }
        Verb::Ls => list(&place.paths("secret ls")?.secrets()),
        Verb::Rm { name } => {
            let name = parse(name)?;
            let paths = place.paths(&format!("secret rm {name}"))?;
            let file = paths.secrets().join(name.as_str());
            keeper::read_secret_lines(&file).iter().try_for_each(|secret| keeper::mint::forget(&paths, secret))?;
            match fs::remove_file(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    bail!("there is no secret named {name}: `{}` lists them", place.command("secret ls"))
                }
                result => result.with_context(|| format!("cannot remove {}", file.display())),
            }
        }
    }
}

fn parse(name: &str) -> Result<SecretName> {
    name.parse().map_err(|_| anyhow!("that is not a secret's name: use a short one of letters, digits, `-` and `_`"))
}

fn set(folder: &Path, name: &SecretName) -> Result<()> {
    netfence::sys::wipe_freed_memory(true);
    let mut value = Vec::new();
    if io::stdin().is_terminal() {
        value = prompt::hidden(&format!("Secret {name} (not shown): "))?;
    } else {
        io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut value).context("cannot read stdin")?;
    }
    folder
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    Paths::create_private(folder)?;
    // Mode 0600 from the start, under a name that no secret can have.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&value)?;
    // A second line is a slip, except in a PEM key or a JSON file.
    let stored = keeper::read_secret_lines(file.path())?;
    if !stored.expose().starts_with(b"{") && !String::from_utf8_lossy(stored.expose()).contains("-----BEGIN ") {
        keeper::read_secret(file.path())?;
    }
    file.as_file().sync_all()?;
    file.persist(folder.join(name.as_str()))?;
    Ok(fs::File::open(folder)?.sync_all()?)
}

fn list(folder: &Path) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let mut names: Vec<SecretName> =
        entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    names.sort();
    Ok(names.iter().try_for_each(|name| writeln!(io::stdout(), "{name}"))?)
}
