//! TLS with servers: who is trusted, and which certificate is shown to whom.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use config::Host;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tls::{Verifier, provider};
use tokio::io::BufReader;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use wire::Secret;

use crate::{Stream, limits};

/// Alone, rustls reads a socket 4 KiB at a time.
const READ_BYTES: usize = 32 * 1024;

pub struct Tls {
    roots_pem: Vec<u8>,
    verifier: OnceCell<Arc<Verifier>>,
    /// Each configuration serves the whole run, so its sessions resume, and only under the same identity.
    anonymous: OnceCell<TlsConnector>,
    identities: RefCell<BTreeMap<String, Identity>>,
}

/// A client certificate and its key.
pub struct Identity {
    certified: Arc<CertifiedKey>,
    connector: OnceCell<TlsConnector>,
}

impl Identity {
    /// Both are PEM. A parser's error could quote the key, so none is passed on.
    pub fn new(name: &str, chain: &[u8], key: &Secret) -> io::Result<Self> {
        let fault = |what| io::Error::other(format!("[upstream.client_certificates.{name}]: {what}"));
        let key = PrivateKeyDer::from_pem_slice(key.expose())
            .map_err(|_| fault("`key` holds no unencrypted PEM key; `openssl pkey` converts or decrypts one"))?;
        let chain = CertificateDer::pem_slice_iter(chain).flatten().collect();
        let certified = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => fault("`key` is not that of the first certificate in `certificate`"),
            rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented => {
                fault("`certificate` does not start with an X.509 version 3 certificate in PEM")
            }
            _ => fault("`key` is of an unsupported kind; use RSA of 2048 bits or more, ECDSA or Ed25519"),
        })?;
        Ok(Self { certified: Arc::new(certified), connector: OnceCell::new() })
    }
}

impl Tls {
    pub fn new(roots_pem: Vec<u8>, identities: BTreeMap<String, Identity>) -> Self {
        Self { roots_pem, verifier: OnceCell::new(), anonymous: OnceCell::new(), identities: identities.into() }
    }

    pub(super) fn renew(&self, name: &str, identity: Identity) {
        self.identities.borrow_mut().insert(name.to_owned(), identity);
    }

    /// Starts TLS, and verifies that the server is `host`.
    pub async fn secure<S: Stream>(
        &self,
        stream: S,
        host: &Host,
        identity: Option<&str>,
        protocols: &[&[u8]],
    ) -> io::Result<TlsStream<BufReader<S>>> {
        let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
        let connector = {
            let identities = self.identities.borrow();
            self.connector(identity.and_then(|name| identities.get(name)))?.clone()
        };
        let connector = connector.with_alpn(protocols.iter().map(|name| name.to_vec()).collect());
        timeout(limits::HANDSHAKE, connector.connect(name, BufReader::with_capacity(READ_BYTES, stream))).await?
    }

    fn connector<'a>(&'a self, identity: Option<&'a Identity>) -> io::Result<&'a TlsConnector> {
        let cell = identity.map_or(&self.anonymous, |identity| &identity.connector);
        if let Some(connector) = cell.get() {
            return Ok(connector);
        }
        let verifier = self.verifier.get_or_init(|| Verifier::new(&self.roots_pem).into());
        let builder = tls::client(verifier.clone()).map_err(io::Error::other)?;
        let config = match identity {
            Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.certified.clone()))),
            None => builder.with_no_client_auth(),
        };
        Ok(cell.get_or_init(|| Arc::new(config).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_hello_offers_x25519_first() {
        let (near, far) = tokio::io::duplex(8192);
        let (tls, host) = (Tls::new(Vec::new(), BTreeMap::new()), "a.example".parse().unwrap());
        tokio::select! {
            _ = tls.secure(near, &host, None, &[]) => panic!("nobody answered"),
            start = tokio_rustls::LazyConfigAcceptor::new(Default::default(), far) => {
                assert_eq!(start.unwrap().client_hello().named_groups().unwrap()[0], rustls::NamedGroup::X25519);
            }
        }
    }
}
