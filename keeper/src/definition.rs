//! A box as its operator wrote it.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use config::{BoxConfig, BoxName, DENY_ALL, Policy};
use serde::{Deserialize, Serialize};

use crate::files::is_being_written;
use crate::reload::Polled;
use crate::{Ceiling, Paths, Secrets, load};

/// Paths, each after the place in `box.toml` of the secret that it serves.
type Placed = Vec<(String, PathBuf)>;

pub struct Definition {
    pub name: BoxName,
    pub config: BoxConfig,
    pub policy: Policy,
    pub policy_text: String,
    pub config_text: String,
    pub secrets: Secrets,
    /// The files that hold secrets.
    pub secret_files: Placed,
    /// What decides which code the box's `cmd://` sources run.
    pub code: Placed,
    /// Every other file that the box depends on.
    pub files: Vec<PathBuf>,
    /// `policy.yaml` and `box.toml`, as they were before they were read.
    pub(crate) polled: [Polled; 2],
    paths: Paths,
}

/// A box's two files.
#[derive(Serialize, Deserialize)]
pub struct Texts {
    policy: String,
    config: String,
}

impl Definition {
    /// The box of a container that chooses none. Until someone writes its policy, it denies everything.
    pub const DEFAULT: &str = "default";

    pub fn load(paths: &Paths, name: BoxName) -> Result<Self> {
        let definition = Self::read(paths, name)?;
        definition.check(&definition.policy)?;
        Ok(definition)
    }

    /// Like [`Self::load`], for a box that need not be fit to start.
    pub fn read(paths: &Paths, name: BoxName) -> Result<Self> {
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
        let config = if present(&config_file) { load(&config_file, BoxConfig::parse)? } else { Default::default() };
        Self::assemble(paths, name, (policy_text, policy), config, polled)
    }

    pub fn texts(&self) -> Texts {
        Texts { policy: self.policy_text.clone(), config: self.config_text.clone() }
    }

    /// The box as it was when its run began, and passed the checks of [`Self::load`].
    pub fn restore(paths: &Paths, name: BoxName, Texts { policy, config }: &Texts) -> Result<Self> {
        let polled = ["policy.yaml", "box.toml"].map(|file| Polled::new(paths.boxes().join(name.as_str()).join(file)));
        let (policy, config) = ((policy.clone(), Policy::parse(policy)?), (config.clone(), BoxConfig::parse(config)?));
        Self::assemble(paths, name, policy, config, polled)
    }

    fn assemble(
        paths: &Paths,
        name: BoxName,
        (policy_text, policy): (String, Policy),
        (config_text, config): (String, BoxConfig),
        polled: [Polled; 2],
    ) -> Result<Self> {
        let [policy_file, config_file] = polled.each_ref().map(|file| file.path.clone());
        let (secrets, upstream) = (Secrets::new(paths, &config), &config.upstream);
        let (secret_files, code) = (secret_files(&config, &secrets), code(&config, &secrets));
        let certificates = upstream.client_certificates.values().map(|own| own.certificate.clone());
        let files = [policy_file, config_file]
            .into_iter()
            .chain(upstream.ca_files.clone())
            .chain(certificates)
            .chain(Ceiling::files(paths)?)
            .collect();
        Ok(Self {
            config_text,
            name,
            config,
            policy,
            policy_text,
            secrets,
            secret_files,
            code,
            files,
            polled,
            paths: paths.clone(),
        })
    }

    /// The `secret_files` and the `code` of every box that has secrets outside the store. One that does not load has none.
    pub fn outside_secrets(paths: &Paths) -> (Placed, Placed) {
        let (mut files, mut programs) = (Vec::new(), Vec::new());
        for folder in std::fs::read_dir(paths.boxes()).into_iter().flatten().flatten() {
            let text = std::fs::read_to_string(folder.path().join("box.toml")).unwrap_or_default();
            let is_outside = text.contains("file:") || text.contains("cmd:");
            let Some(Ok(config)) = is_outside.then(|| BoxConfig::parse(&text)) else { continue };
            let (name, secrets) = (folder.file_name(), Secrets::new(paths, &config));
            let in_box = |(place, path)| (format!("{place} in box {}", name.display()), path);
            files.extend(secret_files(&config, &secrets).into_iter().map(in_box));
            programs.extend(code(&config, &secrets).into_iter().map(in_box));
        }
        (files, programs)
    }

    /// Refuses a policy that does not go with the box's `box.toml`, or that is beyond the ceiling.
    pub fn check(&self, policy: &Policy) -> Result<()> {
        Ceiling::load(&self.paths)?.check(policy)?;
        conflict(&self.config, policy).map_or(Ok(()), |(fault, fix)| bail!("in box {}, {fault}: {fix}", self.name))
    }
}

fn secret_files(config: &BoxConfig, secrets: &Secrets) -> Placed {
    config.secrets().into_iter().filter_map(|(place, source)| Some((place, secrets.file(source)?))).collect()
}

fn code(config: &BoxConfig, secrets: &Secrets) -> Placed {
    let all = config.secrets().into_iter();
    all.flat_map(|(place, source)| secrets.code(source).into_iter().map(move |path| (place.clone(), path))).collect()
}

/// Gives a save that is under way a second to finish.
pub(crate) fn wait_for_writers(path: &Path) -> Result<()> {
    for _ in 0..100 {
        if !is_being_written(path) {
            return Ok(());
        }
        sleep(Duration::from_millis(10));
    }
    bail!("{} is open for writing, so it may be incomplete: close it first", path.display())
}

/// Finds what shows without a running program. The supervisor denies the rest when one connects.
pub(crate) fn conflict(config: &BoxConfig, policy: &Policy) -> Option<(String, String)> {
    config.destinations().find_map(|place| {
        let grant = |program| policy.connect(&[program], &place.host, place.port).ok();
        let mut grants = policy.binary_paths().into_iter().filter_map(grant);
        grants.find_map(|grant| config.conflict(&grant, &place.host, place.port))
    })
}
