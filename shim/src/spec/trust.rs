//! Makes the image trust the run's CA, leaving the image as it is.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use keeper::trust::{MAX_BUNDLE_BYTES, certificates, host_roots};
use oci_spec::runtime::Spec;

use super::mounts::Generated;
use super::variable;
use super::view::View;

/// The image's roots, `[upstream] ca_files` and the run's CA.
const MERGED: &str = "/run/agent-box/ca-bundle.pem";

/// Where Debian and Alpine, Red Hat, SUSE, and LibreSSL look.
const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

const VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// The mounted bundles, which still lack the run's CA.
pub struct Bundles(Vec<File>);

impl Bundles {
    pub fn provide(
        spec: &Spec,
        view: &View,
        extra_roots: &[u8],
        generated: &mut Generated,
        env: &mut BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut seen = Vec::new();
        let mut read_once = |path: &str| {
            let file = view
                .metadata(path)
                .map(|metadata| (metadata.dev(), metadata.ino()))
                .filter(|file| !seen.contains(file))?;
            seen.push(file);
            view.read(path, MAX_BUNDLE_BYTES)
        };
        let own: Vec<(&str, Vec<u8>)> = BUNDLES.iter().filter_map(|path| Some((*path, read_once(path)?))).collect();
        // The variables are about to change, and the roots that they named must keep working.
        let named =
            VARIABLES.iter().filter_map(|name| read_once(variable(spec, name)?)).flat_map(|pem| certificates(&pem));
        let additions: Vec<u8> = [b'\n'].into_iter().chain(named).chain(extra_roots.iter().copied()).collect();

        let mut files = Vec::new();
        for (index, (path, roots)) in own.iter().enumerate() {
            let destinations: &[&str] = if index == 0 { &[path, MERGED] } else { &[path] };
            files.push(generated.add(destinations, &[roots, &additions[..]].concat())?);
        }
        // Programs with roots of their own obey the variables too, and still need to verify tunnelled hosts.
        if own.is_empty() {
            files.push(generated.add(&[MERGED], &[host_roots()?, additions].concat())?);
        }
        env.extend(VARIABLES.iter().map(|name| (name.to_string(), MERGED.to_owned())));
        Ok(Self(files))
    }

    pub fn complete(self, certificate: &str) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|mut file| file.write_all(certificate.as_bytes()))
            .context("cannot write a trust bundle")
    }
}
