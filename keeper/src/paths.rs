//! Where agent-box keeps things on the host.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{Uid, User, geteuid};

#[derive(Clone, Debug)]
pub struct Paths {
    /// Boxes and secrets.
    pub config: PathBuf,
    /// Journals and compiled filters.
    pub data: PathBuf,
    /// A folder for each run that has not been deleted.
    pub running: PathBuf,
    pub rootless: bool,
}

impl Paths {
    /// The machine's own for root; for anyone else, and for their rootless engine, ones under their home. Engines do
    /// not pass XDG variables on to a runtime, so none is read.
    pub fn discover() -> Result<Self> {
        let owner = if geteuid().is_root() { outer_root()? } else { geteuid() };
        let user = if owner.is_root() { None } else { User::from_uid(owner)? };
        Ok(match user {
            Some(user) => Self::of_user(&user.dir),
            // Root of a system container is a user whom that container does not know.
            None if geteuid().is_root() => Self::system(),
            None => anyhow::bail!("user {owner} has no passwd entry, so no home in which to keep boxes"),
        })
    }

    /// For commands that read what runs have left. A user who has neither boxes nor runs has forgotten `sudo`, and
    /// must not be told that all is quiet.
    pub fn with_records() -> Result<Self> {
        let (own, system) = (Self::discover()?, Self::system());
        anyhow::ensure!(
            !own.rootless || own.data.exists() || own.boxes().exists() || !system.data.exists(),
            "you have no boxes of your own, and those in {} are root's: run this with sudo",
            system.data.display()
        );
        Ok(own)
    }

    pub fn system() -> Self {
        let (config, data, running) =
            ("/etc/agent-box".into(), "/var/lib/agent-box".into(), "/run/agent-box/runs".into());
        Self { config, data, running, rootless: false }
    }

    pub fn of_user(home: &Path) -> Self {
        let data = home.join(".local/state/agent-box");
        Self { config: home.join(".config/agent-box"), running: data.join("running"), data, rootless: true }
    }

    /// Of the user whose boxes these are.
    pub fn home(&self) -> Option<PathBuf> {
        if self.rootless {
            return self.config.ancestors().nth(2).map(Path::to_owned);
        }
        Some(User::from_uid(Uid::from_raw(0)).ok()??.dir)
    }

    pub fn boxes(&self) -> PathBuf {
        self.config.join("boxes")
    }

    pub fn secrets(&self) -> PathBuf {
        self.config.join("secrets")
    }

    /// Holds `BOX/runs/RUN`.
    pub fn journals(&self) -> PathBuf {
        self.data.join("boxes")
    }

    pub fn journal(&self, box_name: &str, run: &str) -> PathBuf {
        self.journals().join(box_name).join("runs").join(run)
    }

    /// Holds `LABEL/SIGNAL/RUN`, for each run that has yet to be shipped.
    pub fn shipping(&self, box_name: &str) -> PathBuf {
        self.journals().join(box_name).join("shipping")
    }

    pub fn policy_version(&self, box_name: &str, hash: &str) -> PathBuf {
        self.journals().join(box_name).join("policies").join(format!("{hash}.yaml"))
    }

    /// Holds this Kubernetes node's name, where that is not the host's.
    pub fn node_name(&self) -> PathBuf {
        self.data.join("node")
    }

    /// Exists once `install` has seen a Podman that keeps an image's annotations out of the container's.
    pub fn podman_marker(&self) -> PathBuf {
        self.config.join("podman-annotations-trusted")
    }

    /// Creates a directory, and any missing parents, that only the owner can enter.
    pub fn create_private(path: &Path) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .with_context(|| format!("cannot create {}", path.display()))
    }
}

/// Who root is, one user namespace further out.
fn outer_root() -> Result<Uid> {
    let map = fs::read_to_string("/proc/self/uid_map").context("cannot read /proc/self/uid_map")?;
    let outer =
        map.lines().find_map(|line| line.trim_start().strip_prefix("0 ")?.split_whitespace().next()?.parse().ok());
    outer.map(Uid::from_raw).context("/proc/self/uid_map does not map root")
}
