//! `agent-box proposals`, `approve` and `reject`.

mod answer;
mod list;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use config::{BoxName, Policy};
use keeper::proposals::{Case, Docket, Filed, Review};
use keeper::{Definition, Paths};

/// How long a keeper may take to answer.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the rules that agents have asked for, and what each would change
    Proposals {
        /// Only this box's
        #[arg(value_name = "BOX")]
        name: Option<BoxName>,
        /// Print a JSON list
        #[arg(long)]
        json: bool,
    },
    /// Apply a proposal as it was shown, to its run or to policy.yaml
    Approve {
        /// As `proposals` shows it. It changes when the proposal's effect does
        id: String,
        /// Write the rules to the box's policy.yaml, for every run
        #[arg(long)]
        file: bool,
    },
    /// Turn a proposal down, or take back its approval for a run
    Reject {
        /// As `proposals` shows it
        id: String,
        /// The agent reads this
        reason: String,
    },
}

pub fn run(command: Command, paths: &Paths) -> Result<()> {
    match command {
        Command::Proposals { name, json } => list::run(paths, name.as_ref(), json),
        Command::Approve { id, file } => answer::approve(paths, &id, file),
        Command::Reject { id, reason } => answer::reject(paths, &id, reason),
    }
}

/// A run that has had a proposal.
struct Run {
    name: BoxName,
    id: String,
    folder: PathBuf,
}

impl Run {
    fn all(paths: &Paths) -> Result<Vec<Self>> {
        let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut runs = Vec::new();
        for box_dir in records::sorted_children(&paths.journals())? {
            let Ok(name) = name_of(&box_dir).parse::<BoxName>() else { continue };
            let folders = records::sorted_children(&box_dir.join("runs"))?;
            let folders = folders.into_iter().filter(|folder| folder.join(Docket::NAME).exists());
            runs.extend(folders.map(|folder| Self { name: name.clone(), id: name_of(&folder), folder }));
        }
        Ok(runs)
    }

    fn is_live(&self) -> bool {
        records::is_live(&self.folder)
    }

    fn docket(&self) -> Result<Docket> {
        Ok(Docket::read(&self.folder)?.unwrap_or_default())
    }

    /// Waits until the keeper has `done` something or is gone. False if it took too long.
    fn wait(&self, done: impl Fn() -> Result<bool>) -> Result<bool> {
        let start = Instant::now();
        while !done()? && self.is_live() {
            if start.elapsed() > PATIENCE {
                return Ok(false);
            }
            sleep(Duration::from_millis(20));
        }
        Ok(true)
    }
}

/// What a case would do to the box's `policy.yaml`, which holds `text`, and the file's new text.
fn review_for_file(paths: &Paths, definition: &Definition, text: &str, case: &Case) -> Result<(Review, String)> {
    anyhow::ensure!(!case.proposal.is_in(&Policy::parse(text)?), "the file has these rules already");
    let (review, text, policy) = Review::of(&case.proposal, text, &definition.config, paths)?;
    anyhow::ensure!(review.adds_something, "the file allows this already");
    definition.check(&policy)?;
    Ok((review, text))
}
