//! The tap: a part that only a box which records its output has. It passes the first process's stdout and stderr on to
//! the engine, and copies them to the keeper.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use netfence::confine::{self, Identity};
use netfence::sys;
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{SigSet, Signal};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, ioctl_tiocsctty, waitpid};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};
use wire::{Activity, Channel, Stdio};

use crate::has_ended;

const CHUNK: usize = 16 * 1024;
/// How long an engine that has stopped reading can keep the workload from ending.
const PATIENCE: Duration = Duration::from_secs(3);
/// How often to look whether a workload that has closed its terminal has opened it again.
const REOPENING: Duration = Duration::from_millis(100);

/// From the first process. Descriptors: a pidfd of it, then for each stream the engine's end and the workload's.
#[derive(Serialize, Deserialize)]
pub enum Streams {
    Pipes,
    Terminal,
}

/// `identity` is the user to become.
pub fn run(mut first: Channel<(), Streams>, keeper: Channel<Activity, ()>, identity: Option<Identity>) -> Result<()> {
    let (streams, descriptors) = first.receive()?;
    let mut descriptors = descriptors.into_iter();
    let workload = descriptors.next().context("the workload's descriptors did not arrive")?;
    let pairs: Vec<_> =
        std::iter::from_fn(|| descriptors.next().map(File::from).zip(descriptors.next().map(File::from))).collect();
    SigSet::from_iter([Signal::SIGWINCH, Signal::SIGHUP]).thread_block()?;
    let anchor = anchor(&workload).context("cannot hold back the workload's exit")?;
    confine::drop_to(identity, CapabilitySet::empty())?;
    confine::forbid_files()?;
    let terminal = match (streams, &pairs[..]) {
        (Streams::Terminal, [(engine, master)]) => Some(relay_input(engine, master)?),
        (Streams::Pipes, [_, _]) => None,
        _ => bail!("the workload's streams did not arrive"),
    };

    let (keeper, (closed, closings), (flushed, flushes)) =
        (OwnedFd::from(keeper), mpsc::channel::<()>(), mpsc::channel::<()>());
    thread::scope(|scope| {
        for (stream, (engine, source)) in [Stdio::Out, Stdio::Err].into_iter().zip(pairs) {
            let (mut keeper, flushed, closed) =
                (Channel::<_, ()>::from(keeper.try_clone()?), flushed.clone(), closed.clone());
            let (watched, workload, is_terminal) = (source.try_clone()?, &workload, terminal.is_some());
            let (copying, copied) = io::pipe()?;
            scope.spawn(move || {
                // Asked for no event, `poll` reports only a hang-up.
                let mut polled =
                    [watched.as_fd(), copying.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::empty()));
                let _ = retry_on_intr(|| poll(&mut polled, None));
                drop(closed);
            });
            scope.spawn(move || {
                let mut copy =
                    || copy(&source, &engine, |bytes| drop(keeper.send(&Activity::Output(stream, bytes), vec![])));
                let mut is_read = copy();
                if is_terminal {
                    // The keeper's last words need their line ends translated.
                    let _ = restore_output(&source, &engine);
                }
                drop((flushed, copied));
                while is_terminal && is_read && !has_ended(workload, REOPENING) {
                    is_read = copy();
                }
            });
        }
        drop((flushed, closed));
        first.send(&(), vec![])?;
        let _ = closings.recv();
        let _ = flushes.recv_timeout(PATIENCE);
        waitpid(Some(anchor), WaitOptions::empty())?;
        Ok(())
    })
}

/// An engine stops reading when it hears that the workload has ended. It cannot hear so while the workload's PID
/// namespace has a process that nobody has waited for: this is one.
fn anchor(workload: &OwnedFd) -> io::Result<Pid> {
    // A thread that has chosen a namespace for its children can start no threads.
    let enter = || {
        setns(workload, CloneFlags::CLONE_NEWPID)?;
        sys::fork(CloneFlags::empty(), || 0)
    };
    thread::scope(|scope| scope.spawn(enter).join()).map_err(|_| io::Error::other("its thread failed"))?
}

/// Returns when the workload has closed the stream, or with false, when the engine has.
fn copy(mut source: &File, mut engine: &File, mut record: impl FnMut(Vec<u8>)) -> bool {
    let mut buffer = [0; CHUNK];
    // A terminal ends with an error.
    while let Ok(len @ 1..) = source.read(&mut buffer) {
        record(buffer[..len].to_vec());
        let mut rest = &buffer[..len];
        while !rest.is_empty() {
            match engine.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(engine, PollFlags::OUT)], None);
                }
                Err(_) => return false,
            }
        }
    }
    true
}

/// Passes on what is typed, the size, and the hang-up.
fn relay_input(engine: &File, master: &File) -> Result<()> {
    ioctl_tiocsctty(engine).context("cannot take over the engine's terminal")?;
    let resize = |engine: &File, master: &File| tcgetwinsize(engine).and_then(|size| tcsetwinsize(master, size));
    resize(engine, master)?;
    let (from, to) = (engine.try_clone()?, master.try_clone()?);
    thread::spawn(move || copy(&from, &to, drop));
    let (from, to) = (engine.try_clone()?, master.try_clone()?);
    thread::spawn(move || {
        while SigSet::from_iter([Signal::SIGWINCH, Signal::SIGHUP]).wait() == Ok(Signal::SIGWINCH) {
            let _ = resize(&from, &to);
        }
        // That closes the master, which hangs up on the workload in turn.
        sys::exit(0)
    });
    Ok(())
}

fn restore_output(master: &File, engine: &File) -> io::Result<()> {
    let mut modes = tcgetattr(engine)?;
    modes.output_modes = tcgetattr(master)?.output_modes;
    Ok(tcsetattr(engine, OptionalActions::Now, &modes)?)
}
