//! Finds each Java's `cacerts`, without a walk of the image.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use keeper::trust::{Keystore, MAX_BUNDLE_BYTES};

use super::{MAX_PLACES, Stores, variable};

/// Debian's and Alpine's, Red Hat's, and SUSE's, to which their Javas link.
const SHARED: [&str; 3] = [
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/ca-trust/extracted/java/cacerts",
    "/var/lib/ca-certificates/java-cacerts",
];
/// Where Javas are unpacked side by side.
const FOLDERS: [&str; 4] = ["/usr/lib/jvm", "/usr/java", "/opt", "/opt/java"];
const FOLDERS_IN_HOME: [&str; 3] = [".sdkman/candidates/java", ".gradle/jdks", ".jdks"];
/// The second is Java 8's.
const SECURITY: [&str; 2] = ["lib/security", "jre/lib/security"];
/// Java prefers the first.
const NAMES: [&str; 2] = ["jssecacerts", "cacerts"];

pub fn provide(stores: &mut Stores) -> Result<()> {
    let view = stores.view;
    let on_path = stores.search_path().filter_map(|bin| view.resolve(bin.join("java")));
    let mut homes: BTreeSet<PathBuf> = on_path.filter_map(|java| Some(java.parent()?.parent()?.into())).collect();
    homes.extend(variable(stores.spec, "JAVA_HOME").map(PathBuf::from));
    let folders =
        FOLDERS.map(PathBuf::from).into_iter().chain(FOLDERS_IN_HOME.map(|name| stores.account.home.join(name)));
    homes.extend(folders.flat_map(|folder| view.list(&folder, MAX_PLACES)));

    let security =
        homes.iter().flat_map(|home| SECURITY.map(|name| home.join(name))).filter_map(|path| view.resolve(path));
    let paths = security.flat_map(|folder| NAMES.map(|name| folder.join(name))).chain(SHARED.map(PathBuf::from));
    // A link may lead to any file of a volume, and the workload can read the copy.
    let is_store = |real: &PathBuf| view.mount_of(real).is_none() || NAMES.iter().any(|name| real.ends_with(name));
    let found: BTreeSet<PathBuf> = paths.filter_map(|path| view.resolve(path)).filter(is_store).collect();
    for real in found.into_iter().take(MAX_PLACES) {
        let Some(store) = view.read(&real, MAX_BUNDLE_BYTES).and_then(|bytes| Keystore::parse(&bytes)) else {
            continue;
        };
        let (stale, extra) = (stores.stale.clone(), stores.extra.clone());
        stores.replace(&real, move |authority| Ok(store.encode(&stale, &[extra, vec![authority.clone()]].concat())))?;
    }
    Ok(())
}
