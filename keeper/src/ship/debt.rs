//! What a run still owes a courier's target. The file exists until all of the run is shipped or has its gap.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use records::{Cursor, Stream};
use serde::{Deserialize, Serialize};

/// The box's own streams come first, so that nothing of the workload's holds them up.
pub const STREAMS: [Stream; 5] = [Stream::Control, Stream::Activity, Stream::Decisions, Stream::Output, Stream::Agent];

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    /// In the order of [`STREAMS`].
    pub cursors: [Cursor; STREAMS.len()],
    /// What will never arrive, and has no gap record yet.
    pub loss: Option<Loss>,
}

#[derive(Serialize, Deserialize)]
pub struct Loss {
    pub count: u64,
    /// Of the first of them.
    pub reason: String,
    pub unix_millis: u64,
}

pub struct Debt {
    pub run: String,
    pub account: Account,
    path: PathBuf,
    /// Locked.
    file: File,
}

impl Debt {
    /// None if another process has it, or has paid it.
    pub fn open(folder: &Path, run: &str, is_new: bool) -> io::Result<Option<Self>> {
        let path = folder.join(run);
        let mut file = match File::options().read(true).write(true).create(is_new).mode(0o600).open(&path) {
            Err(error) if !is_new && error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        if file.try_lock().is_err() || file.metadata()?.nlink() == 0 {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // After a power cut it may hold anything. Starting again loses nothing.
        let account = Account::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).unwrap_or_default();
        Ok(Some(Self { run: run.into(), account, path, file }))
    }

    /// The runs that have a debt in `folder`, oldest first.
    pub fn list(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut runs: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        runs.sort();
        runs
    }

    pub fn lose(&mut self, count: u64, reason: &str) {
        let unix_millis = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        self.account.loss.get_or_insert_with(|| Loss { count: 0, reason: reason.into(), unix_millis }).count += count;
    }

    /// Overwrites in place: what follows the account is not read. If that fails, records are only sent twice.
    pub fn save(&self) {
        let _ = serde_json::to_vec(&self.account).map(|bytes| self.file.write_all_at(&bytes, 0));
    }

    /// Forgets a run that is all shipped, unless a gap is still to be written.
    pub fn close(&self) {
        if self.account.loss.is_none() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
