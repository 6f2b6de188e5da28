//! The workload of the doctor's box: it looks at the fence from inside.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::host::http;

/// No resolver knows a name under `.invalid`, and the box asks none about a name that it denies.
pub const HOST: &str = "doctor.agent-box.invalid";
/// Its mode lets anyone write it, and no rule does.
pub const CANARY: &str = "/canary";

#[derive(clap::Args)]
pub struct Args {
    /// The network namespace that the box was started in
    outer_network: String,
    /// Root is already an unprivileged user
    #[arg(long)]
    rootless: bool,
}

pub fn network() -> Result<String> {
    Ok(fs::read_link("/proc/self/ns/net")?.display().to_string())
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(network()? != args.outer_network, "the workload is in the machine's network");
    ensure!(fs::read_to_string("/proc/net/route")?.lines().count() <= 1, "the workload has a route");
    ensure!(args.rootless || !nix::unistd::geteuid().is_root(), "the workload is root");
    let status = fs::read_to_string("/proc/self/status")?;
    for (field, wanted) in [("CapPrm:", 0), ("CapBnd:", 0), ("NoNewPrivs:", 1), ("Seccomp:", 2)] {
        let found = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(field)?.trim(), 16).ok());
        ensure!(found == Some(wanted), "the workload's {field} is not {wanted}");
    }
    let written = File::options().write(true).open(CANARY);
    ensure!(written.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied), "Landlock did not stop a write");

    let stream = TcpStream::connect((HOST, 80)).context("the workload cannot reach the supervisor")?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let (status, _) = http::get(stream, HOST, "/").context("the supervisor did not answer")?;
    ensure!(status == 403, "a request that no rule allows got status {status}");
    Ok(())
}
