//! A box's runs, as their control records tell them, and the policies that they were under.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use config::Policy;
use records::scan::{self, Found, Row};
use records::{Stream, attribute};

/// Until a heartbeat states its own.
const HEARTBEAT: Duration = Duration::from_secs(60);

type Links = Vec<(String, String)>;

pub struct History {
    folder: PathBuf,
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    /// The streams that the box itself writes, with the index of their run. The agent's signals are not among them.
    files: Vec<(Stream, usize, PathBuf)>,
    /// Each distinct way in which a container has resolved the paths in `binaries`.
    links: Vec<Links>,
    pub(crate) policies: BTreeSet<String>,
}

pub struct Run {
    pub id: String,
    /// Of its first and last control record.
    pub span: Option<(SystemTime, SystemTime)>,
    pub has_ended: bool,
    pub is_live: bool,
    pub heartbeat: Duration,
    /// The hash of its last policy.
    pub policy: String,
    /// An index in `History::links`.
    links: usize,
}

impl History {
    /// `folder` holds `runs` and `policies`.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let (mut runs, mut files, mut policies, mut own) = (Vec::new(), Vec::new(), BTreeSet::new(), Vec::new());
        for (index, path) in records::sorted_children(&folder.join("runs"))?.into_iter().enumerate() {
            // Asked first, so that a run which ends meanwhile is not taken for one that died.
            let (id, is_live) =
                (path.file_name().unwrap_or_default().to_string_lossy().into(), records::is_live(&path));
            let mut run = Run {
                id,
                span: None,
                has_ended: false,
                is_live,
                heartbeat: HEARTBEAT,
                policy: String::new(),
                links: 0,
            };
            let segments = records::segments(&path)?;
            let control = segments.iter().filter(|it| it.stream == Stream::Control).map(|it| ((), it.path.clone()));
            let mut links = BTreeMap::new();
            scan::each(&control.collect::<Vec<_>>(), |(), found| {
                if let Found::Log(row) = found {
                    run.follow(row);
                    policies.insert(run.policy.clone());
                    links.extend(row.list(attribute::LINKS).chunks_exact(2).map(|it| (it[0].clone(), it[1].clone())));
                }
            })?;
            files.extend(segments.into_iter().map(|segment| (segment.stream, index, segment.path)));
            runs.push(run);
            own.push(links);
        }
        // A path that a run's own policy did not name is taken to lead where it did in the box's other runs.
        let (all, mut links): (BTreeMap<_, _>, Vec<Links>) = (own.iter().flatten().collect(), Vec::new());
        for (run, own) in runs.iter_mut().zip(&own) {
            let set = all.iter().map(|(&link, &real)| (link.clone(), own.get(link).unwrap_or(real).clone())).collect();
            run.links = links.iter().position(|known| *known == set).unwrap_or(links.len());
            links.extend((run.links == links.len()).then_some(set));
        }
        Ok(Self { folder: folder.into(), runs, files, links, policies })
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// When its oldest run began.
    pub fn start(&self) -> Option<SystemTime> {
        self.runs.iter().filter_map(|run| Some(run.span?.0)).min()
    }

    /// The hash of each policy that is in force in a run.
    pub fn in_force(&self) -> BTreeSet<&str> {
        let running = self.runs.iter().filter(|run| run.is_live && !run.has_ended && run.span.is_some());
        running.map(|run| run.policy.as_str()).collect()
    }

    /// The text of a policy that the box has run under.
    pub fn policy_text(&self, hash: &str) -> Option<String> {
        let is_hash = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then(|| fs::read_to_string(self.folder.join(format!("policies/{hash}.yaml"))).ok())?
    }

    pub(crate) fn files(&self, streams: &[Stream]) -> Vec<(usize, PathBuf)> {
        let wanted = self.files.iter().filter(|(stream, ..)| streams.contains(stream));
        wanted.map(|(_, run, path)| (*run, path.clone())).collect()
    }
}

impl Run {
    fn follow(&mut self, row: &Row) {
        self.span = Some((self.span.map_or(row.time, |span| span.0), row.time));
        self.has_ended |= row.text(attribute::ACTION).as_deref() == Some(records::Action::RunEnd.as_str());
        self.heartbeat = row.number(attribute::INTERVAL).map_or(self.heartbeat, Duration::from_secs);
        row.text(attribute::POLICY).into_iter().for_each(|hash| self.policy = hash.into());
    }
}

/// A policy, with its links as the container of each run has them.
pub struct Linked {
    plain: Policy,
    by_links: HashMap<usize, Policy>,
}

impl Linked {
    pub fn new(plain: Policy) -> Self {
        Self { plain, by_links: HashMap::new() }
    }

    pub fn in_run(&mut self, history: &History, run: usize) -> &Policy {
        let at = history.runs[run].links;
        if history.links[at].is_empty() {
            return &self.plain;
        }
        self.by_links.entry(at).or_insert_with(|| {
            let mut policy = self.plain.clone();
            policy.add_links(&history.links[at]);
            policy
        })
    }
}
