//! The certificates that servers are checked against, and the formats in which clients keep them.

mod java;
pub mod nss;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{Digest, SHA1_FOR_LEGACY_USE_ONLY, digest};
pub use java::Keystore;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

use crate::files::read_up_to;

/// The most that is read of any bundle.
pub const MAX_BUNDLE_BYTES: usize = 8 << 20;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// One certificate.
#[derive(Clone, PartialEq)]
pub struct Root {
    pub pem: String,
    der: Vec<u8>,
}

impl Root {
    /// Those of a PEM file.
    pub fn all(pem: &[u8]) -> Vec<Self> {
        let decode =
            |pem: String| Some(Self { der: CertificateDer::from_pem_slice(pem.as_bytes()).ok()?.to_vec(), pem });
        blocks(&String::from_utf8_lossy(pem)).filter_map(decode).collect()
    }

    pub fn is_in(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.der == self.der)
    }

    /// Its name in a store that wants one.
    fn alias(&self) -> String {
        format!("agent-box-{}", hex::encode(sha1(&self.der)))
    }
}

/// Java's and NSS's formats prescribe it.
fn sha1(bytes: &[u8]) -> Digest {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes)
}

/// The members of an ASN.1 sequence, still encoded.
fn items(sequence: &[u8]) -> yasna::ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_ber(sequence, |reader| reader.collect_sequence_of(|item| item.read_der()))
}

/// A PEM file less some certificates, and otherwise as it was.
pub fn without(pem: Vec<u8>, unwanted: &[Root]) -> Vec<u8> {
    if unwanted.is_empty() {
        return pem;
    }
    let text = String::from_utf8_lossy(&pem);
    let is_wanted = |part: &&str| !Root::all(part.as_bytes()).iter().any(|root| root.is_in(unwanted));
    text.split_inclusive(END).filter(is_wanted).collect::<String>().trim_end().into()
}

pub fn host_bundle() -> Option<PathBuf> {
    openssl_probe::probe().cert_file
}

/// Empty on a host that has none.
pub fn host_roots() -> Result<Vec<u8>> {
    let Some(path) = host_bundle() else { return Ok(Vec::new()) };
    let mut roots = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    roots.push(b'\n');
    Ok(roots)
}

/// The certificates of `[upstream] ca_files`.
pub fn extra_roots(files: &[PathBuf]) -> Result<Vec<u8>> {
    let read = |path: &PathBuf| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        read_up_to(path, MAX_BUNDLE_BYTES, &mut bytes)?;
        let pem = certificates(&bytes);
        let parsed = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>()?;
        ensure!(!parsed.is_empty(), "it holds no PEM certificate; `openssl x509 -inform der` converts a binary one");
        Ok(pem)
    };
    let named =
        |path: &PathBuf| read(path).with_context(|| format!("cannot use {} of [upstream] ca_files", path.display()));
    Ok(files.iter().map(named).collect::<Result<Vec<_>>>()?.concat())
}

/// Only the certificate blocks of a PEM file, so that a key beside them goes no further.
pub fn certificates(pem: &[u8]) -> Vec<u8> {
    blocks(&String::from_utf8_lossy(pem)).collect::<String>().into_bytes()
}

fn blocks(text: &str) -> impl Iterator<Item = String> {
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let block = |body: &str| format!("{BEGIN}\n{}\n{END}\n", body.split_whitespace().collect::<Vec<_>>().join("\n"));
    bodies.filter(|body| !body.contains('-')).map(block)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_are_taken_from_a_file() {
        let file = "\u{feff}-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n\
                    -----BEGIN PRIVATE KEY-----\r\nBBBB\r\n-----END PRIVATE KEY-----";
        assert_eq!(certificates(file.as_bytes()), b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    }

    #[test]
    fn a_certificate_is_removed_however_its_lines_are_broken() {
        let file = format!("# mine\n{BEGIN}\nAAAA\n{END}\n{BEGIN}\r\nBBBB\r\nCCCC\r\n{END}\r\n");
        let unwanted = Root::all(format!("{BEGIN}\nBBBBCCCC\n{END}").as_bytes());
        assert_eq!(without(file.into(), &unwanted), format!("# mine\n{BEGIN}\nAAAA\n{END}").as_bytes());
    }
}
