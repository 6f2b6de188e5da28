//! PEM bundles, and the variables that name one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use keeper::trust::{MAX_BUNDLE_BYTES, Root, certificates, host_roots, without};

use super::{Stores, variable};

/// The image's roots, `[upstream] ca_files` and the run's CA.
const MERGED: &str = "/run/agent-box/ca-bundle.pem";

/// Where Debian and Alpine, Red Hat, SUSE, and LibreSSL look.
const BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    OPENSSL,
];

/// Made in an image that has no bundle.
const DEFAULTS: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem"];

/// Debian's OpenSSL reads this, which some releases lack, and otherwise only a directory of hashed names.
const OPENSSL: &str = "/usr/lib/ssl/cert.pem";

/// A conda environment's own bundle, from its `bin`.
const CONDA: &str = "ssl/cacert.pem";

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

/// Returns the roots, besides the run's CA, that the system's bundle gains.
pub fn provide(stores: &mut Stores, env: &mut BTreeMap<String, String>) -> Result<Vec<Root>> {
    let (view, stale) = (stores.view, stores.stale.clone());
    let mut seen = Vec::new();
    let mut read_once = |path: &Path| {
        let real = view.resolve(path).filter(|real| !seen.contains(real))?;
        seen.push(real.clone());
        let content = view.read(&real, MAX_BUNDLE_BYTES)?;
        // A link may lead to any file of a volume, and the workload can read the copy.
        let content = if view.mount_of(&real).is_some() { certificates(&content) } else { content };
        (!content.is_empty()).then(|| (real, without(content, &stale)))
    };
    let mut system: Vec<(PathBuf, Vec<u8>)> = BUNDLES.iter().filter_map(|path| read_once(path.as_ref())).collect();
    // The variables are about to change, and the roots that they named must keep working.
    let named = VARIABLES.iter().filter_map(|name| read_once(variable(stores.spec, name)?.as_ref()));
    let mut added: Vec<Root> = named.flat_map(|(_, pem)| Root::all(&pem)).chain(stores.extra.clone()).collect();
    // Installing anything may replace an environment's bundle, which a mount would prevent.
    let environments = stores.search_path().filter_map(|bin| view.resolve(bin.parent()?.join(CONDA)));
    let environments: Vec<_> =
        environments.filter(|real| !stores.can_replace(real)).filter_map(|real| read_once(&real)).collect();

    let is_missing = |path: &&str| view.metadata(path).is_none_or(|found| found.is_file() && found.len() == 0);
    let mut missing = if system.is_empty() { DEFAULTS.to_vec() } else { Vec::new() };
    missing.extend(view.metadata(Path::new(OPENSSL).with_file_name("certs")).map(|_| OPENSSL));
    // Programs with roots of their own obey the variables too, and still need to verify tunnelled hosts.
    let base = system.first().map_or_else(host_roots, |(_, roots)| Ok(roots.clone()))?;
    for real in missing.into_iter().filter(is_missing).filter_map(|path| stores.create_in_layer(path.as_ref())) {
        if !system.iter().any(|(other, _)| *other == real) {
            system.push((real, base.clone()));
        }
    }
    if stores.in_layer {
        // The next run takes out whatever this one adds, which must not cost the image a root of its own.
        let held = Root::all(&base);
        added.retain(|root| !root.is_in(&held));
    }

    let additions: String = added.iter().map(|root| root.pem.as_str()).collect();
    let merged = |roots: Vec<u8>| {
        let additions = additions.clone();
        move |authority: &Root| Ok([&roots[..], b"\n", additions.as_bytes(), authority.pem.as_bytes()].concat())
    };
    // Root's own additions reach only the system's bundle.
    let live = system.first().filter(|_| stores.in_layer).and_then(|(real, _)| real.to_str());
    env.extend(VARIABLES.iter().map(|name| (name.to_string(), live.unwrap_or(MERGED).to_owned())));
    let (alike, others): (Vec<_>, Vec<_>) =
        system.into_iter().partition(|(_, roots)| !stores.in_layer && *roots == base);
    let paths: Vec<&Path> = alike.iter().map(|(real, _)| real.as_path()).chain([MERGED.as_ref()]).collect();
    stores.mount(&paths, merged(base))?;
    for (real, roots) in others.into_iter().chain(environments) {
        stores.replace(&real, merged(roots))?;
    }
    Ok(added)
}
