//! `agent-box policy check`: loads a file or a box, and warns of what cannot work.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use config::warnings::{self, Warning};
use config::{BoxConfig, BoxName, Policy, printable};
use keeper::{Paths, load};

const POLICY: &str = "policy.yaml";
const CONFIG: &str = "box.toml";

/// A file that is named brings the other file of its box only into the warnings: a fault there is not its own.
pub fn run(named: &Path) -> Result<(ExitCode, String)> {
    let mut found = Vec::new();
    let mut note = |file: &Path, warnings: Vec<Warning>| {
        let label = |warning: Warning| Warning { message: format!("warning: {}", warning.message), ..warning };
        found.extend(warnings.into_iter().map(|warning| label(warning).in_file(file)));
    };
    if named.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) && !named.is_dir() {
        let (text, config) = load(named, BoxConfig::parse)?;
        if let (true, Ok((_, policy))) = (named.ends_with(CONFIG), load(&named.with_file_name(POLICY), Policy::parse)) {
            note(named, warnings::of_credentials(&text, &config, &policy));
        }
    } else {
        let folder = box_folder(named);
        let file = folder.as_ref().map_or(named.into(), |folder| folder.join(POLICY));
        let (text, policy) = load(&file, Policy::parse)?;
        note(&file, warnings::of_policy(&text, &policy));
        let beside = file.with_file_name(CONFIG);
        if file.ends_with(POLICY) && beside.symlink_metadata().is_ok() {
            match load(&beside, BoxConfig::parse) {
                Ok((text, config)) => note(&beside, warnings::of_credentials(&text, &config, &policy)),
                Err(error) if folder.is_some() => return Err(error),
                Err(error) => found.push(printable(&format!("warning: credentials are unchecked: {error:#}"))),
            }
        }
    }
    for line in &found {
        let _ = writeln!(io::stderr(), "agent-box: {line}");
    }
    let count = match found.len() {
        0 => String::new(),
        1 => ", with 1 warning".into(),
        count => format!(", with {count} warnings"),
    };
    Ok((ExitCode::SUCCESS, format!("{}: ok{count}", printable(&named.to_string_lossy()))))
}

/// A path wins over a box of the same name. A user's own box comes before the machine's.
fn box_folder(named: &Path) -> Option<PathBuf> {
    if named.symlink_metadata().is_ok() {
        return named.is_dir().then(|| named.into());
    }
    let name: BoxName = named.to_str()?.parse().ok()?;
    let places = Paths::discover().into_iter().chain([Paths::system()]);
    places.map(|paths| paths.boxes().join(name.as_str())).find(|folder| folder.is_dir())
}
