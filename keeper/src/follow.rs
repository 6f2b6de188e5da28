//! Follows the box's files while it runs, and says what the supervisor must hear of a change.

use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use config::{BoxConfig, Policy};
use wire::{FromKeeper, PolicySource};

use crate::boundary::real_path;
use crate::proposals::Proposals;
use crate::reload::Polled;
use crate::secrets::Rotation;
use crate::{Ceiling, Definition, Desk, Paths, load};

/// The time between looks at the box's files, and after a change until the look that confirms it.
const POLL: Duration = Duration::from_millis(300);
const SETTLE: Duration = Duration::from_millis(50);

pub struct Follower<'a> {
    paths: &'a Paths,
    definition: &'a Definition,
    /// Refuses a path that the workload could change.
    is_safe: &'a dyn Fn(&Path) -> Result<()>,
    policy: Polled,
    config: Polled,
    /// The hash of the file's policy.
    loaded: String,
    proposals: RefCell<Proposals<'a>>,
    rotation: Rotation,
}

impl<'a> Follower<'a> {
    pub fn new(
        paths: &'a Paths,
        definition: &'a Definition,
        rotation: Rotation,
        is_safe: &'a dyn Fn(&Path) -> Result<()>,
    ) -> Self {
        let [policy, config] = definition.polled.clone();
        Self {
            paths,
            definition,
            is_safe,
            policy,
            config,
            rotation,
            loaded: definition.policy.hash().to_owned(),
            proposals: Proposals::new(paths, definition).into(),
        }
    }

    /// The time until the next look.
    pub fn pause(&self) -> Duration {
        if self.policy.is_settling()
            || self.config.is_settling()
            || self.rotation.is_settling()
            || self.proposals.borrow().is_busy()
        {
            SETTLE
        } else {
            POLL
        }
    }

    pub fn look(&mut self, desk: &Desk, roots: &[&OwnedFd]) {
        self.rotation.look(desk);
        self.proposals.borrow_mut().look(desk, &|text, policy| self.admit(text, policy, roots));
        let decline = |reason| desk.post(FromKeeper::Declined(reason), vec![]);
        // The kubelet replaces every file of a volume when one changes.
        let is_same = |path| load(path, BoxConfig::parse).is_ok_and(|(text, _)| text == self.definition.config_text);
        if self.config.has_changed() && !is_same(&self.config.path) {
            decline(format!("the change to {} needs a restart of the container", self.config.path.display()));
        }
        if self.policy.has_changed() {
            self.reload(desk, roots).unwrap_or_else(|error| decline(format!("{error:#}")));
        } else if self.policy.is_held_back() {
            let path = self.policy.path.display();
            decline(format!("{path} is still open for writing, and will be loaded once it is closed"));
        }
    }

    /// Adds the policy's links in a container that has joined.
    pub fn link(&mut self, desk: &Desk, root: &OwnedFd) -> Result<()> {
        let known = &mut self.proposals.borrow_mut().in_force;
        let policy = self.with_links(&Policy::parse(&known.text)?, known.clone(), &[root])?;
        if policy.links != known.links {
            *known = policy.clone();
            desk.post(FromKeeper::Reload { policy, note: Some("a container has brought links".into()) }, vec![]);
        }
        Ok(())
    }

    fn with_links(&self, policy: &Policy, mut whole: PolicySource, roots: &[&OwnedFd]) -> Result<PolicySource> {
        let ceiling = Ceiling::load_if(self.paths, self.is_safe)?;
        for root in roots {
            let own = source(policy, &whole.text, root);
            ceiling.check_links(policy, &own, root)?;
            whole.links.extend(own.links);
        }
        whole.links.sort();
        whole.links.dedup();
        Ok(whole)
    }

    fn reload(&mut self, desk: &Desk, roots: &[&OwnedFd]) -> Result<()> {
        let loaded = (self.is_safe)(&self.policy.path).and_then(|()| load(&self.policy.path, Policy::parse));
        if !self.policy.is_unchanged() || loaded.as_ref().is_ok_and(|(_, new)| new.hash() == self.loaded) {
            return Ok(());
        }
        let (text, new) = loaded?;
        let hash = new.hash().to_owned();
        self.proposals.borrow_mut().load(desk, &|text, policy| self.admit(text, policy, roots), &text, new)?;
        self.loaded = hash;
        Ok(())
    }

    /// Every policy passes this before it comes into force.
    fn admit(&self, text: &str, new: &Policy, roots: &[&OwnedFd]) -> Result<PolicySource> {
        self.definition.check(new)?;
        self.with_links(new, unlinked(text.into()), roots)
    }
}

pub fn unlinked(text: String) -> PolicySource {
    PolicySource { text, links: Vec::new() }
}

/// A policy with its links resolved under the container's `root`.
pub fn source(policy: &Policy, text: &str, root: &OwnedFd) -> PolicySource {
    let link = |path: String| real_path(root, &path).map(|real| (path, real));
    PolicySource { text: text.to_owned(), links: policy.binary_paths().into_iter().filter_map(link).collect() }
}
