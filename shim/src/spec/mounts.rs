//! Reading the engine's mounts, and adding ours.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use netfence::confine::Identity;
use oci_spec::runtime::{Mount, MountBuilder};

pub fn options(mount: &Mount) -> impl DoubleEndedIterator<Item = &str> {
    mount.options().iter().flatten().map(String::as_str)
}

/// The host path that a bind mount shows.
pub fn host_source(mount: &Mount) -> Option<&Path> {
    let is_bind =
        mount.typ().as_deref() == Some("bind") || options(mount).any(|option| matches!(option, "bind" | "rbind"));
    mount.source().as_deref().filter(|_| is_bind)
}

pub fn is_writable(mount: &Mount) -> bool {
    options(mount).rfind(|option| matches!(*option, "ro" | "rro" | "rw")).is_none_or(|option| option == "rw")
}

/// Files of the run's own, which cover the image's without changing them.
pub struct Generated<'a> {
    folder: &'a Path,
    pub mounts: Vec<Mount>,
}

impl<'a> Generated<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, mounts: Vec::new() }
    }

    /// Writes a file that the container sees, read-only, at each of `destinations`.
    pub fn add(&mut self, destinations: &[impl AsRef<Path>], content: &[u8]) -> Result<File> {
        let source: PathBuf = self.folder.join(self.mounts.len().to_string());
        let write = || -> std::io::Result<File> {
            let mut file = File::create_new(&source)?;
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(content)?;
            Ok(file)
        };
        let file = write().with_context(|| format!("cannot write {}", source.display()))?;
        for destination in destinations {
            let options = ["bind", "ro", "nosuid", "nodev", "noexec"].map(String::from);
            let mount =
                MountBuilder::default().destination(destination.as_ref()).typ("bind").source(&source).options(options);
            self.mounts.push(mount.build()?);
        }
        Ok(file)
    }

    /// Adds an empty directory in memory.
    pub fn add_directory(&mut self, destination: &Path, owner: Identity) -> Result<()> {
        self.mounts.push(tmpfs(destination, owner)?);
        Ok(())
    }
}

pub fn tmpfs(destination: &Path, Identity { uid, gid }: Identity) -> Result<Mount> {
    let options = ["nosuid", "nodev", "mode=755", &format!("uid={uid}"), &format!("gid={gid}")].map(String::from);
    Ok(MountBuilder::default().destination(destination).typ("tmpfs").source("tmpfs").options(options).build()?)
}
