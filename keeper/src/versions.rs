//! Each policy that a box has run under, kept by its hash beside the journal.

use std::io::Write;

use anyhow::{Context, Result};

use crate::Paths;

pub fn keep(paths: &Paths, box_name: &str, hash: &str, text: &str) -> Result<()> {
    let path = paths.policy_version(box_name, hash);
    // A power cut can leave one empty.
    if path.metadata().is_ok_and(|kept| kept.len() == text.len() as u64) {
        return Ok(());
    }
    let write = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        Paths::create_private(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
