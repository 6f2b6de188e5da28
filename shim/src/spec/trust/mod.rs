//! Makes the container trust the run's CA, leaving the image as it is.
//!
//! A store is covered with a mounted copy. A mount cannot be replaced, which `update-ca-certificates` needs to do, so
//! where the workload is root and can write its own layer, the store is changed there instead.

mod anchors;
mod java;
mod nss;
mod pem;

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use keeper::trust::Root;
use oci_spec::runtime::Spec;

use super::mounts::{Generated, is_writable};
use super::user::Account;
use super::variable;
use super::view::View;

/// The most that is taken from any list that the image controls.
const MAX_PLACES: usize = 64;

/// Makes a store's content from the run's CA.
type Content = Box<dyn FnOnce(&Root) -> Result<Vec<u8>>>;

/// The stores, which are written once the run's CA exists.
pub struct Bundles(Vec<(File, Content)>);

impl Bundles {
    pub fn provide(
        spec: &Spec,
        view: &View,
        account: &Account,
        keeps_root: bool,
        extra_roots: &[u8],
        generated: &mut Generated,
        env: &mut BTreeMap<String, String>,
    ) -> Result<Self> {
        let read_only = spec.root().as_ref().is_some_and(|root| root.readonly() == Some(true));
        let earlier = anchors::Earlier::find(view);
        let mut stores = Stores {
            spec,
            view,
            account,
            generated,
            read_only,
            in_layer: keeps_root && account.inside.uid == 0 && !read_only,
            extra: Root::all(extra_roots),
            stale: earlier.roots(view),
            pending: Vec::new(),
        };
        let added = pem::provide(&mut stores, env)?;
        java::provide(&mut stores)?;
        nss::provide(&mut stores)?;
        earlier.replace(&mut stores, added)?;
        Ok(Self(stores.pending))
    }

    pub fn complete(self, certificate: &str) -> Result<()> {
        let authority = Root::all(certificate.as_bytes()).pop().context("the supervisor sent no certificate")?;
        let write = |(file, content): (File, Content)| -> Result<()> {
            let content = content(&authority)?;
            file.write_all_at(&content, 0)?;
            Ok(file.set_len(content.len() as u64)?)
        };
        self.0.into_iter().try_for_each(write).context("cannot write a trust store")
    }
}

struct Stores<'a, 'b> {
    spec: &'a Spec,
    view: &'a View,
    account: &'a Account,
    generated: &'a mut Generated<'b>,
    read_only: bool,
    /// Whether stores are changed in the container's layer.
    in_layer: bool,
    /// Those of `[upstream] ca_files`.
    extra: Vec<Root>,
    /// What an earlier run left in the layer.
    stale: Vec<Root>,
    pending: Vec<(File, Content)>,
}

impl Stores<'_, '_> {
    /// Gives the file at `real`, a path with no links, new content.
    fn replace(&mut self, real: &Path, content: impl FnOnce(&Root) -> Result<Vec<u8>> + 'static) -> Result<()> {
        match self.in_layer.then(|| self.view.edit(real)).flatten() {
            Some(file) => self.pending.push((file, Box::new(content))),
            None => self.mount(&[real], content)?,
        }
        Ok(())
    }

    fn mount(&mut self, paths: &[&Path], content: impl FnOnce(&Root) -> Result<Vec<u8>> + 'static) -> Result<()> {
        self.pending.push((self.generated.add(paths, b"")?, Box::new(content)));
        Ok(())
    }

    /// The real path of a file of the container's own layer, which is made if it is missing.
    fn create_in_layer(&self, path: &Path) -> Option<PathBuf> {
        self.view.is_in_layer(path).then(|| self.view.create(path, self.account.on_host))?
    }

    /// Whether the workload could put another file in the place of `real`, as a package manager does.
    fn can_replace(&self, real: &Path) -> bool {
        let is_open = |folder: Metadata| {
            self.account.inside.uid == 0 || folder.uid() == self.account.on_host.uid || folder.mode() & 0o022 != 0
        };
        self.view.mount_of(real).map_or(!self.read_only, is_writable)
            && real.parent().and_then(|folder| self.view.metadata(folder)).is_some_and(is_open)
    }

    /// The absolute directories of `PATH`.
    fn search_path(&self) -> impl Iterator<Item = &Path> {
        let all = variable(self.spec, "PATH").unwrap_or_default().split(':').map(Path::new);
        all.filter(|directory| directory.is_absolute()).take(MAX_PLACES)
    }
}
