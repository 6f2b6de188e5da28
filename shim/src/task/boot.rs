//! The ways in which containerd runs the shim: `start`, `delete` and `-info`. `start` runs it once more, to serve.
//!
//! containerd-shim's own `run` offers only version 3 of the task API, which containerd 1.x does not know. Version 2 has
//! the same messages, and with it containerd starts a shim for each of a pod's containers.

use std::io::{self, Read, Write};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use containerd_shim::bootstrap::{BootstrapParams, BootstrapResult};
use containerd_shim::protos::protobuf::Message;
use containerd_shim::protos::protobuf::well_known_types::any::Any;
use containerd_shim::protos::types::introspection::RuntimeInfo;
use containerd_shim::protos::{create_task, ttrpc};
use containerd_shim::{Flags, StartOpts, util};
use keeper::Paths;

use super::events::Events;
use super::reaper::{Exit, Reaper};
use super::service::Service;
use super::{binary, rootfs};
use crate::Runtime;

const RUNTIME_TYPE: &str = "io.containerd.agent-box.v1";
const TTRPC_ADDRESS: &str = "TTRPC_ADDRESS";

pub fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    log::error!("{error:#}");
    let _ = writeln!(io::stderr(), "agent-box: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    // Every `exec` brings the container's variables, those of `env://` among them.
    crate::spec::expect_secrets()?;
    let flags = containerd_shim::parse(&env::args_os().skip(1).collect::<Vec<_>>())?;
    let reply = match flags.action.as_str() {
        _ if flags.version => format!("containerd-shim-agent-box-v1 version {}\n", env!("CARGO_PKG_VERSION")).into(),
        _ if flags.info => info()?,
        _ if flags.namespace.is_empty() || flags.id.is_empty() => {
            bail!("only containerd runs this program: give your engine `--runtime {RUNTIME_TYPE}`")
        }
        "start" => start(&flags)?,
        "delete" => delete(&flags)?,
        "serve" => return serve(flags),
        other => bail!("the shim has no action {other:?}"),
    };
    io::stdout().write_all(&reply)?;
    Ok(io::stdout().flush()?)
}

fn info() -> Result<Vec<u8>> {
    let type_url = "types.containerd.io/opencontainers/runtime-spec/1/features/Features".into();
    let features = Some(Any { type_url, value: binary::features()?, ..Default::default() }).into();
    Ok(RuntimeInfo { name: RUNTIME_TYPE.into(), features, ..Default::default() }.write_to_bytes()?)
}

/// The server gets its socket already listening, so containerd need not wait for it to be ready.
fn start(flags: &Flags) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    // containerd sends these from 2.3 on.
    let params = BootstrapParams::parse_from_bytes(&input).ok().filter(|params| params.instance_id == flags.id);
    let wants_message = params.is_some();
    let options = params.map(StartOpts::from).unwrap_or_else(|| StartOpts {
        address: flags.address.clone(),
        namespace: flags.namespace.clone(),
        ttrpc_address: env::var(TTRPC_ADDRESS).unwrap_or_default(),
        ..Default::default()
    });
    let address = options.socket_address(&flags.id);
    let listener = listen(socket_path(&address)).with_context(|| format!("cannot listen on {address}"))?;
    util::write_address(&address)?;
    let server = Command::new(env::current_exe()?)
        .args(["-namespace", &flags.namespace, "-id", &flags.id, "-address", &options.address])
        .args(["-socket", &address, "serve"])
        .env(TTRPC_ADDRESS, &options.ttrpc_address)
        .stdin(OwnedFd::from(listener))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot start the shim")?;
    // A rootless containerd may have no right to this.
    let _ = containerd_shim::cgroup::adjust_oom_score(server.id());
    if !wants_message {
        return Ok(address.into());
    }
    Ok(BootstrapResult { version: 2, address, protocol: "ttrpc".into(), ..Default::default() }.write_to_bytes()?)
}

fn socket_path(address: &str) -> &Path {
    Path::new(address.trim_start_matches("unix://"))
}

fn listen(path: &Path) -> Result<UnixListener> {
    ensure!(UnixStream::connect(path).is_err(), "a shim already serves this task");
    Paths::create_private(path.parent().context("the socket has no folder")?)?;
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    rustix::fs::chmod(path, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
    Ok(listener)
}

/// Removes whatever a shim has left. containerd asks for this after a shim's orderly end too.
fn delete(flags: &Flags) -> Result<Vec<u8>> {
    let bundle = if flags.bundle.is_empty() { env::current_dir()? } else { PathBuf::from(&flags.bundle) };
    let bundle = fs::canonicalize(&bundle).unwrap_or(bundle);
    let runtime = runtime(&flags.namespace)?;
    // Another containerd may have a task of this name.
    let container = runtime.container(&flags.id).ok().filter(|container| container.state.bundle == bundle);
    let pid = container.as_ref().and_then(|container| container.state.pids).map_or(0, |pids| pids.workload.pid);
    let destroyed = container.map_or(Ok(()), |container| container.destroy());
    rootfs::unmount(&bundle);
    if let Ok(address) = fs::read_to_string(bundle.join("address")) {
        let _ = fs::remove_file(socket_path(&address));
    }
    runtime.remove_forgotten();
    destroyed?;
    Ok(Exit::now(pid, 128 + libc::SIGKILL).deleted().write_to_bytes()?)
}

fn serve(flags: Flags) -> Result<()> {
    containerd_shim::logger::init(false, "warn", &flags.namespace, &flags.id)?;
    let listener = rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?;
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    let reaper = Reaper::new()?;
    let service = Arc::new(Service {
        runtime: runtime(&flags.namespace)?,
        events: Events::start(env::var(TTRPC_ADDRESS)?, flags.namespace.clone())?,
        socket: socket_path(&flags.socket).into(),
        namespace: flags.namespace,
        task: Arc::default(),
    });
    let methods = create_task(service.clone()).into_iter().map(|(path, method)| (path.replace(".v3.", ".v2."), method));
    let mut server = ttrpc::Server::new().add_listener(listener.into_raw_fd())?.register_service(methods.collect());
    server.start()?;
    reaper.run(|exit| service.reaped(exit));
    Ok(())
}

fn runtime(namespace: &str) -> Result<Runtime> {
    let paths = Paths::discover()?;
    let root = paths.running.with_file_name("containerd").join(namespace);
    // Only `create` reads the last three, and the program does that.
    Ok(Runtime { root, paths, systemd_cgroup: false, box_name: None, landlock_abi: None })
}
