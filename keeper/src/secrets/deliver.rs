//! Gives the supervisor the secrets that it uses.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use config::{BoxConfig, SecretSource};
use wire::{Channel, FromKeeper, ToKeeper};

use super::Secrets;
use super::rotate::{Delivered, Rotation};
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
    let credentials = config.credentials.iter().filter(|(_, own)| own.mint.is_none());
    let credentials = credentials.map(|(name, own)| (Use::Credential(name.clone()), &own.secret));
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
        match use_of(config, source) {
            Some(purpose) => purpose.message(source, self).map(drop),
            None => self.get_lines(source).map(drop),
        }
    }
}

/// None if the keeper itself uses the secret.
fn use_of(config: &BoxConfig, source: &SecretSource) -> Option<Use> {
    uses(config).into_iter().find(|(_, used)| std::ptr::eq(*used, source)).map(|(purpose, _)| purpose)
}

/// Sends the first values, and returns what follows them from then on.
pub fn deliver(definition: &Definition, supervisor: &mut Channel<FromKeeper, ToKeeper>) -> Result<Rotation> {
    let (config, mut rotation) = (&definition.config, Rotation::default());
    for (place, source) in config.secrets() {
        if let Some(purpose) = use_of(config, source) {
            let (delivered, message) = Delivered::new(place, purpose, source, &definition.secrets)?;
            supervisor.send(&message, vec![])?;
            rotation.add(delivered);
        }
    }
    Ok(rotation)
}

fn read_chain(path: &Path) -> io::Result<Vec<u8>> {
    let mut pem = zeroize::Zeroizing::new(Vec::new());
    read_up_to(path, trust::MAX_BUNDLE_BYTES, &mut pem)?;
    Ok(trust::certificates(&pem))
}
