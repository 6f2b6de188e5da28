//! Puts the tap between the first process's output and the engine. This runs in that process, inside the container.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use anyhow::{Context, Result};
use netfence::sys;
use nix::pty::openpty;
use rustix::process::{PidfdFlags, getpid, ioctl_tiocsctty, pidfd_open};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stderr, stdin, stdout};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use wire::Channel;

use crate::tap::Streams;

pub struct Interposer {
    tap: Channel<Streams, ()>,
    /// The master and the slave of a second terminal, which the workload gets instead of the engine's.
    terminal: Option<[OwnedFd; 2]>,
}

impl Interposer {
    /// Call before the engine can type anything, or both terminals would echo it.
    pub fn new(tap: Channel<Streams, ()>, has_terminal: bool) -> Result<Self> {
        if !has_terminal {
            return Ok(Self { tap, terminal: None });
        }
        let (mut modes, pair) = (tcgetattr(stdin())?, openpty(None, None)?);
        tcsetattr(&pair.slave, OptionalActions::Now, &modes)?;
        modes.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &modes)?;
        Ok(Self { tap, terminal: Some([pair.master, pair.slave]) })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.terminal.iter().flatten().map(AsRawFd::as_raw_fd).chain([self.tap.as_raw_fd()])
    }

    pub fn install(mut self) -> Result<()> {
        let mut descriptors = vec![pidfd_open(getpid(), PidfdFlags::empty())?, stdout().try_clone_to_owned()?];
        let streams = match self.terminal {
            Some([master, slave]) => {
                // The SIGHUP that this sends is ignored, as the first process of a PID namespace ignores any signal.
                sys::leave_terminal(stdin().as_fd())?;
                ioctl_tiocsctty(&slave)?;
                dup2_stdin(&slave).and(dup2_stdout(&slave)).and(dup2_stderr(&slave))?;
                descriptors.push(master);
                Streams::Terminal
            }
            None => {
                let (out, err) = (std::io::pipe()?, std::io::pipe()?);
                descriptors.extend([out.0.into(), stderr().try_clone_to_owned()?, err.0.into()]);
                dup2_stdout(out.1).and(dup2_stderr(err.1))?;
                Streams::Pipes
            }
        };
        self.tap.send(&streams, descriptors).and_then(|()| self.tap.receive()).context("the tap is gone")?;
        Ok(())
    }
}
