//! Finds an engine's programs, and the daemons that run them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::machine::{children, same_file};

/// What systemd gives a service.
const SERVICE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Daemon {
    pub program: PathBuf,
    /// Absent for one that is installed and not running.
    process: Option<Process>,
}

struct Process {
    folder: PathBuf,
    handle: std::os::fd::OwnedFd,
    arguments: Vec<String>,
}

impl Daemon {
    /// Those that run, or else the one that is installed. A container's daemons and rootless ones do not count.
    pub fn find(name: &str) -> Result<Vec<Self>> {
        let mut found: Vec<Self> =
            children(Path::new("/proc"))?.into_iter().filter_map(|folder| Self::running(folder, name)).collect();
        if found.is_empty() {
            found.extend(installed(name).map(|program| Self { program, process: None }));
        }
        Ok(found)
    }

    fn running(folder: PathBuf, name: &str) -> Option<Self> {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let handle = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let is_named = |it: &Path| fs::read_to_string(it.join("comm")).is_ok_and(|comm| comm.trim_end() == name);
        let parent = || {
            let stat = fs::read_to_string(folder.join("stat")).ok()?;
            Some(Path::new("/proc").join(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?))
        };
        // A daemon's child has its name until it runs its own program.
        let is_ours = is_named(&folder)
            && !is_named(&parent()?)
            && folder.metadata().ok()?.uid() == 0
            && ["ns/pid", "ns/user", "root/etc"]
                .iter()
                .all(|part| same_file(&folder.join(part), &Path::new("/proc/self").join(part)));
        let arguments = is_ours.then(|| words(&folder.join("cmdline")))?;
        Some(Self { program: folder.join("exe"), process: Some(Process { folder, handle, arguments }) })
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// The values that its command line gives an option.
    pub fn option(&self, names: &[&str]) -> Vec<&str> {
        let mut arguments = self.process.iter().flat_map(|process| &process.arguments);
        let mut values = Vec::new();
        while let Some(argument) = arguments.next() {
            match argument.split_once('=') {
                Some((name, value)) if names.contains(&name) => values.push(value),
                None if names.contains(&argument.as_str()) => values.extend(arguments.next().map(String::as_str)),
                _ => {}
            }
        }
        values
    }

    pub fn config_file(&self, options: &[&str], default: &str) -> PathBuf {
        let cwd = self.process.as_ref().and_then(|process| fs::read_link(process.folder.join("cwd")).ok());
        cwd.unwrap_or_default().join(self.option(options).pop().unwrap_or(default))
    }

    /// Its `PATH`.
    pub fn search_path(&self) -> OsString {
        let variables = self.process.iter().flat_map(|process| words(&process.folder.join("environ")));
        let mut paths = variables.filter_map(|variable| variable.strip_prefix("PATH=").map(OsString::from));
        paths.next().unwrap_or_else(|| SERVICE_PATH.into())
    }

    pub fn require_sight_of(&self, file: &str) -> Result<()> {
        let Some(Process { folder, .. }) = &self.process else { return Ok(()) };
        ensure!(
            same_file(Path::new(file), &folder.join("root").join(file.trim_start_matches('/'))),
            "the daemon cannot see {file}: move that to /usr/local/bin, or use an engine that is not confined as a snap is"
        );
        Ok(())
    }

    pub fn hang_up(&self) -> Result<()> {
        let process = self.process.as_ref().context("the daemon is not running")?;
        pidfd_send_signal(&process.handle, Signal::HUP).context("cannot signal the daemon")
    }
}

/// On the caller's `PATH`, or a service's.
pub fn installed(name: &str) -> Option<PathBuf> {
    search(&std::env::var_os("PATH").unwrap_or_default(), name).or_else(|| search(SERVICE_PATH.as_ref(), name))
}

pub fn search(path: &OsStr, name: &str) -> Option<PathBuf> {
    let is_program = |file: &PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0);
    std::env::split_paths(path).filter(|folder| folder.is_absolute()).map(|folder| folder.join(name)).find(is_program)
}

fn words(file: &Path) -> Vec<String> {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).split_terminator('\0').map(String::from).collect()
}
