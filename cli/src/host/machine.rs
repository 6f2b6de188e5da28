//! What there is to register: this program, and the boxes of whoever runs it.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use config::BoxName;
use keeper::Paths;
use shim::{Container, Runtime, Status};

pub const RUNTIME: &str = "agent-box";
pub const SHIM: &str = "containerd-shim-agent-box-v1";

pub struct Machine {
    pub paths: Paths,
    /// This executable's real path.
    pub program: String,
}

impl Machine {
    pub fn discover() -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program")?;
        let program = program.to_str().context("this program's path is not UTF-8: move it")?.to_owned();
        Ok(Self { paths: Paths::discover()?, program })
    }

    pub fn shim(&self) -> PathBuf {
        Path::new(&self.program).with_file_name(SHIM)
    }

    /// The folders under `boxes`, whatever their names.
    pub fn box_folders(&self) -> Result<Vec<String>> {
        let folders = children(&self.paths.boxes())?.into_iter().filter(|path| path.is_dir());
        let names = folders.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        Ok(names.filter(|name| !name.starts_with('.')).collect())
    }

    pub fn boxes(&self) -> Result<Vec<BoxName>> {
        Ok(self.box_folders()?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The boxed containers that an engine has yet to stop.
    pub fn live_containers(&self) -> Result<Vec<Container>> {
        let mut containers = Runtime::all_containers(&self.paths)?;
        containers.retain(|container| container.status() != Status::Stopped);
        Ok(containers)
    }

    /// Engines run the runtime as root, so whoever owns it, or a folder above it, could become root.
    pub fn refuse_foreign_owner(&self) -> Result<()> {
        let program = Path::new(&self.program);
        let foreign = program.ancestors().find(|path| path.metadata().is_ok_and(|found| found.uid() != 0));
        match foreign {
            Some(path) if !self.paths.rootless => bail!(
                "{} is not root's, and engines would run {} as root: copy it with `sudo install {} {} /usr/local/bin`, \
                 and run that copy",
                path.display(),
                self.program,
                self.program,
                self.shim().display()
            ),
            _ => Ok(()),
        }
    }
}

/// In order of name. A missing folder has none.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        result => result.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    paths.sort();
    Ok(paths)
}

/// Whether both paths lead to one file.
pub fn same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(one).is_some_and(|one| identity(other) == Some(one))
}
