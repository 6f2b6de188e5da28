//! The step that every process of a workload takes before any of the image's code runs.

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CapabilitySet, LinkNameSpaceType, move_into_link_name_space, set_no_new_privs};
use serde::{Deserialize, Serialize};
use wire::Channel;

use crate::filter::Filter;
use crate::{confine, sys};

/// From the netfence. Descriptors: the fenced namespace, then the first process's Landlock ruleset, once there is one.
#[derive(Serialize, Deserialize)]
pub struct Admitted;

/// To the netfence.
#[derive(Serialize, Deserialize)]
pub enum Entering {
    /// From a process. Descriptors: the seccomp listener, then the Landlock ruleset, if there is one.
    Locked,
    /// From the runtime, for a further container of a pod. Descriptors: its own gate, then its [`wire::Ward`].
    Container,
}

/// A connection to the netfence's owner-only socket.
pub type Gate = Channel<Entering, Admitted>;

pub enum Landlock {
    /// The first process builds the ruleset.
    Build(OwnedFd),
    /// Later ones take that same ruleset, so links that the workload has made since cannot widen it.
    Inherit,
    /// The kernel has none, and the policy says `best_effort`.
    Absent,
}

pub struct Lockdown {
    pub gate: Gate,
    pub run: String,
    pub landlock: Landlock,
    /// Empty, unless the policy opts in to root.
    pub capabilities: CapabilitySet,
    /// Ours, which holds `connect()`.
    pub filter: Filter,
    /// Loaded last, since the engine's profile may forbid the steps before it.
    pub more_filters: Vec<Filter>,
}

/// The kernel's reports of denials name the thread that applied the rules, which therefore takes this name until its
/// `execve`. It is the end of the run's id, which no other box knows.
pub fn domain_name(run: &str) -> &str {
    const MAX_LEN: usize = 15;
    &run[run.len().saturating_sub(MAX_LEN)..]
}

impl Lockdown {
    /// The process must already have its final user and bounding set, and still hold `CAP_SYS_ADMIN`.
    pub fn enter(mut self) -> Result<()> {
        let (Admitted, descriptors) = self.gate.receive().context("the netfence is gone")?;
        let mut descriptors = descriptors.into_iter();
        let namespace = descriptors.next().context("the netfence sent no namespace")?;
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .context("cannot enter the fenced network namespace")?;
        drop(namespace);

        confine::keep_only(self.capabilities).context("cannot drop capabilities")?;
        set_no_new_privs(true)?;

        let ruleset = match self.landlock {
            Landlock::Build(ruleset) => Some(ruleset),
            Landlock::Inherit => Some(descriptors.next().context("the container's first process has not started")?),
            Landlock::Absent => None,
        };
        ensure!(descriptors.next().is_none(), "the container's first process has already started");
        if let Some(ruleset) = &ruleset {
            rustix::thread::set_name(&CString::new(domain_name(&self.run))?)?;
            sys::landlock_restrict(ruleset.as_fd()).context("cannot apply Landlock")?;
        }

        let listener = sys::load_filter_with_listener(&self.filter)
            .context("cannot hold connect() with seccomp, which needs Linux 5.19 or later")?;
        self.gate
            .send(&Entering::Locked, [listener].into_iter().chain(ruleset).collect())
            .context("the netfence is gone")?;
        drop((self.gate, descriptors));
        self.more_filters
            .iter()
            .try_for_each(|filter| sys::load_filter(filter))
            .context("cannot load a seccomp profile")
    }
}
