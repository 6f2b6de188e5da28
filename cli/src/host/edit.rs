//! A change to one file: shown first, then made in one step.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use keeper::Paths;
use rustix::fs::{XattrFlags, fsetxattr, getxattr, listxattr};
use similar::TextDiff;

use super::say;

const BOM: &str = "\u{feff}";
/// Linux's limit on an extended attribute, and on the list of a file's.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

pub struct Edit {
    pub path: PathBuf,
    action: Action,
}

enum Action {
    Write { before: String, after: String },
    Link(PathBuf),
    Remove,
}

/// A file of settings as it is now.
pub struct Settings {
    pub path: PathBuf,
    pub exists: bool,
    pub has_bom: bool,
    /// Without the byte order mark.
    pub text: String,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let exists = path.symlink_metadata().is_ok();
        let mut bytes = Vec::new();
        let mut read = || -> Result<usize> {
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            Ok(File::open(path)?.take(config::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?)
        };
        if exists {
            read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        let text = config::decode(bytes).map_err(|error| anyhow!(error.in_file(path)))?;
        let body = text.strip_prefix(BOM);
        Ok(Self { path: path.into(), exists, has_bom: body.is_some(), text: body.unwrap_or(&text).into() })
    }

    pub fn toml(&self) -> Result<toml::Table> {
        self.text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| self.text.get(..span.start)).unwrap_or_default();
            self.unreadable(format!("{} at line {}", error.message(), before.matches('\n').count() + 1))
        })
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("cannot parse {}: {cause}; it is left as it is, so correct it and try again", self.path.display())
    }

    /// Nothing, if that is what the file holds.
    pub fn change_to(&self, text: &str) -> Option<Edit> {
        let whole = |text: &str| [if self.has_bom { BOM } else { "" }, text].concat();
        let action = Action::Write { before: whole(&self.text), after: whole(text) };
        (text != self.text).then(|| Edit { path: self.path.clone(), action })
    }
}

impl Edit {
    pub fn link(path: PathBuf, target: PathBuf) -> Self {
        Self { path, action: Action::Link(target) }
    }

    /// Nothing, if it is not there.
    pub fn remove(path: PathBuf) -> Option<Self> {
        path.symlink_metadata().is_ok().then_some(Self { path, action: Action::Remove })
    }

    pub fn show(&self) {
        let path = self.path.display();
        match &self.action {
            Action::Write { before, after } => {
                say(format!("  write {path}"));
                let diff = TextDiff::from_lines(before, after);
                let diff = diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
                diff.lines().for_each(|line| say(format!("    {}", line.replace('\t', "    "))));
            }
            Action::Link(target) => say(format!("  link {path} to {}", target.display())),
            Action::Remove => say(format!("  remove {path}")),
        }
    }

    pub fn apply(&self, paths: &Paths) -> Result<()> {
        let (path, mut created) = (&self.path, created(paths)?);
        let was_listed = created.clone();
        let is_new = path.symlink_metadata().is_err();
        match &self.action {
            Action::Write { after, .. } => replace(path, after),
            Action::Link(target) => symlink(target, path),
            Action::Remove => fs::remove_file(path),
        }
        .with_context(|| format!("cannot change {}", path.display()))?;
        if is_new {
            created.push(path.clone());
        }
        created.retain(|path| path.symlink_metadata().is_ok());
        match &created[..] {
            same if same == was_listed => Ok(()),
            [] => fs::remove_file(receipt(paths)),
            _ => replace(&receipt(paths), &serde_json::to_string_pretty(&created)?),
        }
        .with_context(|| format!("cannot write {}", receipt(paths).display()))
    }
}

fn receipt(paths: &Paths) -> PathBuf {
    paths.config.join("created-by-install.json")
}

/// The files that did not exist before `install`.
pub fn created(paths: &Paths) -> Result<Vec<PathBuf>> {
    let file = Settings::read(&receipt(paths))?;
    if file.exists { serde_json::from_str(&file.text).map_err(|error| file.unreadable(error)) } else { Ok(Vec::new()) }
}

/// Replaces what a link leads to, and keeps its owner, mode, ACL and label.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => path.to_owned(),
        result => result?,
    };
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    // Every user's Podman fails on a folder of settings that it cannot read, so the caller's umask does not count.
    let umask = rustix::process::umask(0o022.into());
    let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
    rustix::process::umask(umask);
    made?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    let mut mode = Permissions::from_mode(0o644);
    if let Ok(old) = path.metadata() {
        fchown(&file, Some(old.uid()), Some(old.gid()))?;
        copy_attributes(&path, file.as_file())?;
        mode = old.permissions();
    }
    file.as_file().set_permissions(mode)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}

fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    let (mut names, mut value) = (vec![0; MAX_ATTRIBUTE_BYTES], vec![0; MAX_ATTRIBUTE_BYTES]);
    // Some file systems have none.
    let length = listxattr(from, &mut names[..]).unwrap_or(0);
    let is_kept = |name: &&[u8]| matches!(*name, b"system.posix_acl_access" | b"security.selinux");
    for name in names[..length].split(|byte| *byte == 0).filter(is_kept) {
        let length = getxattr(from, name, &mut value[..])?;
        fsetxattr(to, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(())
}
