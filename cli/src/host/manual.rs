//! Man pages and shell completions, from the command line's own definition.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::machine::RUNTIME;

pub fn write(share: &Path) -> Result<()> {
    let folder = |name: &str| {
        let folder = share.join(name);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display())).map(|()| folder)
    };
    let whole = crate::Cli::command().version(env!("CARGO_PKG_VERSION"));
    clap_mangen::generate_to(whole.clone(), folder("man/man1")?).context("cannot write the man pages")?;

    // The generators would offer hidden commands too.
    let mut shown = Command::new(RUNTIME)
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments().filter(|argument| !argument.is_hide_set()))
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()));
    for (shell, place, name) in [
        (Shell::Bash, "bash-completion/completions", "agent-box"),
        (Shell::Zsh, "zsh/site-functions", "_agent-box"),
        (Shell::Fish, "fish/vendor_completions.d", "agent-box.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut shown, RUNTIME, &mut script);
        fs::write(folder(place)?.join(name), script).with_context(|| format!("cannot write {place}/{name}"))?;
    }
    Ok(())
}
