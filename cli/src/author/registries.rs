//! Asks a package manager on this machine which registry it uses.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use config::presets::Site;

/// Empty for a preset that has no tool to ask.
pub fn of(preset: &str) -> Result<Vec<Site>> {
    let urls = match preset {
        "npm" => ask("npm", &["config", "get", "registry"])?,
        "pypi" => ask("python3", &["-c", PIP])?,
        "cargo" => cargo()?,
        "go" => go()?,
        "apt" => ask("apt-get", &["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])?,
        _ => return Ok(Vec::new()),
    };
    let mut sites = Vec::new();
    for url in urls.iter().filter(|url| url.starts_with("http")) {
        let site = without_login(url)?;
        if !sites.contains(&site) {
            sites.push(site);
        }
    }
    Ok(sites)
}

/// What `pip install` would use. Only the default index is known to keep its files on another host.
const PIP: &str = "
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
index = create_command('install').parse_args([])[0].index_url
print(index)
if index.rstrip('/') == PyPI.simple_url: print('https://' + PyPI.file_storage_domain)";

/// The words that a tool prints. It runs in `/`, as the current folder may be a repository that an agent has written
/// to, whose settings must not choose hosts or run code.
fn ask(tool: &str, args: &[&str]) -> Result<Vec<String>> {
    let output = Command::new(tool).args(args).current_dir("/").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {tool}"))?;
    if !output.status.success() {
        bail!("{tool} ended with {}", output.status);
    }
    Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().map(String::from).collect())
}

fn without_login(text: &str) -> Result<Site> {
    let mut url = url::Url::parse(text).context("its URL is malformed")?;
    // These fail only for a URL with no host, which is refused next.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url.as_str().parse()?)
}

fn go() -> Result<Vec<String>> {
    let proxies = ask("go", &["env", "GOPROXY"])?.concat();
    let Some(proxy) = proxies.split([',', '|']).find(|entry| entry.starts_with("http")) else { return Ok(Vec::new()) };
    // `off`, or `NAME[+KEY] [URL]`.
    let database = match &ask("go", &["env", "GOSUMDB"])?[..] {
        [_, url] => Some(url.clone()),
        [name] if name != "off" => name.split('+').next().map(|host| format!("https://{host}")),
        _ => None,
    };
    Ok([proxy.to_owned()].into_iter().chain(database).collect())
}

/// Stable cargo cannot be asked. Its settings name a mirror, if there is one, and it keeps each index's `config.json`
/// in a folder named `HOST-HASH`.
fn cargo() -> Result<Vec<String>> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let home = home.context("cargo has no home")?;
    let text = ["config", "config.toml"].iter().find_map(|name| fs::read_to_string(home.join(name)).ok());
    let settings: toml::Table = text.unwrap_or_default().parse().ok().context("cargo's config.toml is malformed")?;
    let setting = |table: &str, name: &str, key: &str| settings.get(table)?.get(name)?.get(key)?.as_str();

    let fetched = |folder: fs::DirEntry| {
        let config: serde_json::Value =
            serde_json::from_slice(&fs::read(folder.path().join("config.json")).ok()?).ok()?;
        let downloads = config["dl"].as_str()?.split('{').next()?.to_owned();
        Some((folder.file_name().to_str()?.rsplit_once('-')?.0.to_owned(), downloads))
    };
    let mut indexes: Vec<_> =
        fs::read_dir(home.join("registry/index")).into_iter().flatten().flatten().filter_map(fetched).collect();
    indexes.sort();
    indexes.dedup();

    let chain = std::iter::successors(Some("crates-io"), |name| setting("source", name, "replace-with"));
    let index = match (chain.take(16).skip(1).last(), &indexes[..]) {
        (Some(name), _) => {
            let index = setting("source", name, "registry").or_else(|| setting("registries", name, "index"));
            index
                .and_then(|index| index.strip_prefix("sparse+"))
                .context("cargo's mirror is not a sparse index")?
                .to_owned()
        }
        (None, [(host, _)]) if !settings.contains_key("registries") => format!("https://{host}"),
        (None, _) => bail!("cargo's files do not show which index is its default"),
    };
    let url = url::Url::parse(&index).context("its URL is malformed")?;
    let used = indexes.into_iter().find(|(host, _)| Some(host.as_str()) == url.host_str());
    Ok(vec![index, used.context("cargo has not used its index yet, so the download host is unknown")?.1])
}
