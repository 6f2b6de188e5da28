//! runc's command line, which is how Docker and Podman drive a runtime.

mod describe;
mod events;
mod exec;
mod options;
mod update;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use liboci_cli as oci;
pub use options::Options;
use rustix::process::Signal;
use shim::foreground::Foreground;
use shim::{CreateOptions, ProcessOptions, Runtime};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a container, and wait for `start`
    Create(oci::Create),
    /// Lock a created container down and run its command
    Start(oci::Start),
    /// Create and start a container
    Run(oci::Run),
    /// Run another command in a container, under the same lockdown
    Exec(oci::Exec),
    /// Print a container's state
    State(oci::State),
    /// Send a container a signal
    Kill(Kill),
    /// Remove a container
    Delete(oci::Delete),
    /// Freeze a container's processes
    Pause(oci::Pause),
    /// Thaw a container's processes
    Resume(oci::Resume),
    /// Change a container's limits
    Update(oci::Update),
    /// List a container's processes
    Ps(oci::Ps),
    /// Print a container's resource use and out-of-memory kills
    Events(events::Args),
    /// List the containers under --root
    List(List),
    /// Print what this runtime supports
    Features,
    #[command(hide = true, alias = "restore", disable_help_flag = true)]
    Checkpoint {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Kill {
    /// Signal every process, not only the first
    #[arg(short, long)]
    all: bool,
    container_id: String,
    /// A name or a number
    #[arg(default_value = "SIGTERM", value_parser = parse_signal)]
    signal: Signal,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct List {
    #[arg(short, long, default_value = "table")]
    format: Format,
    /// Print only ids
    #[arg(short, long)]
    quiet: bool,
}

pub fn run(command: Command, options: &Options) -> Result<ExitCode> {
    let runtime = options.runtime()?;
    match command {
        Command::Create(args) => {
            let process = attachment(args.console_socket, args.pid_file, args.preserve_fds, true);
            runtime.create(&CreateOptions {
                id: args.container_id,
                bundle: args.bundle,
                no_pivot: args.no_pivot,
                process,
            })?;
        }
        Command::Start(args) => runtime.container(&args.container_id)?.start()?,
        Command::Run(args) => return create_and_start(&runtime, args),
        Command::Exec(args) => return exec::run(&runtime, args),
        Command::State(args) => describe::state(&runtime.container(&args.container_id)?)?,
        Command::Kill(args) => runtime.container(&args.container_id)?.kill(args.signal, args.all)?,
        Command::Delete(args) => runtime.delete(&args.container_id, args.force)?,
        Command::Pause(args) => runtime.container(&args.container_id)?.pause()?,
        Command::Resume(args) => runtime.container(&args.container_id)?.resume()?,
        Command::Update(args) => runtime.container(&args.container_id)?.update(update::limits(&args)?)?,
        Command::Ps(args) => describe::processes(&runtime.container(&args.container_id)?, &args)?,
        Command::Events(args) => events::run(&runtime, &args)?,
        Command::List(args) => describe::list(&runtime.containers()?, &args)?,
        Command::Features => describe::features()?,
        Command::Checkpoint { .. } => {
            bail!(
                "a box cannot be checkpointed or restored: its connections, CA and placeholders last only for one run"
            )
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn attachment(
    console_socket: Option<PathBuf>,
    pid_file: Option<PathBuf>,
    preserve_fds: i32,
    detach: bool,
) -> ProcessOptions {
    ProcessOptions { console_socket, pid_file, preserve_fds: preserve_fds.max(0), detach }
}

fn create_and_start(runtime: &Runtime, args: oci::Run) -> Result<ExitCode> {
    let foreground = (!args.detach).then(Foreground::new).transpose()?;
    let process = attachment(args.console_socket, args.pid_file, args.preserve_fds, args.detach);
    let options = CreateOptions { id: args.container_id, bundle: args.bundle, no_pivot: args.no_pivot, process };
    let (container, launched) = runtime.create(&options)?;
    let code = match (container.start(), foreground) {
        (Ok(()), None) => return Ok(ExitCode::SUCCESS),
        (Ok(()), Some(foreground)) => foreground.wait(launched),
        (Err(error), _) => Err(error),
    };
    let removed = if args.keep { Ok(()) } else { container.destroy() };
    code.and_then(|code| removed.map(|()| code.into()))
}

fn parse_signal(text: &str) -> Result<Signal> {
    let name = text.to_uppercase();
    let by_name = || format!("SIG{}", name.trim_start_matches("SIG")).parse::<nix::sys::signal::Signal>().ok();
    let number = text.parse().ok().or_else(|| by_name().map(|signal| signal as i32));
    number.and_then(shim::signal).context("not a signal")
}
