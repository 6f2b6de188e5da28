//! Files, Landlock and the user.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use config::{Filesystem, Policy, RunAs, model::Parts};

/// Gives a path's real path in a container, if links make that another.
pub type Links<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Something that a workload may have, beside the network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Privilege {
    Read(PathBuf),
    Write(PathBuf, Place),
    /// `None` is whoever the engine and the image choose.
    User(Option<RunAs>),
    Group(Option<RunAs>),
    NoLandlock,
}

/// What a path is to its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Other,
    Workdir,
    /// A writable mount, or the home.
    Mount,
}

/// The paths of a policy's `filesystem_policy`, or of its absence.
struct Files {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    places: &'static [Place],
}

impl Files {
    fn of(policy: &Policy, links: Links) -> Self {
        let real = |path: &PathBuf| path.to_str().and_then(links).map_or_else(|| path.clone(), PathBuf::from);
        let (read, write, places): (_, _, &[Place]) = match policy.filesystem().cloned() {
            Some(Filesystem { read_only, read_write, include_workdir }) => {
                (read_only, read_write, if include_workdir { &[Place::Workdir] } else { &[] })
            }
            None if policy.run_as_user() == Some(RunAs::Root) => (vec![], vec!["/".into()], &[]),
            None => {
                (vec!["/".into()], Filesystem::DEFAULT_WRITE.map(PathBuf::from).into(), &[Place::Workdir, Place::Mount])
            }
        };
        Self { read: read.iter().map(real).collect(), write: write.iter().map(real).collect(), places }
    }

    fn hold(&self, privilege: &Privilege) -> bool {
        let is_under = |path: &Path, paths: &[PathBuf]| paths.iter().any(|listed| path.starts_with(listed));
        match privilege {
            Privilege::Read(path) => is_under(path, &self.read) || is_under(path, &self.write),
            Privilege::Write(path, place) => is_under(path, &self.write) || self.places.contains(place),
            _ => false,
        }
    }
}

impl Privilege {
    /// Whether a policy lets a workload have it.
    pub fn is_within(&self, policy: &Policy) -> bool {
        let admits = |listed: Option<RunAs>, who: &Option<RunAs>| match listed {
            None => *who != Some(RunAs::Root),
            Some(listed) => listed == RunAs::Root || *who == Some(listed),
        };
        match self {
            Self::User(who) => admits(policy.run_as_user(), who),
            Self::Group(who) => admits(policy.run_as_group(), who),
            Self::NoLandlock => !policy.landlock_required(),
            Self::Read(_) | Self::Write(..) => Files::of(policy, &|_| None).hold(self),
        }
    }

    /// As `policy test` takes it.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let (words, last): (&[&str], _) = match self {
            Self::Read(at) => (&["READ"], path(at)),
            Self::Write(at, Place::Other) => (&["WRITE"], path(at)),
            Self::Write(at, Place::Workdir) => (&["--workdir", "WRITE"], path(at)),
            Self::Write(at, Place::Mount) => (&["--mount", "WRITE"], path(at)),
            Self::User(who) => (&["USER"], name(*who)),
            Self::Group(who) => (&["GROUP"], name(*who)),
            Self::NoLandlock => (&["LANDLOCK"], "absent".into()),
        };
        words.iter().map(|word| (*word).into()).chain([last]).collect()
    }
}

fn name(who: Option<RunAs>) -> String {
    match who {
        None => "default".into(),
        Some(RunAs::Root) => "root".into(),
        Some(RunAs::Sandbox) => "sandbox".into(),
        Some(RunAs::Id(id)) => id.to_string(),
    }
}

/// What follows "the workload may".
impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {}", path.display()),
            Self::Write(path, Place::Other) => write!(f, "write {}", path.display()),
            Self::Write(_, Place::Workdir) => f.write_str("write its working directory"),
            Self::Write(_, Place::Mount) => f.write_str("write its home and its mounts"),
            Self::User(None) => f.write_str("run as the user that the engine chooses"),
            Self::Group(None) => f.write_str("run in the group that the engine chooses"),
            Self::User(who) => write!(f, "run as user {}", name(*who)),
            Self::Group(who) => write!(f, "run in group {}", name(*who)),
            Self::NoLandlock => f.write_str("run without Landlock"),
        }
    }
}

/// All that only the candidate gives.
pub fn excess(candidate: &Policy, boundary: &Policy, links: Links) -> Vec<Privilege> {
    let Parts { filesystem: _, landlock_required, user, group, network: _ } = candidate.parts();
    let mut found = vec![Privilege::User(user), Privilege::Group(group)];
    found.extend((!landlock_required).then_some(Privilege::NoLandlock));
    found.retain(|privilege| !privilege.is_within(boundary));

    let (own, bounds) = (Files::of(candidate, links), Files::of(boundary, links));
    // The image chooses these places, so they may lie anywhere.
    let elsewhere = |name: &str| {
        let mut paths = (0..=bounds.write.len()).map(|count| PathBuf::from(format!("/{name}{}", "x".repeat(count))));
        paths.find(|path| !bounds.write.contains(path)).unwrap_or_default()
    };
    let places = own
        .places
        .iter()
        .map(|place| Privilege::Write(elsewhere(if *place == Place::Workdir { "workdir" } else { "mount" }), *place));
    let writes = own.write.into_iter().map(|path| Privilege::Write(path, Place::Other));
    let files = writes.chain(own.read.into_iter().map(Privilege::Read)).chain(places);
    found.extend(files.filter(|privilege| !bounds.hold(privilege)));
    found
}
