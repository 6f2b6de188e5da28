//! The run's certificate authority, and the TLS that the workload meets.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::ResolvesServerCertUsingSni;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use time::{Duration, OffsetDateTime};

use crate::{HTTP1, HTTP2, limits};

/// Within the longest life that any browser accepts.
const LEAF_LIFE: Duration = Duration::days(45);
const LEAF_RENEWAL: Duration = Duration::days(15);
const BACKDATING: Duration = Duration::hours(1);
const MAX_COMMON_NAME: usize = 64;

/// A P-256 authority whose key never leaves this process.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate_pem: String,
    last_serial: Cell<u64>,
    leaves: RefCell<Option<Leaves>>,
}

/// Made for the first handshake, so that a run without one does not pay for it.
struct Leaves {
    key: KeyPair,
    signer: Arc<dyn SigningKey>,
    template: ServerConfig,
    /// When each was issued, and its server with HTTP/2 and without.
    by_name: HashMap<String, (OffsetDateTime, [Arc<ServerConfig>; 2])>,
}

impl Authority {
    pub fn generate(run_id: &str) -> io::Result<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
        // Valid from 1975 to 4096, so that no correction of the clock outdates it. Its key ends with the run.
        let mut params = CertificateParams::default();
        describe(&mut params, "agent-box authority", run_id);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate_pem = params.self_signed(&key).map_err(io::Error::other)?.pem();
        let issuer = Issuer::new(params, key);
        Ok(Self { issuer, certificate_pem, last_serial: Cell::new(0), leaves: RefCell::default() })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    /// A server that answers as `name`, which may be an address.
    pub(crate) fn server_config(&self, name: &str, only_http1: bool) -> io::Result<Arc<ServerConfig>> {
        let mut leaves = self.leaves.borrow_mut();
        let leaves = match &mut *leaves {
            Some(leaves) => leaves,
            none => none.insert(Leaves::new()?),
        };
        let now = OffsetDateTime::now_utc();
        if let Some((issued, configs)) = leaves.by_name.get(name)
            && (*issued..*issued + LEAF_RENEWAL).contains(&now)
        {
            return Ok(configs[usize::from(only_http1)].clone());
        }
        let certificate = self.issue(name, &leaves.key).map_err(io::Error::other)?;
        let certified = CertifiedKey::new(vec![certificate.into()], leaves.signer.clone());
        let mut config = leaves.template.clone();
        config.cert_resolver = Arc::new(SingleCertAndKey::from(certified));
        let mut without_http2 = config.clone();
        without_http2.alpn_protocols.retain(|name| name != HTTP2);
        let configs = [config, without_http2].map(Arc::new);
        let config = configs[usize::from(only_http1)].clone();
        if leaves.by_name.len() >= limits::CERTIFICATES {
            leaves.by_name.clear();
        }
        leaves.by_name.insert(name.to_owned(), (now, configs));
        Ok(config)
    }

    fn issue(&self, name: &str, key: &KeyPair) -> Result<rcgen::Certificate, rcgen::Error> {
        let mut params = CertificateParams::new([name.to_owned()])?;
        describe(&mut params, "agent-box", name);
        let now = OffsetDateTime::now_utc();
        (params.not_before, params.not_after) = (now - BACKDATING, now + LEAF_LIFE);
        // The default serial number derives from the key, which all leaves share.
        self.last_serial.update(|serial| serial + 1);
        params.serial_number = Some(self.last_serial.get().into());
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.signed_by(key, &self.issuer)
    }
}

impl Leaves {
    fn new() -> io::Result<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)?;
        let mut provider = aws_lc_rs::default_provider();
        // These sessions never leave the box's loopback, so the cheapest sound choices win.
        provider.kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
        let der = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let signer = provider.key_provider.load_private_key(der).map_err(io::Error::other)?;
        let mut template = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        template.ignore_client_order = true;
        template.send_tls13_tickets = 1;
        template.alpn_protocols = [HTTP2, HTTP1, b"http/1.0"].map(<[u8]>::to_vec).into();
        Ok(Self { key, signer, template, by_name: HashMap::new() })
    }
}

fn describe(params: &mut CertificateParams, organisation: &str, common_name: &str) {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, organisation);
    params
        .distinguished_name
        .push(DnType::CommonName, &common_name[..common_name.floor_char_boundary(MAX_COMMON_NAME)]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_cached_certificates_each_name_still_gets_one() {
        let authority = Authority::generate("run").unwrap();
        for number in (0..=limits::CERTIFICATES).chain([0]) {
            authority.server_config(&format!("n{number}.example"), false).unwrap();
            assert!(authority.leaves.borrow().as_ref().unwrap().by_name.len() <= limits::CERTIFICATES);
        }
    }
}
