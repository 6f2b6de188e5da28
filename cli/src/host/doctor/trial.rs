//! Runs a real box with no image: its root holds only this program and its libraries, and all its state is temporary.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use keeper::{Definition, Paths};
use records::{Item, Reader, Verdict};
use serde_json::{Value, json};
use shim::foreground::Foreground;
use shim::{CreateOptions, ProcessOptions, Runtime};

use super::probe;
use crate::host::machine::Machine;
use crate::host::podman;

const PROGRAM: &str = "/agent-box";

/// In a process of its own, which for a rootless user is in Podman's user namespace.
pub fn start(machine: &Machine) -> Result<String> {
    let mut command = Command::new(&machine.program);
    if machine.paths.rootless {
        command = Command::new(podman::find().context("without root this takes Podman: install it, or use sudo")?.0);
        command.args(["unshare", &machine.program]);
    }
    let output = command.args(["internal", "trial"]).stdin(Stdio::null()).output().context("cannot start it")?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<&str> = said.lines().map(|line| line.trim_start_matches("agent-box: ")).collect();
    ensure!(output.status.success(), "{} ({})", said.join("; "), output.status);
    Ok("it had no route or capability, Landlock and seccomp held, and a request was denied and recorded".into())
}

pub fn run() -> Result<()> {
    rustix::process::umask(0o022.into());
    // From here on, a signal goes to the workload, and the folder is still removed.
    let foreground = Foreground::new()?;
    let folder = tempfile::Builder::new().prefix("agent-box-doctor-").tempdir().context("cannot make a folder")?;
    let (bundle, rootless) = (folder.path().join("bundle"), Paths::discover()?.rootless);
    let canary = bundle.join("rootfs").join(probe::CANARY.trim_start_matches('/'));
    fs::create_dir_all(bundle.join("rootfs"))?;
    fs::write(&canary, "")?;
    fs::set_permissions(canary, Permissions::from_mode(0o666))?;
    fs::write(bundle.join("config.json"), spec(rootless)?.to_string())?;

    let paths = Paths { rootless, ..Paths::of_user(folder.path()) };
    let root = folder.path().join("containers");
    let runtime = Runtime { root, paths, systemd_cgroup: false, box_name: None, landlock_abi: None };
    let process = ProcessOptions { console_socket: None, pid_file: None, preserve_fds: 0, detach: false };
    let id = format!("doctor-{}", std::process::id());
    let (container, launched) = runtime.create(&CreateOptions { id, bundle, no_pivot: false, process })?;
    let code = container.start().and_then(|()| foreground.wait(launched));
    let removed = container.destroy();
    ensure!(code? == 0, "do not rely on boxes on this machine");
    removed?;

    let is_denial = |item| {
        matches!(item, Ok(Item::Entry(entry))
            if entry.verdict == Some(Verdict::Denied) && entry.host.as_deref() == Some(probe::HOST))
    };
    let mut journal = Reader::of_box(&runtime.paths.journals().join(Definition::DEFAULT))?;
    ensure!(journal.any(is_denial), "the denial is not in the journal");
    Ok(())
}

/// It asks for root and for this machine's network, so that whatever the probe finds is the fence's doing.
fn spec(rootless: bool) -> Result<Value> {
    let program = std::env::current_exe()?;
    let maps = fs::read_to_string("/proc/self/maps")?;
    let executable = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|mode| mode.contains('x')));
    let libraries: BTreeSet<PathBuf> =
        executable.filter_map(|line| Some(line[line.find('/')?..].into())).filter(|path| *path != program).collect();
    let folders: BTreeSet<&Path> = libraries.iter().filter_map(|library| library.parent()).collect();
    let is_loader = |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));

    let mut args: Vec<String> = Vec::new();
    if let Some(loader) = libraries.iter().find(is_loader) {
        let search = std::env::join_paths(&folders)?;
        args.extend([loader.display().to_string(), "--library-path".into(), search.display().to_string()]);
    }
    args.extend([PROGRAM, "internal", "probe", &probe::network()?].map(String::from));
    args.extend(rootless.then(|| "--rootless".into()));

    let bind = |source: &Path, destination: &Path| json!({ "type": "bind", "source": source, "destination": destination, "options": ["rbind", "ro"] });
    let mut mounts = vec![
        json!({ "type": "proc", "source": "proc", "destination": "/proc" }),
        json!({ "type": "tmpfs", "source": "tmpfs", "destination": "/dev", "options": ["nosuid", "mode=755"] }),
        bind(&program, Path::new(PROGRAM)),
    ];
    mounts.extend(folders.iter().map(|folder| bind(folder, folder)));
    let namespaces = ["pid", "mount", "ipc", "uts"].map(|kind| json!({ "type": kind }));
    Ok(json!({
        "ociVersion": "1.0.2",
        "root": { "path": "rootfs" },
        "process": { "user": { "uid": 0, "gid": 0 }, "cwd": "/", "args": args, "env": ["PATH=/"] },
        "mounts": mounts,
        "linux": { "namespaces": namespaces },
    }))
}
