//! The lab's first process: builds the lab, serves the mocks, runs the command and reaps orphans.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lab::net;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;

use crate::cgroups::{self, Cgroups, Version};
use crate::{files, mocks};

pub fn run(cgroups: &Cgroups, version: Option<Version>, command: &[OsString]) -> Result<u8> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    umask(Mode::from_bits_truncate(0o022));
    cgroups.join()?;
    let namespaces = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWCGROUP
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    unshare(namespaces).context("cannot make namespaces")?;
    nix::unistd::sethostname("lab")?;
    files::isolate()?;
    cgroups.mount(version)?;
    let code = serve(command);
    cgroups::thaw_own();
    code
}

/// A virtual machine with no network device is a lab already.
pub fn run_in_guest(command: &[OsString]) -> Result<u8> {
    ensure!(
        std::fs::read_to_string("/proc/cmdline")?.contains("agent-box-lab"),
        "this is not the guest of tests/vm.sh"
    );
    std::fs::create_dir_all(lab::paths::STATE)?;
    serve(command)
}

fn serve(command: &[OsString]) -> Result<u8> {
    add_addresses()?;
    mocks::start().context("cannot start the mocks")?;

    let child = Command::new(&command[0]).args(&command[1..]).spawn();
    let child = Pid::from_raw(child.with_context(|| format!("cannot run {}", command[0].display()))?.id() as i32);
    loop {
        match wait()? {
            WaitStatus::Exited(pid, code) if pid == child => return Ok(code as u8),
            WaitStatus::Signaled(pid, signal, _) if pid == child => return Ok(128 + signal as u8),
            _ => {}
        }
    }
}

fn add_addresses() -> Result<()> {
    ip(&["link", "set", "lo", "up"])?;
    let addresses: BTreeSet<_> = net::HOSTS.iter().map(|&(_, address)| address).chain([net::DNS]).collect();
    let mut added = addresses.iter().filter(|address| !address.is_loopback());
    added.try_for_each(|address| ip(&["address", "add", &format!("{address}/32"), "dev", "lo"]))
}

fn ip(args: &[&str]) -> Result<()> {
    let status = Command::new("ip").args(args).status().context("cannot run ip: run `tests/setup.sh test`")?;
    ensure!(status.success(), "`ip {}` failed", args.join(" "));
    Ok(())
}
