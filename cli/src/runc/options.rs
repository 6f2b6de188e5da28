//! The flags that come before the command, and runc's way of reporting an error.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use config::BoxName;
use keeper::Paths;
use shim::Runtime;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options for engines")]
pub struct Options {
    /// The box of a new container, whatever its annotation says
    #[arg(long = "box", value_name = "NAME", overrides_with = "box_name")]
    box_name: Option<BoxName>,
    /// The folder that holds the state of containers
    #[arg(long, value_name = "DIR", overrides_with = "root")]
    root: Option<PathBuf>,
    /// Write errors to this file as well as to stderr
    #[arg(long, value_name = "FILE", overrides_with = "log")]
    log: Option<PathBuf>,
    /// The format of that file
    #[arg(long, value_name = "FORMAT", default_value = "text", overrides_with = "log_format")]
    log_format: LogFormat,
    /// Have systemd make cgroups, from paths of the form slice:prefix:name
    #[arg(long, overrides_with = "systemd_cgroup")]
    systemd_cgroup: bool,
    /// Use no Landlock newer than this version, as an older kernel would
    #[arg(long, value_name = "VERSION")]
    landlock_abi: Option<u8>,
    /// Accepted as runc does; there is no debug log
    #[arg(long, hide = true)]
    debug: bool,
    /// Accepted as runc does; the user namespace decides
    #[arg(long, hide = true)]
    rootless: Option<String>,
}

impl Options {
    pub fn runtime(&self) -> Result<Runtime> {
        let paths = Paths::discover()?;
        let root = match (&self.root, std::env::var_os("XDG_RUNTIME_DIR")) {
            (Some(root), _) => std::path::absolute(root)?,
            (None, Some(folder)) if paths.rootless => PathBuf::from(folder).join("agent-box"),
            (None, _) => paths.running.with_file_name("containers"),
        };
        let (box_name, landlock_abi) = (self.box_name.clone(), self.landlock_abi.map(i32::from));
        Ok(Runtime { root, paths, systemd_cgroup: self.systemd_cgroup, box_name, landlock_abi })
    }

    /// Engines show their user the last error in the log.
    pub fn report(&self, error: &anyhow::Error) {
        // Some libraries' errors repeat their causes.
        let add = |text: String, cause: String| if text.contains(&cause) { text } else { format!("{text}: {cause}") };
        let message = config::printable(&error.chain().map(ToString::to_string).fold("agent-box".into(), add));
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let line = match self.log_format {
            LogFormat::Text => format!("time={time:?} level=error msg={message:?}\n"),
            LogFormat::Json => format!("{}\n", serde_json::json!({"level": "error", "msg": message, "time": time})),
        };
        // There is nowhere left to report that either cannot be written.
        if let Some(path) = &self.log {
            let _ =
                File::options().create(true).append(true).open(path).and_then(|mut log| log.write_all(line.as_bytes()));
        }
        let _ = writeln!(io::stderr(), "{message}");
    }
}
