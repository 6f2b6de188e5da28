//! Checks a box's records against their chains and the host's signatures.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use serde::de::DeserializeOwned;

use crate::chain::Head;
use crate::retention::Taken;
use crate::seal::{Marks, Newest, PublicKey, Seal, Signed, State};
use crate::stream::{Segment, Stream, about, is_live, name_of, segments, sorted_children};
use crate::writer::Progress;

/// One edit can break many lines, and the first few tell where.
const MAX_FAULTS_A_FILE: usize = 5;

/// What was found in a box. Its records are intact if neither it nor any run has a fault.
#[derive(Debug, Default)]
pub struct BoxCheck {
    pub runs: Vec<RunCheck>,
    /// Whole runs that retention removed.
    pub retired: u64,
    pub faults: Vec<String>,
}

#[derive(Debug, Default)]
pub struct RunCheck {
    pub run: String,
    /// None without a valid seal. `Open` only while it runs.
    pub state: Option<State>,
    pub records: u64,
    /// Those that their writer had not yet had signed: the chain holds, but they could have been cut or rewritten.
    pub unsigned: u64,
    /// Those that retention removed.
    pub retired: u64,
    pub faults: Vec<String>,
}

pub fn verify(box_dir: &Path, key: PublicKey) -> io::Result<BoxCheck> {
    // Retention waits meanwhile.
    let _lock = File::open(box_dir).and_then(|dir| dir.lock_shared().map(|()| dir)).map_err(about("read", box_dir))?;
    let (mut check, name) = (BoxCheck::default(), name_of(box_dir));
    let newest = {
        let _lock = File::open(Newest::path(box_dir)).and_then(|file| file.lock_shared().map(|()| file));
        signed::<Newest>(&Newest::path(box_dir), key, &mut check.faults)?.filter(|it| it.box_name == name)
    };
    let taken = signed::<Taken>(&Taken::path(box_dir), key, &mut check.faults)?;
    let taken = taken.filter(|it| it.box_name == name).unwrap_or_default();
    if newest.is_none() {
        check.faults.push(format!("{} does not name this box's newest run", Newest::path(box_dir).display()));
    }

    check.faults.extend(edited_policies(box_dir)?);

    let mut numbers = BTreeMap::new();
    for dir in sorted_children(&box_dir.join("runs"))?.into_iter().filter(|dir| dir.is_dir()) {
        let mut run = RunCheck { run: name_of(&dir), ..RunCheck::default() };
        let is_live = is_live(&dir);
        // A power cut came before anything was synced. Had the run been counted by then, it shows as missing.
        if sorted_children(&dir)?.iter().all(|path| is_empty(path)) {
            check.runs.extend((!is_live).then_some(run));
            continue;
        }
        let seal = signed::<Seal>(&Seal::path(&dir), key, &mut run.faults)?;
        match seal.filter(|seal| seal.run.run == run.run && seal.run.box_name == name) {
            Some(seal) => {
                numbers.insert(seal.number, run.run.clone());
                run.check(&dir, &seal, taken.cuts.get(&run.run).unwrap_or(&Marks::new()), is_live)?;
            }
            // It is starting.
            None if run.faults.is_empty() && is_live => continue,
            None => run.faults.push("it has no seal of its own".into()),
        }
        check.runs.push(run);
    }

    let last = newest.as_ref().map(|it| it.number).max(numbers.keys().last().copied()).unwrap_or(0);
    let is_expected = |number: &u64| *number > taken.through || taken.kept.contains(number);
    for number in (1..=last).filter(|number| !numbers.contains_key(number)) {
        let whereabouts = match (&newest, numbers.range(..number).last()) {
            (Some(newest), _) if newest.number == number => newest.newest.clone(),
            (_, Some((_, earlier))) => format!("after {earlier}"),
            (_, None) => "before all that are left".into(),
        };
        match is_expected(&number) {
            true => check.faults.push(format!("run number {number} ({whereabouts}) is missing")),
            false => check.retired += 1,
        }
    }
    Ok(check)
}

fn is_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

/// Records name a policy by the hash under which it is kept. A power cut can leave one empty.
fn edited_policies(box_dir: &Path) -> io::Result<Vec<String>> {
    let mut faults = Vec::new();
    for path in sorted_children(&box_dir.join("policies"))?.into_iter().filter(|path| !is_empty(path)) {
        if let Some(hash) = name_of(&path).strip_suffix(".yaml")
            && hash != hex::encode(digest(&SHA256, &fs::read(&path).map_err(about("read", &path))?))
        {
            faults.push(format!("{} was edited", path.display()));
        }
    }
    Ok(faults)
}

fn signed<T: DeserializeOwned>(path: &Path, key: PublicKey, faults: &mut Vec<String>) -> io::Result<Option<T>> {
    match Signed::read(path, Some(key)) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            faults.push(error.to_string());
            Ok(None)
        }
        result => result,
    }
}

impl RunCheck {
    fn check(&mut self, dir: &Path, seal: &Seal, cuts: &Marks, is_live: bool) -> io::Result<()> {
        self.state = Some(if seal.state == State::Open && !is_live { State::Crashed } else { seal.state });
        for name in sorted_children(dir)?.iter().filter(|path| Segment::at(path).is_none()).map(|path| name_of(path)) {
            if name.starts_with("records") && name.ends_with(".jsonl") {
                self.faults.push(format!("{name} was added"));
            }
        }
        let (all, is_closed) = (segments(dir)?, seal.state != State::Open && !is_live);
        for stream in Stream::ALL {
            let cut = cuts.get(&stream).copied().unwrap_or_default();
            let [last, before_crash] = [&seal.streams, &seal.before_crash].map(|marks| marks.get(&stream));
            let is_ahead = |mark: &&Progress| mark.segment > cut.segment && mark.head != cut.head;
            let awaited = [last, before_crash].into_iter().flatten().filter(is_ahead).map(|mark| mark.head).collect();
            let mut walk = Walk { head: cut.head, awaited, is_torn: false, faults: Vec::new() };
            let mut number = cut.segment;
            for segment in all.iter().filter(|it| it.stream == stream) {
                if segment.number <= cut.segment {
                    walk.faults.push(format!("{} is there, though retention removed it", name_of(&segment.path)));
                    continue;
                }
                if segment.number > number + 1 {
                    walk.faults.push(format!("{} was removed", name_of(&stream.path(dir, number + 1))));
                }
                number = segment.number;
                walk.read(&segment.path).map_err(about("read", &segment.path))?;
            }

            let (end, signed) = (walk.head, last.map_or(cut.head, |mark| mark.head));
            let name = stream.as_str();
            match walk.awaited.first() {
                Some(mark) if mark.records > end.records => walk.faults.push(format!(
                    "the {name} stream was truncated: it ends at record {}, and was signed up to {}",
                    end.records, mark.records
                )),
                Some(_) => {
                    walk.faults.push(format!("the {name} stream was truncated or rewritten: it is not what was signed"))
                }
                None if is_closed && (end != signed || walk.is_torn) => {
                    walk.faults.push(format!("the {name} stream was added to after its end"));
                }
                None => {}
            }
            let vouched = if seal.before_crash.is_empty() { last } else { before_crash };
            let is_vouched = seal.state == State::Ended && stream != Stream::Decisions;
            let vouched = if is_vouched { end } else { vouched.map_or(cut.head, |mark| mark.head) };
            self.unsigned += end.records.saturating_sub(vouched.records.max(cut.head.records));
            self.records += end.records.saturating_sub(cut.head.records);
            self.retired += cut.head.records;
            self.faults.append(&mut walk.faults);
        }
        Ok(())
    }
}

/// The way along one chain.
struct Walk {
    head: Head,
    /// Signed heads that it has yet to pass.
    awaited: Vec<Head>,
    /// The last file ends in part of a line.
    is_torn: bool,
    faults: Vec<String>,
}

impl Walk {
    fn read(&mut self, path: &Path) -> io::Result<()> {
        let mut file = BufReader::with_capacity(256 * 1024, File::open(path)?);
        let (mut line, most) = (Vec::new(), self.faults.len() + MAX_FAULTS_A_FILE);
        for number in 1u64.. {
            line.clear();
            if file.read_until(b'\n', &mut line)? == 0 {
                break;
            }
            if std::mem::replace(&mut self.is_torn, !line.ends_with(b"\n")) {
                self.faults.push(format!("the segment before {} ends in part of a line", name_of(path)));
            }
            if self.is_torn {
                break;
            }
            let next = self.head.followed_by(&line);
            // Going on from what a bad line claims keeps the fault to that line.
            let claimed = next.or_else(|| Head::of_line(&line));
            if next.is_none() && self.faults.len() < most {
                let what = match claimed {
                    Some(claimed) if claimed.records < self.head.records => "is out of order",
                    _ => "was edited, or lines before it were removed or moved",
                };
                self.faults.push(format!("{}:{number} {what}", name_of(path)));
            }
            self.head = claimed.unwrap_or(self.head);
            self.awaited.retain(|mark| *mark != self.head);
        }
        Ok(())
    }
}
