//! `exec`. The flags that ask for another user, label or capability are accepted and change nothing.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use oci_spec::runtime::Process;
use shim::Runtime;
use shim::foreground::Foreground;

pub fn run(runtime: &Runtime, args: liboci_cli::Exec) -> Result<ExitCode> {
    ensure!(args.cgroup.is_none(), "every process of a box shares one cgroup: drop --cgroup");
    let container = runtime.container(&args.container_id)?;
    let describe = |mut process: Process| {
        if let Some(path) = &args.process {
            let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
            return read().with_context(|| format!("cannot read {}", path.display()));
        }
        process.set_args(Some(args.command.clone())).set_terminal(Some(args.tty));
        if let Some(cwd) = &args.cwd {
            process.set_cwd(cwd.clone());
        }
        process
            .env_mut()
            .get_or_insert_default()
            .extend(args.env.iter().map(|(name, value)| format!("{name}={value}")));
        Ok(process)
    };
    let foreground = (!args.detach).then(Foreground::new).transpose()?;
    let options = super::attachment(args.console_socket.clone(), args.pid_file.clone(), args.preserve_fds, args.detach);
    let launched = runtime.exec(&container, describe, &options)?;
    Ok(foreground.map_or(Ok(0), |foreground| foreground.wait(launched))?.into())
}
