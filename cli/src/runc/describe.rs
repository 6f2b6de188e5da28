//! `state`, `list`, `ps` and `features`, in runc's formats.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use shim::{Container, Status};

use super::{Format, List};
use crate::table;

const OCI_VERSION: &str = "1.2.0";

fn pid(container: &Container, status: Status) -> i32 {
    container.state.pids.filter(|_| status != Status::Stopped).map_or(0, |pids| pids.workload.pid)
}

fn as_json(container: &Container) -> Value {
    let (state, status) = (&container.state, container.status());
    json!({
        "ociVersion": OCI_VERSION,
        "id": container.id(),
        "pid": pid(container, status),
        "status": status,
        "bundle": state.bundle.to_string_lossy(),
        "rootfs": state.rootfs.to_string_lossy(),
        "created": state.created,
        "annotations": state.annotations.clone().unwrap_or_default(),
        "owner": "",
    })
}

pub fn state(container: &Container) -> io::Result<()> {
    writeln!(io::stdout(), "{:#}", as_json(container))
}

pub fn list(containers: &[Container], args: &List) -> io::Result<()> {
    if args.quiet {
        return containers.iter().try_for_each(|container| writeln!(io::stdout(), "{}", container.id()));
    }
    if args.format == Format::Json {
        return writeln!(io::stdout(), "{}", containers.iter().map(as_json).collect::<Value>());
    }
    let cells = |container: &Container| {
        let (state, status) = (&container.state, container.status());
        let (bundle, created) = (state.bundle.display().to_string(), state.created.to_rfc3339());
        [
            container.id().into(),
            pid(container, status).to_string(),
            status.to_string(),
            bundle,
            created,
            state.run.box_name.clone(),
        ]
    };
    table::print(["ID", "PID", "STATUS", "BUNDLE", "CREATED", "BOX"], containers.iter().map(cells))
}

pub fn processes(container: &Container, args: &liboci_cli::Ps) -> Result<()> {
    let pids = container.pids()?;
    match args.format.as_str() {
        "json" => return Ok(writeln!(io::stdout(), "{}", json!(pids))?),
        "table" => {}
        other => bail!("--format takes table or json, not {other}"),
    }
    let options = if args.ps_options.is_empty() { &["-ef".to_owned()][..] } else { &args.ps_options };
    let output = Command::new("ps").args(options).stderr(Stdio::inherit()).output().context("cannot run ps")?;
    ensure!(output.status.success(), "ps failed");
    let text = String::from_utf8_lossy(&output.stdout);
    let header = text.lines().next().unwrap_or_default();
    let column = header.split_whitespace().position(|name| name == "PID").context("ps printed no PID column")?;
    let is_member = |line: &&str| {
        line.split_whitespace().nth(column).and_then(|pid| pid.parse().ok()).is_some_and(|pid| pids.contains(&pid))
    };
    for line in [header].into_iter().chain(text.lines().filter(is_member)) {
        writeln!(io::stdout(), "{}", config::printable(line))?;
    }
    Ok(())
}

pub fn features() -> io::Result<()> {
    let words = |text: &'static str| text.split_whitespace().collect::<Vec<_>>();
    let prefixed = |prefix: &str, text| words(text).iter().map(|word| format!("{prefix}{word}")).collect::<Vec<_>>();
    let features = json!({
        "ociVersionMin": "1.0.0",
        "ociVersionMax": OCI_VERSION,
        "hooks": words("prestart createRuntime createContainer poststart poststop"),
        "mountOptions": words(
            "async atime bind defaults dev diratime dirsync exec mand noatime nodev nodiratime noexec nomand norelatime \
             nostrictatime nosuid private rbind relatime remount ro rprivate rro rrw rshared rslave runbindable rw shared \
             slave strictatime suid sync unbindable"
        ),
        "linux": {
            "namespaces": words("cgroup ipc mount network pid time user uts"),
            "cgroup": {"v1": true, "v2": true, "systemd": true, "systemdUser": true, "rdma": false},
            "seccomp": {
                "enabled": true,
                "actions": prefixed("SCMP_ACT_", "ALLOW ERRNO KILL KILL_PROCESS KILL_THREAD LOG TRACE TRAP"),
                "operators": prefixed("SCMP_CMP_", "EQ GE GT LE LT MASKED_EQ NE"),
            },
            "apparmor": {"enabled": true},
            "selinux": {"enabled": true},
            "intelRdt": {"enabled": false},
        },
        "annotations": {"io.agent-box.version": env!("CARGO_PKG_VERSION")},
        "potentiallyUnsafeConfigAnnotations": [shim::BOX_ANNOTATION],
    });
    writeln!(io::stdout(), "{features:#}")
}
