//! Refuses mounts that show the files in which tools keep their logins.
//!
//! Nothing is walked. Each file is looked for where its tool would keep it, were the mount a home, a part of one, or
//! the folder of homes. So the size of a mount costs nothing, and a repository's test data is not in the way.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use config::{BoxConfig, Habits};
use oci_spec::runtime::{Mount, Spec};

use super::mounts::host_source;

/// Of one folder's entries, and of one file's bytes.
const MAX_ENTRIES: usize = 256;
const MAX_BYTES: u64 = 256 * 1024;

/// Each file or folder of files, from a home, and the words of which it must hold one. Without words, any content counts.
const LOGINS: [(&str, &[&str]); 24] = [
    (".ssh", &["PRIVATE KEY-----", "PuTTY-User-Key-File"]),
    (".aws/credentials", &[]),
    (".aws/config", &["aws_secret_access_key"]),
    (".aws/sso/cache", &["accessToken"]),
    (".aws/cli/cache", &["SecretAccessKey"]),
    (".netrc", &["password"]),
    (".git-credentials", &[]),
    (".config/git/credentials", &[]),
    (".config/gh/hosts.yml", &["oauth_token"]),
    (".config/gcloud/credentials.db", &[]),
    (".config/gcloud/application_default_credentials.json", &[]),
    (".azure/msal_token_cache.json", &[]),
    (".kube/config", &["client-key-data", "token:"]),
    (".docker/config.json", &["\"auth\"", "identitytoken"]),
    (".vault-token", &[]),
    (".npmrc", &["_authToken=npm_"]),
    (".pypirc", &["pypi-Ag"]),
    (".cargo/credentials.toml", &["token"]),
    (".claude/.credentials.json", &["accessToken"]),
    (".claude.json", &["primaryApiKey"]),
    (".codex/auth.json", &["OPENAI_API_KEY", "access_token"]),
    (".gemini/oauth_creds.json", &["_token"]),
    (".local/share/opencode/auth.json", &["\"key\"", "\"access\""]),
    (".config/github-copilot", &["oauth_token"]),
];

pub fn refuse(spec: &Spec, BoxConfig { habits, agent_files, .. }: &BoxConfig) -> Result<()> {
    let mounts = spec.mounts().as_deref().unwrap_or_default();
    let allowed: Vec<PathBuf> = habits.allow_files.iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    let is_own = |path: &Path| agent_files.keys().any(|own| path.ends_with(own.trim_start_matches("~/")));
    for mount in mounts {
        let Some((given, Ok(real))) = host_source(mount).map(|given| (given, fs::canonicalize(given))) else {
            continue;
        };
        let is_shown = |file: &PathBuf| {
            file.strip_prefix(&real).is_ok_and(|rest| !is_covered(&mount.destination().join(rest), mount, mounts))
                && !allowed.iter().any(|listed| file.starts_with(listed))
        };
        // A key may be kept under any name, and be mounted where its tool looks.
        let inside = Some(mount.destination().as_path()).filter(|path| !is_own(path));
        let by_destination = inside.map(|name| places_as(name, &real));
        for places in BTreeSet::from([given, &real]).into_iter().map(places).chain(by_destination) {
            for (place, words) in places {
                let mut found = files(place).filter_map(|file| fs::canonicalize(file).ok()).filter(is_shown);
                if let Some(file) = found.find(|file| holds_login(file, words)) {
                    let (file, given) = (config::printable(&file.to_string_lossy()), given.display());
                    bail!(
                        "{given} would show the workload the credentials in {file}: drop -v {given}:{}, or mount only \
                         what the agent needs, and bind the key under [credentials] in box.toml; or list the file under \
                         [habits] allow_files",
                        mount.destination().display()
                    );
                }
            }
        }
    }
    Ok(())
}

type Places = Vec<(PathBuf, &'static [&'static str])>;

/// Where `source` may show a login if it goes by `name`, and that is, or is in, something such as `.config`.
fn places_as(name: &Path, source: &Path) -> Places {
    let mut places = Vec::new();
    for hidden in name.ancestors().filter(|path| path.file_name().is_some_and(|it| it.as_encoded_bytes()[0] == b'.')) {
        for (login, words) in LOGINS {
            let place = hidden.with_file_name(login);
            match place.strip_prefix(name) {
                Ok(rest) => places.push((source.iter().chain(rest).collect(), words)),
                Err(_) if name.parent() == Some(&place) => places.push((source.to_owned(), words)),
                Err(_) => {}
            }
        }
    }
    places
}

/// Where a mount of `source` may show a login.
fn places(source: &Path) -> Places {
    let mut places = places_as(source, source);
    let mut homes = Vec::from_iter(source.is_dir().then(|| source.to_owned()));
    if source.ends_with("home") || source.ends_with("Users") {
        homes.extend(entries(source));
    }
    places.extend(homes.iter().flat_map(|home| LOGINS.map(|(login, words)| (home.join(login), words))));
    places
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES).flatten().map(|entry| entry.path())
}

fn files(place: PathBuf) -> impl Iterator<Item = PathBuf> {
    let found = place.metadata().ok();
    let inner = found.as_ref().filter(|found| found.is_dir()).map(|_| entries(&place));
    inner.into_iter().flatten().chain(found.map(|_| place)).filter(|path| path.is_file())
}

/// Whether a mount further in hides `path` of the container, which lies in `mount`.
fn is_covered(path: &Path, mount: &Mount, mounts: &[Mount]) -> bool {
    let later = mounts.iter().skip_while(|other| !std::ptr::eq(*other, mount)).skip(1);
    later.map(Mount::destination).any(|cover| path.starts_with(cover))
}

/// What a tool saved in an earlier run holds only a placeholder.
fn holds_login(file: &Path, words: &[&str]) -> bool {
    let mut bytes = Vec::new();
    let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(file);
    // What cannot be read here, the workload cannot read either.
    let _ = opened.and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let is_login =
        if words.is_empty() { !text.trim().is_empty() } else { words.iter().any(|word| text.contains(word)) };
    is_login && (!Habits::holds_placeholder(&text) || Habits::key_in(&text).is_some())
}
