//! The two files in a run's private folder through which the keeper and the operator's commands speak.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use config::amend::Proposal;
use records::{Action, Event, attribute};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Review;

/// The keeper writes it, and never reads it back. It exists from the run's first proposal.
#[derive(Default, Serialize, Deserialize)]
pub struct Docket {
    /// Those that are approved are in the order in which they were.
    pub open: Vec<Case>,
    /// Why the last order was not carried out.
    pub trouble: Option<String>,
}

/// A proposal that is pending, or approved for this run only.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub id: String,
    pub(super) number: usize,
    pub program: String,
    pub proposal: Proposal,
    /// Against the policy in force, and absent while that is being worked out. An approved case keeps the one it had.
    pub review: Option<Review>,
    pub is_approved: bool,
}

/// The operator writes it, and the keeper removes it when done.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub verdict: Verdict,
    /// The operator's name.
    pub by: String,
}

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    /// For this run, if the review still has this ticket.
    Approve(String),
    /// The rules are about to be written to `policy.yaml`.
    File,
    Reject(String),
}

impl Order {
    /// The record of its having been carried out.
    pub fn event(&self, case: &Case) -> Event {
        let approval = |scope| Event::new(Action::Approval).with(attribute::SCOPE, scope);
        let event = match &self.verdict {
            Verdict::Approve(_) => approval("run"),
            Verdict::File => approval("file"),
            Verdict::Reject(reason) => Event::new(Action::Rejection).message(reason),
        };
        let keys = Vec::from_iter(case.proposal.keys().map(String::from));
        event.with(attribute::PROPOSAL, &self.id).with(attribute::BY, &self.by).with(attribute::RULES, keys)
    }
}

pub trait Filed: Serialize + DeserializeOwned {
    const NAME: &str;

    fn read(run_dir: &Path) -> Result<Option<Self>> {
        let path = run_dir.join(Self::NAME);
        let parsed = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        parsed.with_context(|| format!("cannot read {}", path.display()))
    }

    /// Readers see all of it or none.
    fn write(&self, run_dir: &Path) -> Result<()> {
        let path = run_dir.join(Self::NAME);
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(run_dir)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn remove(run_dir: &Path) {
        let _ = std::fs::remove_file(run_dir.join(Self::NAME));
    }
}

impl Filed for Docket {
    const NAME: &str = "proposals.json";
}

impl Filed for Order {
    const NAME: &str = "order.json";
}
