//! The ceiling: with a `boundary.yaml` on the host, no policy beyond it starts or reloads.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use config::Policy;
use prover::{Links, Proof};
use wire::PolicySource;

use crate::definition::wait_for_writers;
use crate::follow::source;
use crate::{Definition, Paths, load, open_in_root};

const FILE: &str = "boundary.yaml";

/// The machine's boundary, and that of a rootless engine's owner. A policy must be within each that there is.
pub struct Ceiling(Vec<(PathBuf, Policy)>);

impl Ceiling {
    /// Those that are there. A dangling link counts, and a folder that hides whether it holds one is an error.
    pub(crate) fn files(paths: &Paths) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for folder in [&Paths::system().config].into_iter().chain(paths.rootless.then_some(&paths.config)) {
            let file = folder.join(FILE);
            match file.symlink_metadata() {
                Ok(_) => files.push(file),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => bail!(
                    "cannot tell whether there is a {}: {error}; run `chmod a+x {}` as its owner",
                    file.display(),
                    folder.display()
                ),
            }
        }
        Ok(files)
    }

    pub fn load(paths: &Paths) -> Result<Self> {
        Self::load_if(paths, &|_| Ok(()))
    }

    /// `is_safe` refuses a path that the workload could change.
    pub(crate) fn load_if(paths: &Paths, is_safe: &dyn Fn(&Path) -> Result<()>) -> Result<Self> {
        let read = |file: PathBuf| {
            let loaded =
                is_safe(&file).and_then(|()| wait_for_writers(&file)).and_then(|()| load(&file, Policy::parse));
            Ok((file, loaded.context("no policy is loaded until the boundary can be read")?.1))
        };
        Self::files(paths)?.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    /// Refuses a policy that is not proved to be within it, with every path taken as it is written.
    pub fn check(&self, policy: &Policy) -> Result<()> {
        self.check_with(policy, &|_| None)
    }

    /// The same in a container that is created, with its root at this path, and has not started.
    pub fn check_container(&self, Definition { policy, policy_text, .. }: &Definition, root: &str) -> Result<()> {
        if !self.is_set() {
            return Ok(());
        }
        let root = std::fs::File::open(root).context("cannot open the container's root")?.into();
        self.check_links(policy, &source(policy, policy_text, &root), &root)
    }

    /// The same in the container with this `root`, for a policy that is delivered as `source`.
    pub(crate) fn check_links(&self, policy: &Policy, source: &PolicySource, root: &OwnedFd) -> Result<()> {
        if !self.is_set() {
            return Ok(());
        }
        // The workload may change a link at any time, so those that are proved must be those that are delivered.
        let mut known: HashMap<_, _> = policy.binary_paths().into_iter().map(|path| (path, None)).collect();
        known.extend(source.links.iter().map(|(path, real)| (path.clone(), Some(real.clone()))));
        self.check_with(policy, &|path| known.get(path).cloned().unwrap_or_else(|| real_path(root, path)))
    }

    fn check_with(&self, policy: &Policy, links: Links) -> Result<()> {
        for (file, boundary) in &self.0 {
            let name = file.display();
            match prover::prove_with_links(policy, boundary, links) {
                Proof::Within => {}
                Proof::Undecided(why) => bail!("the policy cannot be proved to be within {name}: {why}"),
                Proof::Exceeds(witness) if matches!(prover::prove(policy, boundary), Proof::Within) => {
                    bail!(
                        "the policy exceeds {name} through a link in this container: {witness}. Narrow the policy, or have the boundary name where the link leads"
                    )
                }
                Proof::Exceeds(witness) => {
                    let fix = witness.hint().unwrap_or("narrow the policy");
                    bail!(
                        "the policy exceeds {name}: {witness}. To fix it, {fix}. Then try `agent-box policy prove POLICY --boundary {name}`"
                    )
                }
            }
        }
        Ok(())
    }
}

/// Where a path leads under a container's `root`, if that is elsewhere.
pub(crate) fn real_path(root: &OwnedFd, path: &str) -> Option<String> {
    let found = open_in_root(root, Path::new(path)).ok()?;
    let real = std::fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()?.to_str()?.to_owned();
    (real != path).then_some(real)
}
