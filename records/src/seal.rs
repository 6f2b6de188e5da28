//! The host's key, and the files that it signs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use crate::decision::RunInfo;
use crate::stream::{Stream, about, box_of, if_present};
use crate::writer::Progress;

const KEY: &str = "signing.key";

pub struct Key(Ed25519KeyPair);

/// An Ed25519 public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 32]);

impl Key {
    /// The key in agent-box's `data` folder, which no box may mount.
    pub fn read(data: &Path) -> io::Result<Self> {
        let path = data.join(KEY);
        let bad = |_| io::Error::other("it is not a key of 32 bytes; restore it, or remove it to start a new one");
        let pair = fs::read(&path).and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).map_err(bad));
        pair.map(Self).map_err(about("read", &path))
    }

    pub fn read_or_create(data: &Path) -> io::Result<Self> {
        if let Some(key) = if_present(Self::read(data))? {
            return Ok(key);
        }
        let create = || {
            let (mut seed, mut file) = ([0; 32], NamedTempFile::new_in(data)?);
            aws_lc_rs::rand::fill(&mut seed).map_err(|_| io::Error::other("there is no randomness"))?;
            file.write_all(&seed)?;
            file.as_file().sync_all()?;
            match file.persist_noclobber(data.join(KEY)) {
                Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
                _ => File::open(data)?.sync_all(),
            }
        };
        create().map_err(about("write", &data.join(KEY)))?;
        Self::read(data)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    pub(crate) fn sign(&self, statement: &impl Serialize) -> Signed {
        let statement = serde_json::value::to_raw_value(statement).expect("a statement is plain data");
        Signed { signature: hex::encode(self.0.sign(statement.get().as_bytes())), statement }
    }
}

/// A statement in JSON, with the signature of its text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Signed {
    pub statement: Box<RawValue>,
    pub signature: String,
}

impl Signed {
    /// `InvalidData` unless `key`, if given, signed the file's statement.
    pub fn read<T: DeserializeOwned>(path: &Path, key: Option<PublicKey>) -> io::Result<Option<T>> {
        let Some(bytes) = if_present(fs::read(path)).map_err(about("read", path))? else { return Ok(None) };
        let open = |signed: Self| {
            let (text, signature) = (signed.statement.get(), hex::decode(&signed.signature).ok()?);
            let has_signed =
                |key: PublicKey| UnparsedPublicKey::new(&ED25519, key.0).verify(text.as_bytes(), &signature);
            key.map_or(Ok(()), has_signed).ok().and(serde_json::from_str(text).ok())
        };
        let unsigned =
            || io::Error::new(io::ErrorKind::InvalidData, format!("{} is not signed by the key", path.display()));
        serde_json::from_slice(&bytes).ok().and_then(open).map(Some).ok_or_else(unsigned)
    }

    /// Like [`Self::read`], taking what the key did not sign for absent.
    pub fn read_valid<T: DeserializeOwned>(path: &Path, key: &Key) -> io::Result<Option<T>> {
        Self::read(path, Some(key.public()))
            .or_else(|error| if error.kind() == io::ErrorKind::InvalidData { Ok(None) } else { Err(error) })
    }

    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("a statement is plain data") + "\n"
    }

    /// Replaces the file at once. Its writers exclude each other.
    pub fn store(&self, path: &Path, syncs: bool) -> io::Result<()> {
        let draft = path.with_extension("new");
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(self.line().as_bytes())?;
            if syncs {
                file.sync_data()?;
            }
            fs::rename(&draft, path)
        };
        write().map_err(about("write", path))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Open,
    Ended,
    /// A later keeper found it open and abandoned.
    Crashed,
}

pub(crate) type Marks = BTreeMap<Stream, Progress>;

/// A run's latest checkpoint. As each replaces the last, an ended run cannot be cut back to look like a crashed one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Seal {
    #[serde(flatten)]
    pub run: RunInfo,
    /// From 1 in each box, so that a missing run shows.
    pub number: u64,
    pub policy: String,
    pub state: State,
    pub streams: Marks,
    /// The last checkpoint of a writer that crashed. What follows it was signed as it was found.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub before_crash: Marks,
}

impl Seal {
    pub fn path(run_dir: &Path) -> PathBuf {
        run_dir.join("seal.json")
    }
}

/// The newest run of a box.
#[derive(Serialize, Deserialize)]
pub(crate) struct Newest {
    pub box_name: String,
    pub newest: String,
    pub number: u64,
}

impl Newest {
    pub fn path(box_dir: &Path) -> PathBuf {
        box_dir.join("latest")
    }
}

/// A checkpoint that is signed, and not yet on the disk.
pub struct Checkpoint {
    pub(crate) signed: Signed,
    pub(crate) run_dir: PathBuf,
    pub(crate) unsynced: Vec<PathBuf>,
    pub(crate) is_first: bool,
}

impl Checkpoint {
    /// Syncs the records first, or a power cut could leave a signature for what never reached the disk.
    pub fn store(self) -> io::Result<()> {
        let sync = |path: &PathBuf| {
            if_present(File::open(path).and_then(|file| file.sync_data())).map(drop).map_err(about("sync", path))
        };
        self.unsynced.iter().try_for_each(sync)?;
        self.signed.store(&Seal::path(&self.run_dir), true)?;
        // Only now, or a power cut could leave a run that is counted and missing.
        if self.is_first { sync(&Newest::path(box_of(&self.run_dir))) } else { Ok(()) }
    }
}
