//! A box's `policy.yaml`, held for one edit.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use config::{BoxName, DENY_ALL};
use keeper::{Definition, Paths, load};

pub struct PolicyFile {
    /// With links resolved, so that a link stays one.
    pub path: PathBuf,
    pub text: String,
    /// The file's folder, locked. A lock on the file itself would go with the rename.
    folder: File,
}

impl PolicyFile {
    /// Waits for any other `allow` of the same file.
    pub fn lock(paths: &Paths, name: &BoxName) -> Result<Self> {
        let home = paths.boxes().join(name.as_str());
        let mut path = home.join("policy.yaml");
        if path.symlink_metadata().is_ok() {
            path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        } else {
            // Only the default box loads without the file.
            Definition::load(paths, name.clone())?;
            fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
        }
        let folder = File::open(path.with_file_name("."))
            .and_then(|folder| folder.lock().map(|()| folder))
            .with_context(|| format!("cannot lock the folder of {}", path.display()))?;
        let mut file = Self { path, text: String::new(), folder };
        file.text = file.read()?;
        Ok(file)
    }

    fn read(&self) -> Result<String> {
        if self.path.try_exists()? { Ok(load(&self.path, |_| Ok(()))?.0) } else { Ok(DENY_ALL.into()) }
    }

    /// Readers see the old file or the new one, with the same mode and owner.
    pub fn replace(&self, text: &str) -> Result<()> {
        let write = || -> Result<()> {
            let mut new = tempfile::NamedTempFile::new_in(self.path.with_file_name("."))?;
            new.write_all(text.as_bytes())?;
            let old = self.path.try_exists()?.then(|| self.path.metadata()).transpose()?;
            if let Some(old) = &old {
                fchown(&new, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
            }
            new.as_file().set_permissions(old.map_or(Permissions::from_mode(0o644), |old| old.permissions()))?;
            new.as_file().sync_all()?;
            ensure!(self.read()? == self.text, "another program has just saved it; run this again");
            new.persist(&self.path)?;
            Ok(self.folder.sync_all()?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
