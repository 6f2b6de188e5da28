//! A box as its operator wrote it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use config::{BoxConfig, BoxName, DENY_ALL, Policy, SecretSource};

use crate::{Paths, load};

pub struct Definition {
    pub name: BoxName,
    pub config: BoxConfig,
    pub policy: Policy,
    pub policy_text: String,
    /// Each credential's name, and the file that holds its secret.
    pub secret_files: Vec<(String, PathBuf)>,
    /// Every other file that the box depends on.
    pub files: Vec<PathBuf>,
}

impl Definition {
    /// The box of a container that chooses none. Until someone writes its policy, it denies everything.
    pub const DEFAULT: &str = "default";

    pub fn load(paths: &Paths, name: BoxName) -> Result<Self> {
        let folder = paths.boxes().join(name.as_str());
        let (policy_file, config_file) = (folder.join("policy.yaml"), folder.join("box.toml"));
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
        let locate = |source: &SecretSource| match source {
            SecretSource::File(path) => path.clone(),
            SecretSource::Stored(name) => paths.secrets().join(name),
        };
        let secret_files =
            config.credentials.iter().map(|(name, credential)| (name.clone(), locate(&credential.secret))).collect();
        let files = [policy_file, config_file].into_iter().chain(config.upstream.ca_files.clone()).collect();
        Ok(Self { name, config, policy, policy_text, secret_files, files })
    }
}
