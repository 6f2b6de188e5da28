//! Asks a package manager on this machine which registry it uses.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use config::presets::{Choice, Site};

/// Gives a choice its tool's registry, if it has a tool to ask, and says what the box will lack.
pub fn fill(choice: &mut Choice) -> Result<()> {
    let name = choice.preset.name;
    let (urls, others) = match name {
        "npm" => (ask("npm", &["config", "get", "registry"])?, npm_scopes()?),
        "pypi" => (ask("python3", &["-c", PIP])?, ask("python3", &["-c", PIP_EXTRAS])?),
        "cargo" => (cargo()?, Vec::new()),
        "go" => (go(&mut choice.sumdb)?, Vec::new()),
        "apt" => (ask("apt-get", &["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])?, Vec::new()),
        _ => return Ok(()),
    };
    choice.sites = sites(&urls)?;
    let given: String = choice.sites.iter().map(|site| format!("{name}={site} ")).collect();
    for other in sites(&others)?.iter().filter(|other| !choice.sites.contains(other)) {
        eprintln!(
            "agent-box: skipped the further registry {other}. To allow it, give init `{given}{name}={other}`, \
             and name it in the project's settings"
        );
    }
    Ok(())
}

fn sites(urls: &[String]) -> Result<Vec<Site>> {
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

const PIP_EXTRAS: &str = "
from pip._internal.commands import create_command
print(*create_command('install').parse_args([])[0].extra_index_urls)";

/// The values of `@SCOPE:registry`.
fn npm_scopes() -> Result<Vec<String>> {
    let settings = ask("npm", &["config", "list", "--json"])?.concat();
    let settings: serde_json::Map<_, _> = serde_json::from_str(&settings).context("npm's settings are malformed")?;
    let scoped = settings.iter().filter(|(key, _)| key.starts_with('@') && key.ends_with(":registry"));
    Ok(scoped.filter_map(|(_, url)| url.as_str().map(String::from)).collect())
}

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

fn go(sumdb: &mut Option<String>) -> Result<Vec<String>> {
    let proxies = ask("go", &["env", "GOPROXY"])?.concat();
    let Some(proxy) = proxies.split([',', '|']).find(|entry| entry.starts_with("http")) else { return Ok(Vec::new()) };
    // `off`, or `NAME[+KEY] [URL]`.
    let mut setting = ask("go", &["env", "GOSUMDB"])?;
    let database = match &mut setting[..] {
        [_, url] => {
            *url = without_login(url)?.to_string();
            Some(url.clone())
        }
        [name] if name != "off" => name.split('+').next().map(|host| format!("https://{host}")),
        _ => None,
    };
    *sumdb = Some(setting.join(" "));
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
        let template = config["dl"].as_str()?;
        // Up to the segment that holds the first marker.
        let folder_of = |(fixed, _): (&str, &str)| fixed.rfind('/');
        let downloads = template[..template.split_once('{').and_then(folder_of).unwrap_or(template.len())].to_owned();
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
