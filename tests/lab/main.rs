//! `lab -- COMMAND...` runs a command as root, in namespaces of its own, beside mock hosts and with no route out.
//!
//! This process stays outside, to remove the lab's cgroups. Its child is the lab's init, and everything else in the
//! lab ends when that does.

mod cgroups;
mod files;
mod init;
mod mocks;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};

use cgroups::{Cgroups, Version};

/// The only variables of the caller's that reach the lab.
const PASSED_ON: [&str; 4] = ["TERM", "NO_COLOR", "RUST_BACKTRACE", "RUST_TEST_THREADS"];

/// Runs a command as root in a private lab with container engines, mock hosts and no route out.
#[derive(Parser)]
struct Args {
    /// The cgroup version that engines see [default: the machine's]
    #[arg(long)]
    cgroup: Option<Version>,
    /// Be the init of the lab whose cgroups have this name.
    #[arg(long, hide = true)]
    init: Option<String>,
    /// Inside a lab: start this engine, and give the arguments to its client.
    #[arg(long, hide = true)]
    engine: Option<lab::Engine>,
    /// In the guest of tests/vm.sh: serve the mocks and run the command, with no namespaces.
    #[arg(long, hide = true)]
    guest: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run(Args::parse()).map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("lab: {error:#}");
        ExitCode::from(125)
    })
}

fn run(args: Args) -> Result<u8> {
    if let Some(engine) = args.engine {
        Err(engine.command(&[]).args(args.command).exec()).context("cannot run the engine's client")
    } else if args.guest {
        init::run_in_guest(&args.command)
    } else if let Some(name) = args.init {
        init::run(&Cgroups::named(&name)?, args.cgroup, &args.command)
    } else if nix::unistd::geteuid().is_root() {
        supervise()
    } else {
        let mut sudo = Command::new("sudo");
        sudo.arg("env").args(passed_on().map(|(name, value)| format!("{name}={value}")));
        Err(sudo.arg(env::current_exe()?).args(env::args_os().skip(1)).exec()).context("the lab needs root, or sudo")
    }
}

fn passed_on() -> impl Iterator<Item = (&'static str, String)> {
    PASSED_ON.into_iter().filter_map(|name| Some((name, env::var(name).ok()?)))
}

fn supervise() -> Result<u8> {
    let signals =
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT]);
    signals.thread_block()?;
    let name = format!("agent-box-lab-{}-{}", std::process::id(), std::time::UNIX_EPOCH.elapsed()?.as_secs());
    let cgroups = Cgroups::named(&name)?;
    let code = cgroups.create().and_then(|()| {
        unshare(CloneFlags::CLONE_NEWPID).context("cannot make a PID namespace")?;
        let mut init = Command::new(env::current_exe()?);
        init.args(["--init", &name]).args(env::args_os().skip(1));
        init.env_clear().envs(passed_on()).env("PATH", lab::paths::SEARCH).env("HOME", files::HOME);
        let mut init = init.spawn()?;
        loop {
            if let Some(status) = init.try_wait()? {
                return Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8);
            }
            let signal = signals.wait()?;
            if signal != Signal::SIGCHLD {
                init.kill()?;
                cgroups.thaw();
                init.wait()?;
                return Ok(128 + signal as u8);
            }
        }
    });
    let removed = cgroups.remove();
    code.and_then(|code| removed.map(|()| code))
}
