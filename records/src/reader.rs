//! Streams the records of a box or a run from its folder.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::entry::{self, Entry};
use crate::stream::{Stream, about, if_present, segments, sorted_children};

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

/// Yields records run by run, oldest first, with a run's streams merged by time. Spans and the agent's own signals are
/// left out. After its end, [`Self::refresh`] queues what was written since.
pub struct Reader {
    folder: Folder,
    following: bool,
    positions: Positions,
    runs: VecDeque<Vec<Lane>>,
}

enum Folder {
    Box(PathBuf),
    Run(PathBuf),
}

type Positions = BTreeMap<PathBuf, Position>;

#[derive(Clone, Copy, Default)]
struct Position {
    offset: u64,
    line: u64,
}

/// What is left to read of one stream.
#[derive(Default)]
struct Lane {
    files: VecDeque<PathBuf>,
    current: Option<(PathBuf, BufReader<File>)>,
    items: VecDeque<Item>,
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
            let mut lanes = BTreeMap::<Stream, Lane>::new();
            for segment in segments(&run)?.into_iter().filter(|segment| segment.stream != Stream::Agent) {
                let read = self.positions.get(&segment.path).map_or(0, |position| position.offset);
                let file = if_present(segment.path.metadata()).map_err(about("read", &segment.path))?;
                if file.is_some_and(|file| file.len() > read) {
                    lanes.entry(segment.stream).or_default().files.push_back(segment.path);
                }
            }
            self.runs.push_back(lanes.into_values().collect());
        }
        Ok(())
    }

    fn new(folder: Folder) -> io::Result<Self> {
        let mut reader = Self { folder, following: false, positions: BTreeMap::new(), runs: VecDeque::new() };
        reader.refresh()?;
        Ok(reader)
    }

    fn read(&mut self) -> io::Result<Option<Item>> {
        while let Some(lanes) = self.runs.front_mut() {
            for lane in lanes.iter_mut() {
                lane.fill(&mut self.positions, self.following).inspect_err(|_| lane.current = None)?;
            }
            lanes.retain(|lane| !lane.items.is_empty());
            let time = |lane: &&mut Lane| match &lane.items[0] {
                Item::Entry(entry) => Some(entry.time),
                Item::Damage(_) => None,
            };
            if let Some(lane) = lanes.iter_mut().min_by_key(time) {
                return Ok(lane.items.pop_front());
            }
            self.runs.pop_front();
        }
        Ok(None)
    }
}

impl Lane {
    /// Reads until there is an item, or no more to read.
    fn fill(&mut self, positions: &mut Positions, following: bool) -> io::Result<()> {
        while self.items.is_empty() {
            let Some((path, file)) = &mut self.current else {
                let Some(path) = self.files.pop_front() else { break };
                if let Some(mut file) = if_present(File::open(&path)).map_err(about("read", &path))? {
                    file.seek(SeekFrom::Start(positions.get(&path).map_or(0, |position| position.offset)))?;
                    self.current = Some((path, BufReader::with_capacity(64 * 1024, file)));
                }
                continue;
            };
            let mut line = Vec::new();
            let length = file.read_until(b'\n', &mut line).map_err(about("read", path))?;
            let is_finished = line.pop_if(|last| *last == b'\n').is_some();
            if is_finished || (length > 0 && !following) {
                let position = positions.entry(path.clone()).or_default();
                position.offset += length as u64;
                position.line += 1;
                match entry::parse_line(&line) {
                    Ok(entries) => self.items.extend(entries.into_iter().map(|entry| Item::Entry(entry.into()))),
                    Err(error) => {
                        let kind =
                            if error.is_eof() { DamageKind::Torn } else { DamageKind::Corrupt(error.to_string()) };
                        self.items.push_back(Item::Damage(Damage { file: path.clone(), line: position.line, kind }));
                    }
                }
            }
            if !is_finished {
                // A live writer may yet add the rest, which is no line of its own.
                self.current = None;
            }
        }
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
