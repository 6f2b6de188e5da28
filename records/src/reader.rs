//! Streams the records of a box or a run from its folder.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{fmt, vec};

use crate::entry::{self, Entry};

/// What a journal yields.
#[derive(Debug)]
pub enum Item {
    Entry(Box<Entry>),
    Damage(Damage),
}

/// A line that holds no readable record.
#[derive(Debug)]
pub struct Damage {
    pub file: PathBuf,
    /// From 1.
    pub line: u64,
    pub kind: DamageKind,
}

#[derive(Debug, PartialEq, Eq)]
pub enum DamageKind {
    /// It stops short, as after a crash or on a full disk.
    Torn,
    Corrupt(String),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: ", self.file.display(), self.line)?;
        match &self.kind {
            DamageKind::Torn => f.write_str("the line is torn: its write was cut short"),
            DamageKind::Corrupt(why) => write!(f, "the line is corrupt: {why}"),
        }
    }
}

/// Yields records run by run, oldest first. After its end, [`Self::refresh`] queues what was written since.
pub struct Reader {
    folder: Folder,
    following: bool,
    positions: BTreeMap<PathBuf, Position>,
    queue: VecDeque<PathBuf>,
    current: Option<(PathBuf, BufReader<File>)>,
    line: Vec<u8>,
    entries: vec::IntoIter<Entry>,
}

enum Folder {
    Box(PathBuf),
    Run(PathBuf),
}

#[derive(Clone, Copy, Default)]
struct Position {
    offset: u64,
    line: u64,
}

impl Reader {
    /// Reads `box_dir/runs/*/records*.jsonl`. A box that never ran has no records.
    pub fn of_box(box_dir: &Path) -> io::Result<Self> {
        Self::new(Folder::Box(box_dir.join("runs")))
    }

    pub fn of_run(run_dir: &Path) -> io::Result<Self> {
        Self::new(Folder::Run(run_dir.to_owned()))
    }

    /// Leaves a file's unfinished last line for a later [`Self::refresh`], instead of reporting it as torn.
    pub fn following(self, following: bool) -> Self {
        Self { following, ..self }
    }

    /// Queues every file that is new or has grown.
    pub fn refresh(&mut self) -> io::Result<()> {
        let runs = match &self.folder {
            Folder::Box(runs) => sorted_children(runs)?,
            Folder::Run(run) => vec![run.clone()],
        };
        for run in runs {
            for file in sorted_children(&run)?.into_iter().filter(|file| is_journal(file)) {
                let read = self.positions.get(&file).map_or(0, |position| position.offset);
                if fs::metadata(&file).map_err(|error| about(&file, error))?.len() > read {
                    self.queue.push_back(file);
                }
            }
        }
        Ok(())
    }

    fn new(folder: Folder) -> io::Result<Self> {
        let mut reader = Self {
            folder,
            following: false,
            positions: BTreeMap::new(),
            queue: VecDeque::new(),
            current: None,
            line: Vec::new(),
            entries: vec::IntoIter::default(),
        };
        reader.refresh()?;
        Ok(reader)
    }

    fn read(&mut self) -> io::Result<Option<Item>> {
        loop {
            if let Some(entry) = self.entries.next() {
                return Ok(Some(Item::Entry(Box::new(entry))));
            }
            let Some((path, file)) = &mut self.current else {
                let Some(path) = self.queue.pop_front() else { return Ok(None) };
                let mut file = File::open(&path).map_err(|error| about(&path, error))?;
                file.seek(SeekFrom::Start(self.positions.get(&path).map_or(0, |position| position.offset)))?;
                self.current = Some((path, BufReader::with_capacity(64 * 1024, file)));
                continue;
            };
            self.line.clear();
            let length = file.read_until(b'\n', &mut self.line).map_err(|error| about(path, error))?;
            let is_finished = self.line.pop_if(|last| *last == b'\n').is_some();
            if length == 0 || (self.following && !is_finished) {
                self.current = None;
                continue;
            }
            let position = self.positions.entry(path.clone()).or_default();
            position.offset += length as u64;
            position.line += 1;
            match entry::parse_line(&self.line) {
                Ok(entries) => self.entries = entries.into_iter(),
                Err(error) => {
                    let kind = if error.is_eof() { DamageKind::Torn } else { DamageKind::Corrupt(error.to_string()) };
                    let damage = Damage { file: path.clone(), line: position.line, kind };
                    if !is_finished {
                        // A live writer may yet add the rest, which is no line of its own.
                        self.current = None;
                    }
                    return Ok(Some(Item::Damage(damage)));
                }
            }
        }
    }
}

impl Iterator for Reader {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.current = None).transpose()
    }
}

pub(crate) fn is_journal(file: &Path) -> bool {
    let name = file.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with("records") && name.ends_with(".jsonl"))
}

pub(crate) fn sorted_children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut children: Vec<PathBuf> = match fs::read_dir(folder) {
        Ok(children) => children.map(|child| Ok(child?.path())).collect::<io::Result<_>>()?,
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
        Err(error) => return Err(about(folder, error)),
    };
    children.sort();
    Ok(children)
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}
