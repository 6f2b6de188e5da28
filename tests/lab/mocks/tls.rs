//! The lab's CA and the mock hosts' certificates, all ECDSA P-256 and new in each lab.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use lab::{net, paths};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

#[derive(Clone)]
pub struct Certificates {
    good: Arc<ServerConfig>,
    bad: Arc<ServerConfig>,
}

impl Certificates {
    pub fn issue() -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "agent-box lab CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)?;

        let names = net::HOSTS.iter().map(|(name, _)| name.to_string());
        let mut good = CertificateParams::new(names.chain(net::MOCKS.map(|ip| ip.to_string())).collect::<Vec<_>>())?;
        good.distinguished_name.push(DnType::CommonName, "agent-box lab host");
        good.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let good = good.signed_by(&key, &ca)?;
        let bad = CertificateParams::new([net::BAD_CERTIFICATE_HOST.into()])?.self_signed(&key)?;

        fs::write(paths::CA, ca.pem())?;
        fs::write(paths::CERTIFICATE, good.pem())?;
        fs::write(paths::CERTIFICATE_KEY, key.serialize_pem())?;
        Ok(Self { good: config(&good, &key)?, bad: config(&bad, &key)? })
    }

    pub fn for_name(&self, sni: Option<&str>) -> Arc<ServerConfig> {
        if sni == Some(net::BAD_CERTIFICATE_HOST) { self.bad.clone() } else { self.good.clone() }
    }
}

fn config(certificate: &Certificate, key: &KeyPair) -> Result<Arc<ServerConfig>> {
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let mut config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config))
}
