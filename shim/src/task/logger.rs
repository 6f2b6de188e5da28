//! A `binary://` log: a program that reads stdout and stderr on descriptors 3 and 4, and closes 5 when it is ready.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use command_fds::{CommandFdExt, FdMapping};
use rustix::process::{Signal, pidfd_send_signal};
use url::Url;

use crate::has_ended;
use crate::process::pidfd;

/// How long a logger has to end by itself, and then after each signal.
const ENDINGS: [(Duration, Signal); 2] =
    [(Duration::from_secs(1), Signal::TERM), (Duration::from_secs(12), Signal::KILL)];

/// Dropping this ends the program, so its pipes should be closed first.
pub struct Logger {
    child: Child,
    pidfd: OwnedFd,
}

impl Logger {
    /// Also gives the pipes for stdout and stderr.
    pub fn start(uri: &Url, program: &std::path::Path, namespace: &str, id: &str) -> Result<(Self, [File; 2])> {
        let [(out, to_out), (err, to_err), (mut ready, to_ready)] = [io::pipe()?, io::pipe()?, io::pipe()?];
        let descriptors = [OwnedFd::from(out), err.into(), to_ready.into()].into_iter().zip(3..);
        let child = Command::new(program)
            .args(uri.query_pairs().flat_map(|(key, value)| [key.into_owned(), value.into_owned()]))
            .env_clear()
            .envs([("CONTAINER_ID", id), ("CONTAINER_NAMESPACE", namespace)])
            .stdin(Stdio::null())
            .fd_mappings(descriptors.map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd }).collect())?
            .spawn()?;
        let logger = Self { pidfd: pidfd(child.id() as i32)?, child };
        let pipes = [to_out, to_err].map(|pipe| OwnedFd::from(pipe).into());
        let said = ready.read(&mut [0])?;
        ensure!(said > 0 || uri.scheme() == "binary", "it ended before it was ready");
        Ok((logger, pipes))
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        for (patience, signal) in ENDINGS {
            if !has_ended(&self.pidfd, patience) {
                let _ = pidfd_send_signal(&self.pidfd, signal);
            }
        }
        // This fails if the reaper has adopted it meanwhile.
        let _ = self.child.wait();
    }
}
