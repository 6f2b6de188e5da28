//! Stays with a process, for `run` and `exec` without `--detach`: passes on signals and relays its terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use crate::Launched;

/// Holds signals back from the moment that it is made, so that none ends the runtime and strands the container.
pub struct Foreground(SignalFd);

impl Foreground {
    pub fn new() -> Result<Self> {
        let signals = SigSet::all();
        signals.thread_block()?;
        Ok(Self(SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?))
    }

    /// The process's exit code, as a shell would give it.
    pub fn wait(self, process: Launched) -> Result<u8> {
        let pid = Pid::from_raw(process.pid);
        let terminal = process.terminal.map(Terminal::relay).transpose()?;
        loop {
            let code = match waitpid(pid, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::Exited(_, code) => Some(code as u8),
                WaitStatus::Signaled(_, signal, _) => Some(128 + signal as u8),
                _ => None,
            };
            if let Some(code) = code {
                if let Some(terminal) = terminal {
                    terminal.finish();
                }
                return Ok(code);
            }
            let received = self.0.read_signal()?.and_then(|info| Signal::try_from(info.ssi_signo as i32).ok());
            match (received, &terminal) {
                (None | Some(Signal::SIGCHLD | Signal::SIGPIPE), _) => {}
                (Some(Signal::SIGWINCH), Some(terminal)) => terminal.resize(),
                (Some(other), _) => signal::kill(pid, other)?,
            }
        }
    }
}

struct Terminal {
    master: File,
    saved: Option<Termios>,
    /// Closing this tells the output thread to stop once nothing more is waiting.
    stop: io::PipeWriter,
    output: std::thread::JoinHandle<io::Result<()>>,
}

impl Terminal {
    fn relay(master: std::os::fd::OwnedFd) -> io::Result<Self> {
        let master = File::from(master);
        let saved = io::stdin().is_terminal().then(|| tcgetattr(io::stdin())).transpose()?;
        if let Some(mut raw) = saved.clone() {
            let output_modes = raw.output_modes;
            raw.make_raw();
            // libcontainer leaves line ends for this terminal to translate.
            raw.output_modes = output_modes;
            tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        }
        let (mut to_process, from_process) = (master.try_clone()?, master.try_clone()?);
        std::thread::spawn(move || io::copy(&mut io::stdin(), &mut to_process));
        let (stopped, stop) = io::pipe()?;
        let output = std::thread::spawn(move || copy_out(from_process, stopped));
        let terminal = Self { master, saved, stop, output };
        terminal.resize();
        Ok(terminal)
    }

    /// Does nothing when the runtime has no terminal of its own.
    fn resize(&self) {
        let _ = tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(&self.master, size));
    }

    fn finish(self) {
        drop(self.stop);
        // A terminal ends with an error, once its last user has closed it.
        let _ = self.output.join();
        if let Some(saved) = &self.saved {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, saved);
        }
    }
}

fn copy_out(mut master: File, stopped: impl AsFd) -> io::Result<()> {
    let mut buffer = [0; 8192];
    loop {
        let mut polled = [PollFd::new(&master, PollFlags::IN), PollFd::new(&stopped, PollFlags::IN)];
        poll(&mut polled, None)?;
        let len = if polled[0].revents().is_empty() { 0 } else { master.read(&mut buffer)? };
        if len == 0 {
            return Ok(());
        }
        io::stdout().write_all(&buffer[..len])?;
        io::stdout().flush()?;
    }
}
