//! Joins a database of the run's to the NSS database in the user's home, which Chromium reads.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use keeper::trust::{Root, nss};

use super::Stores;
use crate::spec::mounts::host_source;

const FOLDER: &str = "/run/agent-box/nssdb";
const LIBRARY_FOLDERS: [&str; 4] =
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];
/// Every Chromium uses the first if it exists. Newer ones otherwise use the second.
const DATABASES: [&str; 2] = [".pki/nssdb", ".local/share/pki/nssdb"];
const MODULES: &str = "pkcs11.txt";
const MAX_MODULES_BYTES: usize = 64 << 10;

pub fn provide(stores: &mut Stores) -> Result<()> {
    let (view, account) = (stores.view, stores.account);
    // Root may yet install a browser.
    if !stores.in_layer && !has_library(stores) {
        return Ok(());
    }
    let databases = DATABASES.map(|name| account.home.join(name));
    let database = databases.iter().find(|path| view.resolve(path).is_some()).unwrap_or(&databases[0]);
    let modules = database.join(MODULES);
    let home = view.resolve(&account.home).and_then(|real| view.metadata(real));
    let is_own = home.is_some_and(|found| found.uid() == account.on_host.uid);
    let in_memory = view.mount_of(&account.home).map_or(stores.read_only, |mount| host_source(mount).is_none());

    let (own, real) = if view.resolve(&modules).is_some() || (is_own && !in_memory) {
        // A link may lead to any file of a volume, and the workload can read the copy.
        let real = view.create(&modules, account.on_host).filter(|real| real.ends_with(MODULES));
        let Some(found) = real.and_then(|real| Some((view.read(&real, MAX_MODULES_BYTES)?, real))) else {
            return Ok(());
        };
        found
    } else if in_memory && view.resolve(database).is_none() {
        // The directories that the runtime would make on the way to a mount are root's.
        stores.generated.add_directory(database, account.inside)?;
        (Vec::new(), modules)
    } else {
        return Ok(());
    };
    stores.generated.add(&[real], &nss::modules(&own, FOLDER))?;
    let extra = stores.extra.clone();
    let roots = move |authority: &Root| nss::database(&[extra, vec![authority.clone()]].concat());
    stores.mount(&[&Path::new(FOLDER).join("cert9.db")], roots)
}

fn has_library(stores: &Stores) -> bool {
    let beside_programs = stores.search_path().filter_map(|bin| Some(bin.parent()?.join("lib")));
    let mut folders = LIBRARY_FOLDERS.into_iter().map(Into::into).chain(beside_programs);
    folders.any(|folder| stores.view.metadata(folder.join("libnss3.so")).is_some())
}
