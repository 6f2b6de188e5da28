//! The files of a run: streams, each with one writer and one chain, in numbered segments.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Changes of authority, heartbeats and gaps.
    Control,
    /// Network decisions and their spans: the only stream that the supervisor writes.
    Decisions,
    /// What a workload can cause at will, other than decisions.
    Activity,
    /// The workload's stdout and stderr.
    Output,
    /// The agent's own signals.
    Agent,
}

impl Stream {
    pub const ALL: [Self; 5] = [Self::Control, Self::Decisions, Self::Activity, Self::Output, Self::Agent];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Decisions => "decisions",
            Self::Activity => "activity",
            Self::Output => "output",
            Self::Agent => "agent",
        }
    }

    /// What stands between the run and the number in a record's id.
    pub(crate) fn id_infix(self) -> &'static str {
        match self {
            Self::Control => "-c",
            Self::Decisions => "-",
            Self::Activity => "-a",
            Self::Output => "-o",
            Self::Agent => "-s",
        }
    }

    /// Segments are numbered from 1.
    pub fn path(self, run_dir: &Path, number: u32) -> PathBuf {
        run_dir.join(format!("records-{}-{number:06}.jsonl", self.as_str()))
    }

    pub(crate) fn create(self, run_dir: &Path, number: u32) -> io::Result<File> {
        let path = self.path(run_dir, number);
        File::options().append(true).create(true).mode(0o600).open(&path).map_err(about("write", &path))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub stream: Stream,
    pub number: u32,
    pub path: PathBuf,
}

impl Segment {
    pub(crate) fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (stream, number) = name.strip_prefix("records-")?.strip_suffix(".jsonl")?.split_once('-')?;
        let (stream, number) = (Stream::ALL.into_iter().find(|it| it.as_str() == stream)?, number.parse().ok()?);
        (number > 0 && stream.path(path.parent()?, number) == path).then(|| Self {
            stream,
            number,
            path: path.to_owned(),
        })
    }
}

/// By stream, oldest first. Retention may remove one at any time.
pub fn segments(run_dir: &Path) -> io::Result<Vec<Segment>> {
    let mut segments: Vec<Segment> = sorted_children(run_dir)?.iter().filter_map(|path| Segment::at(path)).collect();
    segments.sort();
    Ok(segments)
}

/// Locks a run's folder, unless another writer has it. Outwaits [`is_live`], which shares the lock for a moment.
pub(crate) fn take_over(run_dir: &Path) -> io::Result<File> {
    let folder = File::open(run_dir)?;
    folder.try_lock_shared()?;
    let began = Instant::now();
    loop {
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) if began.elapsed() < Duration::from_secs(1) => {
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return Ok(result.map(|()| folder)?),
        }
    }
}

/// Whether the run's keeper or supervisor may still write. The one locks the folder, the other its segment.
pub fn is_live(run_dir: &Path) -> bool {
    let is_locked = |path: &Path| {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    };
    is_locked(run_dir)
        || segments(run_dir).is_ok_and(|all| all.iter().any(|it| it.stream == Stream::Decisions && is_locked(&it.path)))
}

/// The folder that holds `runs/RUN`.
pub(crate) fn box_of(run_dir: &Path) -> &Path {
    run_dir.ancestors().nth(2).unwrap_or(run_dir)
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn sorted_children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children: Vec<PathBuf> = match fs::read_dir(folder) {
        Ok(children) => children.map(|child| Ok(child?.path())).collect::<io::Result<_>>()?,
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
        Err(error) => return Err(about("read", folder)(error)),
    };
    children.sort();
    Ok(children)
}

/// Turns the absence of a file into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn about(verb: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}
