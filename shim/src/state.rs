//! What the runtime remembers of a container between invocations: a private folder under `--root`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use libcontainer::container::ContainerStatus;
use oci_spec::runtime::{Hooks, LinuxDeviceCgroup};
use records::RunInfo;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::freezer::{Freezer, Holder};
use crate::process::Process;

const STATE: &str = "state.json";
/// What every process of the container is given.
pub(crate) const PROFILE: &str = "profile.json";
/// The first process waits at this socket, which exists until `start`.
pub(crate) const START: &str = "start.sock";
/// The netfence admits processes at this socket.
pub(crate) const GATE: &str = "gate.sock";
/// Locked by `create`, and by each copy of it that may yet make a cgroup. Those can outlive it.
const MAKING: &str = "making";
/// A link to the bundle, which shows that it is gone more cheaply than the state does.
pub(crate) const BUNDLE: &str = "bundle";
/// In a run's folder, a link to its container's.
pub(crate) const LINK: &str = "container";
/// In a run's folder, a link whose text is the [`boot`] in which the run began.
pub(crate) const BOOT: &str = "boot";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Created,
    Running,
    Paused,
    Stopped,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pids {
    pub workload: Process,
    pub netfence: i32,
    pub supervisor: i32,
    pub keeper: Process,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    /// Its `container` is the container's id.
    pub run: RunInfo,
    pub policy: String,
    pub bundle: PathBuf,
    pub rootfs: PathBuf,
    pub created: DateTime<Utc>,
    pub annotations: Option<HashMap<String, String>>,
    /// Absent until `create` has succeeded.
    pub pids: Option<Pids>,
    pub(crate) hooks: Option<Hooks>,
    pub(crate) cgroup: Cgroup,
    /// The device rules on cgroup v2, where every change of limits replaces them.
    pub(crate) devices: Option<Vec<LinuxDeviceCgroup>>,
    /// Holds the files that are mounted into the container.
    pub(crate) run_folder: PathBuf,
    /// For a container that has joined a pod, the sandbox's folder. The run and the parts are the sandbox's.
    pub(crate) sandbox: Option<PathBuf>,
}

pub struct Container {
    pub state: State,
    pub(crate) folder: PathBuf,
}

impl Container {
    pub(crate) fn load(folder: PathBuf) -> Result<Option<Self>> {
        match read(&folder.join(STATE)) {
            Ok(state) => Ok(Some(Self { state, folder })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read the state in {}", folder.display())),
        }
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.write(STATE, &self.state)
    }

    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let (draft, path) = (self.folder.join("draft"), self.folder.join(name));
        let written = fs::write(&draft, serde_json::to_vec(value)?).and_then(|()| fs::rename(&draft, &path));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn id(&self) -> &str {
        &self.state.run.container
    }

    /// A pidfd of the first process, unless that has ended.
    pub fn workload(&self) -> Option<OwnedFd> {
        self.state.pids?.workload.open()
    }

    pub fn status(&self) -> Status {
        match self.workload() {
            None => Status::Stopped,
            Some(_) if self.freezer().is_held_by(Holder::Engine) => Status::Paused,
            Some(_) if self.folder.join(START).exists() => Status::Created,
            Some(_) => Status::Running,
        }
    }

    /// [`Self::is_being_made`] holds while any process has the result, or a copy of it.
    pub(crate) fn begin_making(&self) -> io::Result<OwnedFd> {
        let file = File::create(self.folder.join(MAKING))?;
        file.lock().map(|()| file.into())
    }

    pub(crate) fn is_being_made(&self) -> bool {
        File::open(self.folder.join(MAKING)).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub(crate) fn freezer(&self) -> Freezer<'_> {
        Freezer { folder: &self.folder, cgroup: &self.state.cgroup }
    }

    /// The container as libcontainer describes it to hooks.
    pub(crate) fn for_hooks(&self, status: ContainerStatus) -> libcontainer::container::Container {
        let pid = self.state.pids.filter(|_| status != ContainerStatus::Stopped).map(|pids| pids.workload.pid);
        let mut state = libcontainer::container::State::new(self.id(), status, pid, self.state.bundle.clone());
        state.annotations = self.state.annotations.clone();
        libcontainer::container::Container { state, root: self.folder.clone() }
    }

    pub(crate) fn listen(&self, name: &str) -> io::Result<OwnedFd> {
        self.socket(name, |socket, address| net::bind(socket, address).and_then(|()| net::listen(socket, 128)))
    }

    pub(crate) fn connect(&self, name: &str) -> io::Result<OwnedFd> {
        self.socket(name, |socket, address| net::connect(socket, address))
    }

    /// The folder's own path may be too long for a socket's address.
    fn socket(
        &self,
        name: &str,
        apply: fn(&OwnedFd, &SocketAddrUnix) -> rustix::io::Result<()>,
    ) -> io::Result<OwnedFd> {
        let folder = File::open(&self.folder)?;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        apply(&socket, &SocketAddrUnix::new(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))?)?;
        Ok(socket)
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
