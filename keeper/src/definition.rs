//! A box as its operator wrote it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use config::{BoxConfig, BoxName, DENY_ALL, Policy, SecretSource};

use crate::files::is_being_written;
use crate::reload::Polled;
use crate::{Paths, load};

pub struct Definition {
    pub name: BoxName,
    pub config: BoxConfig,
    pub policy: Policy,
    pub policy_text: String,
    /// Each secret's use, and the file that holds it.
    pub secret_files: Vec<(Purpose, PathBuf)>,
    /// Every other file that the box depends on.
    pub files: Vec<PathBuf>,
    /// `policy.yaml` and `box.toml`, as they were before they were read.
    pub(crate) polled: [Polled; 2],
}

/// What a secret is for. It displays as its place in `box.toml`.
pub enum Purpose {
    Credential(String),
    Proxy,
    ClientKey { name: String, certificate: PathBuf },
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Credential(name) => write!(f, "the secret of [credentials.{name}]"),
            Self::Proxy => write!(f, "the proxy_secret of [upstream]"),
            Self::ClientKey { name, .. } => write!(f, "the key of [upstream.client_certificates.{name}]"),
        }
    }
}

impl Definition {
    /// The box of a container that chooses none. Until someone writes its policy, it denies everything.
    pub const DEFAULT: &str = "default";

    pub fn load(paths: &Paths, name: BoxName) -> Result<Self> {
        let folder = paths.boxes().join(name.as_str());
        let (policy_file, config_file) = (folder.join("policy.yaml"), folder.join("box.toml"));
        wait_for_writers(&policy_file)?;
        let polled = [&policy_file, &config_file].map(|file| Polled::new(file.clone()));
        // A dangling link counts as present, so that it is reported and not taken for an absent file.
        let present = |file: &PathBuf| file.symlink_metadata().is_ok();
        let (policy_text, policy) = if present(&policy_file) {
            load(&policy_file, Policy::parse)?
        } else if present(&folder.join("policy.yml")) {
            bail!("box {name} has a policy.yml: rename it to {}", policy_file.display())
        } else if name.as_str() == Self::DEFAULT {
            (DENY_ALL.to_owned(), Policy::deny_all())
        } else {
            bail!("there is no box named {name}: write {}, or choose another box", policy_file.display())
        };
        let config = if present(&config_file) { load(&config_file, BoxConfig::parse)?.1 } else { BoxConfig::default() };
        let (secret_files, upstream) = (secret_files(&config, paths), &config.upstream);
        let certificates = upstream.client_certificates.values().map(|own| own.certificate.clone());
        let files =
            [policy_file, config_file].into_iter().chain(upstream.ca_files.clone()).chain(certificates).collect();
        let definition = Self { name, config, policy, policy_text, secret_files, files, polled };
        definition.check(&definition.policy)?;
        Ok(definition)
    }

    /// The secrets of every box that are not in the store, each with its description. A box that does not load has none.
    pub fn outside_secrets(paths: &Paths) -> Vec<(String, PathBuf)> {
        let mut found = Vec::new();
        for folder in std::fs::read_dir(paths.boxes()).into_iter().flatten().flatten() {
            let text = std::fs::read_to_string(folder.path().join("box.toml")).unwrap_or_default();
            let Some(Ok(config)) = text.contains("file:").then(|| BoxConfig::parse(&text)) else { continue };
            let name = folder.file_name();
            found.extend(
                secret_files(&config, paths)
                    .into_iter()
                    .map(|(purpose, path)| (format!("{purpose} in box {}", name.display()), path)),
            );
        }
        found
    }

    /// Refuses a policy that does not go with the box's `box.toml`.
    pub(crate) fn check(&self, policy: &Policy) -> Result<()> {
        conflict(&self.config, policy).map_or(Ok(()), |(fault, fix)| bail!("in box {}, {fault}: {fix}", self.name))
    }
}

fn secret_files(config: &BoxConfig, paths: &Paths) -> Vec<(Purpose, PathBuf)> {
    let locate = |source: &SecretSource| match source {
        SecretSource::File(path) => path.clone(),
        SecretSource::Stored(name) => paths.secrets().join(name),
    };
    let upstream = &config.upstream;
    let credentials = config.credentials.iter().map(|(name, own)| (Purpose::Credential(name.clone()), &own.secret));
    let proxy = upstream.proxy.iter().flat_map(|proxy| &proxy.secret).map(|secret| (Purpose::Proxy, secret));
    let keys = upstream
        .client_certificates
        .iter()
        .map(|(name, own)| (Purpose::ClientKey { name: name.clone(), certificate: own.certificate.clone() }, &own.key));
    credentials.chain(proxy).chain(keys).map(|(what, source)| (what, locate(source))).collect()
}

/// Gives a save that is under way a second to finish.
fn wait_for_writers(path: &Path) -> Result<()> {
    for _ in 0..100 {
        if !is_being_written(path) {
            return Ok(());
        }
        sleep(Duration::from_millis(10));
    }
    bail!("{} is open for writing, so it may be incomplete: close it first", path.display())
}

/// Finds what shows without a running program. The supervisor denies the rest when one connects.
fn conflict(config: &BoxConfig, policy: &Policy) -> Option<(String, String)> {
    config.destinations().find_map(|place| {
        let grant = |program| policy.connect(&[program], &place.host, place.port).ok();
        let mut grants = policy.binary_paths().into_iter().filter_map(grant);
        grants.find_map(|grant| config.conflict(&grant, &place.host, place.port))
    })
}
