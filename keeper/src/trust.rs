//! The certificates that servers are checked against, as PEM.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;

use crate::files::read_up_to;

/// The most that is read of any bundle.
pub const MAX_BUNDLE_BYTES: usize = 8 << 20;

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
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(pem);
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let block = |body: &str| format!("{BEGIN}\n{}\n{END}\n", body.split_whitespace().collect::<Vec<_>>().join("\n"));
    bodies.filter(|body| !body.contains('-')).map(block).collect::<String>().into_bytes()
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
}
