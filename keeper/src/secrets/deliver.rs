//! Gives the supervisor the secrets that it uses.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use config::{BoxConfig, SecretSource};
use wire::{Channel, FromKeeper, ToKeeper};

use super::Secrets;
use crate::files::read_up_to;
use crate::{Definition, trust};

/// What the supervisor does with a secret.
#[derive(Clone)]
pub(super) enum Use {
    Credential(String),
    Proxy,
    ClientKey { name: String, certificate: std::path::PathBuf },
}

pub(super) fn uses(config: &BoxConfig) -> Vec<(Use, &SecretSource)> {
    let upstream = &config.upstream;
    let credentials = config.credentials.iter().map(|(name, own)| (Use::Credential(name.clone()), &own.secret));
    let proxy = upstream.proxy.iter().flat_map(|proxy| &proxy.secret).map(|secret| (Use::Proxy, secret));
    let keys = upstream
        .client_certificates
        .iter()
        .map(|(name, own)| (Use::ClientKey { name: name.clone(), certificate: own.certificate.clone() }, &own.key));
    credentials.chain(proxy).chain(keys).collect()
}

impl Use {
    pub(super) fn message(&self, source: &SecretSource, secrets: &Secrets) -> Result<FromKeeper> {
        Ok(match self {
            Self::Credential(name) => FromKeeper::Credential { name: name.clone(), value: secrets.get(source)? },
            Self::Proxy => FromKeeper::ProxySecret(secrets.get(source)?),
            Self::ClientKey { name, certificate } => FromKeeper::ClientCertificate {
                name: name.clone(),
                chain: read_chain(certificate).with_context(|| format!("cannot read {}", certificate.display()))?,
                key: secrets.get_lines(source)?,
            },
        })
    }
}

impl Secrets {
    /// Whether `source`, one of [`BoxConfig::secrets`], has a value that is fit for its use.
    pub fn check(&self, config: &BoxConfig, source: &SecretSource) -> Result<()> {
        self.message(config, source).map(drop)
    }

    /// None if the keeper itself uses the secret.
    fn message(&self, config: &BoxConfig, source: &SecretSource) -> Result<Option<FromKeeper>> {
        match uses(config).iter().find(|(_, used)| std::ptr::eq(*used, source)) {
            Some((purpose, _)) => purpose.message(source, self).map(Some),
            None => self.get_lines(source).map(|_| None),
        }
    }
}

/// Fails if any secret of the box is missing, whichever part uses it.
pub fn deliver(definition: &Definition, supervisor: &mut Channel<FromKeeper, ToKeeper>) -> Result<()> {
    let Definition { config, secrets, .. } = definition;
    for (place, source) in config.secrets() {
        if let Some(message) = secrets.message(config, source).with_context(|| format!("cannot get {place}"))? {
            supervisor.send(&message, vec![])?;
        }
    }
    Ok(())
}

fn read_chain(path: &Path) -> io::Result<Vec<u8>> {
    let mut pem = zeroize::Zeroizing::new(Vec::new());
    read_up_to(path, trust::MAX_BUNDLE_BYTES, &mut pem)?;
    Ok(trust::certificates(&pem))
}
