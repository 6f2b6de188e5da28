//! Runs the command of a `cmd://` source.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use config::SecretCommand;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};
use wire::Secret;
use zeroize::Zeroizing;

use super::{Secrets, value};
use crate::Paths;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// These lead a user's `gh` and `op` to their keyring.
const SESSION: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/// The same under every engine, whatever that passes to its runtime.
fn environment(command: &SecretCommand, paths: &Paths) -> BTreeMap<String, OsString> {
    let mut path = OsString::from(SYSTEM_PATH);
    let mut all = BTreeMap::new();
    if let Some(home) = paths.home() {
        path.extend([OsStr::new(":"), home.join(".local/bin").as_os_str()]);
        all.insert("HOME".to_owned(), home.into());
    }
    all.insert("PATH".into(), path);
    // A Go program starts threads by the number of processors, and the parts may have few tasks.
    all.insert("GOMAXPROCS".into(), "2".into());
    let session = SESSION.into_iter().filter(|_| paths.rootless);
    all.extend(session.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?))));
    all.extend(command.variables.iter().map(|(name, value)| (name.clone(), value.into())));
    all
}

/// Where the program may be, in order.
fn candidates(command: &SecretCommand, path: &OsStr) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(path).map(|folder| Path::new("/").join(folder).join(&command.program))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// The program wherever it may be found, a script's interpreter, the home with its settings, and each path mentioned.
pub fn dependencies(command: &SecretCommand, paths: &Paths) -> Vec<PathBuf> {
    let environment = environment(command, paths);
    let mut all: Vec<PathBuf> = candidates(command, &environment["PATH"]).collect();
    all.extend(all.iter().find(|path| is_program(path)).and_then(|program| interpreter(program)));
    all.extend(std::env::split_paths(&environment["PATH"]).map(|folder| Path::new("/").join(folder)));
    all.extend(environment.get("HOME").map(PathBuf::from));
    all.extend(command.paths().map(PathBuf::from));
    all.dedup();
    all
}

fn interpreter(program: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    crate::files::read_up_to(program, 256, &mut start).ok()?;
    let path = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(Path::new("/").join(OsStr::from_bytes(path)))
}

pub fn run(command: &SecretCommand, secrets: &Secrets) -> Result<Secret> {
    let environment = environment(command, &secrets.paths);
    let path = &environment["PATH"];
    let program = candidates(command, path).find(|path| is_program(path)).with_context(|| match &command.program {
        absolute if absolute.starts_with('/') => {
            "there is no such program: check its path, and that it is executable".into()
        }
        _ => format!("there is no such program in {}: install it, or write its path from `/`", path.display()),
    })?;
    let mut process = Command::new(program);
    process.args(&command.arguments).env_clear().envs(&environment).current_dir("/").process_group(0);
    // A command that fails may well say its secret.
    let stderr = if secrets.is_attended { Stdio::inherit() } else { Stdio::null() };
    process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr);
    for (name, source) in &command.secrets {
        process.env(name, OsStr::from_bytes(secrets.get(source)?.expose()));
    }

    let mut child = spawn_with_few_rights(&mut process)?;
    let output = collect(&mut child, secrets.limits.timeout);
    // Until the child is reaped, its group's number is nobody else's.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.kill();
    let status = child.wait()?;
    let output = output?;
    ensure!(status.success(), "it failed ({status}): `agent-box doctor` runs it, and shows what it says");
    value::trimmed(&output).context("its output is not a secret")
}

/// The first run comes before the keeper drops its rights, and must work as later ones do. Rights are a thread's own.
fn spawn_with_few_rights(process: &mut Command) -> Result<Child> {
    let spawn = || -> std::io::Result<Child> {
        let kept = capabilities(None)?.permitted & CapabilitySet::DAC_READ_SEARCH;
        set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        set_no_new_privs(true)?;
        process.spawn()
    };
    let spawned = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, spawn)?.join().unwrap_or(Err(ErrorKind::Other.into()))
    });
    spawned.map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("its interpreter is missing: check its `#!` line, which must not end in CRLF"),
        _ => anyhow!("it cannot be started: {error}"),
    })
}

/// What the child prints until it exits. An agent that it leaves behind may keep the pipe open.
fn collect(child: &mut Child, limit: Duration) -> Result<Zeroizing<Vec<u8>>> {
    let (started, exit) = (Instant::now(), pidfd_open(Pid::from_child(child), PidfdFlags::empty())?);
    let mut stdout = child.stdout.take().context("it has no output")?;
    let (mut bytes, mut length, mut is_open) = (Zeroizing::new(vec![0; Secret::MAX_LEN + 1]), 0, true);
    loop {
        let left = Timespec::try_from(limit.saturating_sub(started.elapsed()))?;
        let mut polled = [PollFd::new(&exit, PollFlags::IN), PollFd::new(&stdout, PollFlags::IN)];
        let ready = retry_on_intr(|| poll(&mut polled[..1 + usize::from(is_open)], Some(&left)))?;
        ensure!(ready > 0, "it did not finish in {limit:?}: see that it asks nothing, or raise [commands] timeout");
        if polled[1].revents().is_empty() {
            bytes.truncate(length);
            return Ok(bytes);
        }
        let count = stdout.read(&mut bytes[length..])?;
        (length, is_open) = (length + count, count > 0);
        ensure!(
            length <= Secret::MAX_LEN,
            "it printed more than {} bytes: make it print only the secret",
            Secret::MAX_LEN
        );
    }
}
