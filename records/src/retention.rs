//! Bounds what a box keeps, and signs for what it removes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::attribute::{OF_RUN, UNTIL};
use crate::book::{amend, recover};
use crate::chain::Head;
use crate::event::Event;
use crate::limits::Limits;
use crate::seal::{Key, Marks, Seal, Signed, State};
use crate::stream::{Segment, Stream, about, box_of, if_present, is_live, name_of, segments, sorted_children};
use crate::tail::last_line;
use crate::writer::Progress;

/// A box with more runs is swept once a minute at most, unless it grows.
const FEW_RUNS: usize = 8;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// What retention has removed from a box.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Taken {
    pub box_name: String,
    /// Those last used, for when the box no longer runs.
    limits: Option<Limits>,
    /// Every run up to this number is gone, but for those `kept`.
    pub through: u64,
    pub kept: BTreeSet<u64>,
    /// By run, the last segment that is gone of each stream.
    pub cuts: BTreeMap<String, Marks>,
}

impl Taken {
    pub fn path(box_dir: &Path) -> PathBuf {
        box_dir.join("retention.json")
    }

    pub fn read_valid(box_dir: &Path, key: &Key) -> io::Result<Self> {
        Ok(Signed::read_valid(&Self::path(box_dir), key)?.unwrap_or_default())
    }

    fn cut(&self, run_dir: &Path, stream: Stream) -> Option<Progress> {
        self.cuts.get(&name_of(run_dir))?.get(&stream).copied()
    }
}

pub(crate) fn cut_of(run_dir: &Path, stream: Stream) -> io::Result<Option<Progress>> {
    Ok(Signed::read(&Taken::path(box_of(run_dir)), None)?.and_then(|taken: Taken| taken.cut(run_dir, stream)))
}

#[derive(Default)]
pub struct Swept {
    /// For the caller to record.
    pub gap: Option<Event>,
    /// The box is over its size with records that may not be evicted.
    pub is_full: bool,
}

struct Run {
    dir: PathBuf,
    seal: Option<Seal>,
    is_live: bool,
    files: Vec<Held>,
}

struct Held {
    segment: Segment,
    bytes: u64,
    /// Since the last write; never more than that of an earlier segment.
    age: Duration,
    is_in_use: bool,
}

/// Removing one segment of a run, or all of the run.
struct Step<'a> {
    run: &'a Run,
    file: Option<&'a Held>,
    age: Duration,
}

/// Closes crashed runs and applies `limits`. None if it is no time for that, or another process is at it.
pub fn sweep(box_dir: &Path, key: &Arc<Key>, limits: Limits, has_grown: bool) -> io::Result<Option<Swept>> {
    let (lock, stamp) = (File::open(box_dir).map_err(about("read", box_dir))?, box_dir.join("swept"));
    if (!has_grown && is_younger(&stamp, MINUTE)) || lock.try_lock().is_err() {
        return Ok(None);
    }
    let runs = sorted_children(&box_dir.join("runs"))?.into_iter().map(|dir| survey(dir, key));
    let runs = runs.collect::<io::Result<Vec<Run>>>()?;
    let (steps, size) = plan(&runs, &limits);

    let earlier = Taken::read_valid(box_dir, key)?;
    let mut taken = Taken { box_name: name_of(box_dir), limits: Some(limits), ..earlier.clone() };
    let count = account(&mut taken, &runs, &steps)?;
    // On a full disk, only removing makes room to sign for it.
    let store = || key.sign(&taken).store(&Taken::path(box_dir), !steps.is_empty());
    let is_stored = taken == earlier || store().is_ok();
    for Step { run, file, .. } in &steps {
        let removed = file.map_or_else(|| fs::remove_dir_all(&run.dir), |file| fs::remove_file(&file.segment.path));
        if_present(removed).map_err(about("remove records from", &run.dir))?;
    }
    if !is_stored {
        store()?;
    }

    let is_full = size > limits.max_size;
    let _ = if runs.len() > FEW_RUNS && !is_full { fs::write(&stamp, "\n") } else { fs::remove_file(&stamp) };
    let gap = steps.iter().map(|step| step.age).min().filter(|_| count > 0).map(|age| {
        let names: BTreeSet<String> = steps.iter().map(|step| name_of(&step.run.dir)).collect();
        let gap = Event::gap("retention", count).with(UNTIL, SystemTime::now() - age);
        gap.with(OF_RUN, Vec::from_iter(names).join(",")).message("retention removed the oldest records")
    });
    Ok(Some(Swept { gap, is_full }))
}

/// Once a day, sweeps the boxes in `boxes_dir` that no keeper sweeps, each by the limits that it last ran with.
pub fn sweep_idle(boxes_dir: &Path, key: &Arc<Key>) -> io::Result<()> {
    let stamp = boxes_dir.with_extension("swept");
    if is_younger(&stamp, DAY) {
        return Ok(());
    }
    fs::write(&stamp, "\n").map_err(about("write", &stamp))?;
    let sweep_one = |box_dir: PathBuf| {
        let runs = || sorted_children(&box_dir.join("runs"));
        if box_dir.is_dir()
            && let Some(limits) = Taken::read_valid(&box_dir, key)?.limits
            && !runs()?.iter().any(|run| is_live(run))
            && let Some(Swept { gap: Some(gap), .. }) = sweep(&box_dir, key, limits, true)?
            && let Some(newest) = runs()?.last()
        {
            amend(newest, key, &gap)?;
        }
        Ok(())
    };
    // One box that fails does not keep the others from their turn.
    sorted_children(boxes_dir)?.into_iter().map(sweep_one).collect::<Vec<_>>().into_iter().collect()
}

fn is_younger(stamp: &Path, limit: Duration) -> bool {
    stamp.metadata().and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().is_ok_and(|age| age < limit))
}

fn survey(dir: PathBuf, key: &Arc<Key>) -> io::Result<Run> {
    let is_live = is_live(&dir);
    let read = || Signed::read_valid::<Seal>(&Seal::path(&dir), key);
    let mut seal = if dir.is_dir() { read()? } else { None };
    // A run that cannot be closed now is tried again, and must not stop retention.
    if !is_live && seal.as_ref().is_some_and(|seal| seal.state == State::Open) && recover(&dir, key).is_ok() {
        seal = read()?;
    }
    let mut files: Vec<Held> = Vec::new();
    for segment in segments(&dir)? {
        let file = segment.path.metadata().map_err(about("read", &segment.path))?;
        let mut age = file.modified()?.elapsed().unwrap_or_default();
        // The last control segment goes only with its run.
        let is_in_use = is_live || segment.stream == Stream::Control;
        for earlier in files.iter_mut().rev().take_while(|earlier| earlier.segment.stream == segment.stream) {
            age = age.min(earlier.age);
            earlier.is_in_use &= file.len() == 0;
        }
        files.push(Held { segment, bytes: file.len(), age, is_in_use });
    }
    Ok(Run { dir, seal, is_live, files })
}

/// What to remove, in order, and the size that is left.
fn plan<'a>(runs: &'a [Run], limits: &Limits) -> (Vec<Step<'a>>, u64) {
    let whole = |run: &'a Run| Some(Step { run, file: None, age: run.files.iter().map(|file| file.age).min()? });
    let parts = |run: &'a Run| {
        run.files.iter().filter(|file| !file.is_in_use).map(move |file| Step { run, file: Some(file), age: file.age })
    };
    // When room is short: what is not recent, then the agent's own words, and as a last resort old control records.
    let rank = |step: &Step| match (step.file.map(|file| file.segment.stream), step.age >= limits.min_age) {
        _ if step.age >= limits.max_age => Some(0),
        (None | Some(Stream::Control), true) => Some(3),
        (_, true) => Some(1),
        (Some(Stream::Agent | Stream::Output), false) => Some(2),
        (_, false) => None,
    };
    let all = runs.iter().flat_map(parts).chain(runs.iter().filter(|run| !run.is_live).filter_map(whole));
    let mut ranked: Vec<(u8, Step)> = all.filter_map(|step| Some((rank(&step)?, step))).collect();
    // Stable, so that a stream's segments go in order, and before their run.
    ranked.sort_by_key(|(rank, step)| (*rank, std::cmp::Reverse(step.age)));

    let mut size: u64 = runs.iter().flat_map(|run| &run.files).map(|file| file.bytes).sum();
    let mut steps = Vec::new();
    for (rank, step) in ranked {
        if rank > 0 && size + limits.segment_bytes() <= limits.max_size {
            break;
        }
        let rest = || step.run.files.iter().filter(|file| file.is_in_use).map(|file| file.bytes).sum();
        size -= step.file.map_or_else(rest, |file| file.bytes);
        steps.push(step);
    }
    (steps, size)
}

/// Notes the steps in `taken`, and returns how many records they remove.
fn account(taken: &mut Taken, runs: &[Run], steps: &[Step]) -> io::Result<u64> {
    let (mut count, mut gone) = (0, BTreeSet::new());
    for Step { run, file, .. } in steps {
        for Held { segment, bytes, .. } in file.map_or(&run.files[..], std::slice::from_ref) {
            let before = taken.cut(&run.dir, segment.stream).unwrap_or_default();
            if segment.number > before.segment {
                let head = last_line(&segment.path, Head::of_line)?.map_or(before.head, |(head, _)| head);
                count += head.records.saturating_sub(before.head.records);
                let cut = Progress { segment: segment.number, bytes: *bytes, head };
                taken.cuts.entry(name_of(&run.dir)).or_default().insert(segment.stream, cut);
            }
        }
        if file.is_none() {
            taken.cuts.remove(&name_of(&run.dir));
            gone.extend(run.seal.as_ref().map(|seal| seal.number));
        }
    }
    if let Some(&highest) = gone.last() {
        taken.through = taken.through.max(highest);
        let numbers = runs.iter().filter_map(|run| Some(run.seal.as_ref()?.number));
        taken.kept = numbers.filter(|number| *number <= taken.through && !gone.contains(number)).collect();
    }
    Ok(count)
}
