//! Where the user's engine will look for boxes and secrets.

use std::env;

use anyhow::{Result, bail, ensure};
use keeper::Paths;

#[derive(clap::Args)]
pub struct Place {
    /// Use ~/.config/agent-box, which only your own rootless engine reads
    #[arg(id = "own-engine", long = "rootless", global = true)]
    rootless: bool,
}

impl Place {
    /// An ordinary Docker runs the runtime as root, whoever asks. So a user's home is taken unasked only where Podman
    /// is the one engine. `words` are this command's arguments, for the `sudo` command that is named otherwise.
    pub fn paths(&self, words: &str) -> Result<Paths> {
        let paths = Paths::discover()?;
        ensure!(paths.rootless || !self.rootless, "--rootless is for a user's own engine: run this without sudo");
        if !paths.rootless || self.rootless || (is_installed("podman") && !is_installed("docker")) {
            return Ok(paths);
        }
        bail!(
            "Docker reads {}, which is root's. Run `sudo agent-box {words}`, or add --rootless for a rootless engine",
            Paths::system().config.display()
        )
    }

    /// How the user types `agent-box WORDS` to work in the same place again.
    pub fn command(&self, words: &str) -> String {
        let flag = if self.rootless { " --rootless" } else { "" };
        format!("{}agent-box {words}{flag}", self.sudo())
    }

    /// `sudo `, if that is how this command was run.
    pub fn sudo(&self) -> &'static str {
        if env::var_os("SUDO_USER").is_some() && nix::unistd::geteuid().is_root() { "sudo " } else { "" }
    }
}

fn is_installed(program: &str) -> bool {
    env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|folder| folder.join(program).is_file()))
}
