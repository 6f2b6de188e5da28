//! A run at a glance.

use std::io;
use std::path::Path;

use crate::event::Verdict;
use crate::reader::{Item, Reader};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The hash of the policy in the latest record that names one.
    pub policy: Option<String>,
    /// Connections and requests that were let through, under audit too.
    pub allowed: u64,
    pub denied: u64,
}

/// Counts the readable records of the run in `run_dir`.
pub fn summarise(run_dir: &Path) -> io::Result<Summary> {
    let mut summary = Summary::default();
    for item in Reader::of_run(run_dir)? {
        let Item::Entry(entry) = item? else { continue };
        match entry.verdict {
            Some(Verdict::Allowed | Verdict::Audited) => summary.allowed += 1,
            Some(Verdict::Denied) => summary.denied += 1,
            Some(Verdict::Failed) | None => {}
        }
        summary.policy = entry.policy.or(summary.policy);
    }
    Ok(summary)
}
