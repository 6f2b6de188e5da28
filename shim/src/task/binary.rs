//! Runs the `agent-box` program, which makes a process and leaves it to the shim.

use std::fs::{self, File, Permissions};
use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::options::Options;
use super::stdio::Ends;

/// Holds the pid of the shim that runs the program.
const SHIM_VARIABLE: &str = "AGENT_BOX_SHIM";
const CANNOT_RUN: &str = "cannot run agent-box: install it beside the shim, or on containerd's PATH";

pub enum Verb<'a> {
    Create {
        bundle: &'a str,
        options: &'a Options,
    },
    /// With the process, as JSON.
    Exec(&'a [u8]),
}

pub struct Made {
    pub pid: i32,
    /// The master side.
    pub terminal: Option<File>,
}

/// In the program: containerd cleans up after a dead shim once, so nothing may be made for that shim afterwards.
pub fn end_with_shim() -> Result<()> {
    let Ok(shim) = std::env::var(SHIM_VARIABLE) else { return Ok(()) };
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    ensure!(std::os::unix::process::parent_id().to_string() == shim, "the shim has ended");
    Ok(())
}

fn program() -> Command {
    let beside = std::env::current_exe().ok().map(|shim| shim.with_file_name("agent-box"));
    Command::new(beside.filter(|path| path.exists()).unwrap_or_else(|| "agent-box".into()))
}

pub fn features() -> Result<Vec<u8>> {
    let output = program().arg("features").output().context(CANNOT_RUN)?;
    ensure!(output.status.success(), "`agent-box features` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

pub fn make(root: &Path, id: &str, verb: Verb, ends: Ends) -> Result<Made> {
    let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(".");
    let scratch = scratch.context("cannot write in the bundle")?;
    // Relative to the bundle, whose own path may be too long for a socket's address.
    let folder = PathBuf::from(scratch.path().file_name().unwrap_or_default());
    let [log, pid_file, process, socket] = ["log", "pid", "process", "console"].map(|name| folder.join(name));

    let mut command = program();
    command.env(SHIM_VARIABLE, std::process::id().to_string());
    command.arg("--root").arg(root).arg("--log").arg(&log).args(["--log-format", "json"]);
    match verb {
        Verb::Create { bundle, options } => command
            .args(options.box_name.iter().map(|name| format!("--box={name}")))
            .args(options.systemd_cgroup.then_some("--systemd-cgroup"))
            .args(["create", "--bundle", bundle])
            .args(options.no_pivot_root.then_some("--no-pivot")),
        Verb::Exec(json) => {
            fs::write(&process, json).context("cannot write in the bundle")?;
            command.args(["exec", "--detach", "--process"]).arg(&process)
        }
    };
    let console =
        ends.terminal.then(|| UnixListener::bind(&socket)).transpose().context("cannot make a console socket")?;
    if console.is_some() {
        command.arg("--console-socket").arg(&socket);
    }
    let [stdin, stdout, stderr] = ends.stdio;
    command.arg("--pid-file").arg(&pid_file).arg(id).stdin(stdin).stdout(stdout).stderr(stderr);
    let status = command.status().context(CANNOT_RUN)?;
    if !status.success() {
        return Err(anyhow!(last_error(&log).unwrap_or_else(|| format!("the runtime ended with {status}"))));
    }
    let pid = fs::read_to_string(&pid_file)?.parse()?;
    Ok(Made { pid, terminal: console.map(receive).transpose().context("the terminal did not arrive")? })
}

fn last_error(log: &Path) -> Option<String> {
    let entry: serde_json::Value = serde_json::from_str(fs::read_to_string(log).ok()?.lines().last()?).ok()?;
    Some(entry["msg"].as_str()?.trim_start_matches("agent-box: ").into())
}

fn receive(console: UnixListener) -> Result<File> {
    console.set_nonblocking(true)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(console.accept()?.0, &mut [IoSliceMut::new(&mut [0; 256])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let master = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    master.map(File::from).context("the message has no descriptor")
}
