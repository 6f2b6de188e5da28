//! Follows the box's files while it runs, and says what the supervisor must hear of a change.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use config::Policy;
use wire::{FromKeeper, PolicySource};

use crate::boundary::real_path;
use crate::reload::{Polled, needs_restart};
use crate::secrets::Rotation;
use crate::{Ceiling, Definition, Desk, Paths, load, versions};

/// The time between looks at the box's files, and after a change until the look that confirms it.
const POLL: Duration = Duration::from_millis(300);
const SETTLE: Duration = Duration::from_millis(50);

pub struct Follower<'a> {
    paths: &'a Paths,
    definition: &'a Definition,
    /// The container's.
    root: OwnedFd,
    /// Refuses a path that the workload could change.
    is_safe: &'a dyn Fn(&Path) -> Result<()>,
    policy: Polled,
    config: Polled,
    in_force: String,
    rotation: Rotation,
}

impl<'a> Follower<'a> {
    pub fn new(
        paths: &'a Paths,
        definition: &'a Definition,
        rotation: Rotation,
        root: OwnedFd,
        is_safe: &'a dyn Fn(&Path) -> Result<()>,
    ) -> Self {
        let [policy, config] = definition.polled.clone();
        Self {
            paths,
            definition,
            root,
            is_safe,
            policy,
            config,
            rotation,
            in_force: definition.policy.hash().to_owned(),
        }
    }

    /// The time until the next look.
    pub fn pause(&self) -> Duration {
        if self.policy.is_settling() || self.config.is_settling() || self.rotation.is_settling() {
            SETTLE
        } else {
            POLL
        }
    }

    pub fn look(&mut self, desk: &Desk) {
        self.rotation.look(desk);
        let decline = |reason| desk.post(FromKeeper::Declined(reason), vec![]);
        if self.config.has_changed() {
            decline(format!("the change to {} needs a restart of the container", self.config.path.display()));
        }
        if self.policy.has_changed() {
            self.reload(desk).unwrap_or_else(|error| decline(format!("{error:#}")));
        } else if self.policy.is_held_back() {
            let path = self.policy.path.display();
            decline(format!("{path} is still open for writing, and will be loaded once it is closed"));
        }
    }

    fn reload(&mut self, desk: &Desk) -> Result<()> {
        let loaded = (self.is_safe)(&self.policy.path).and_then(|()| load(&self.policy.path, Policy::parse));
        if !self.policy.is_unchanged() || loaded.as_ref().is_ok_and(|(_, new)| new.hash() == self.in_force) {
            return Ok(());
        }
        let (text, new) = loaded?;
        self.definition.check(&new)?;
        let policy = source(&new, &text, &self.root);
        Ceiling::load_if(self.paths, self.is_safe)?.check_links(&new, &policy, &self.root)?;
        versions::keep(self.paths, &desk.run().box_name, new.hash(), &text)?;
        self.in_force = new.hash().to_owned();
        let note = needs_restart(&self.definition.policy, &new);
        desk.post(FromKeeper::Reload { policy, note }, vec![]);
        Ok(())
    }
}

/// A policy with its links resolved under the container's `root`.
pub fn source(policy: &Policy, text: &str, root: &OwnedFd) -> PolicySource {
    let link = |path: String| real_path(root, &path).map(|real| (path, real));
    PolicySource { text: text.to_owned(), links: policy.binary_paths().into_iter().filter_map(link).collect() }
}
