//! `policy.yaml`: what the agent may do.

#![allow(missing_docs)]

pub(crate) mod binary;
mod budget;
pub(crate) mod endpoint;
mod expects;
pub(crate) mod expiry;
pub(crate) mod group;
pub(crate) mod matcher;
pub(crate) mod network;
pub(crate) mod protocol;
pub(crate) mod rest;
mod sandbox;
mod schema;
pub(crate) mod signing;
mod site;
mod yaml;

use std::time::SystemTime;

use sha2::{Digest as _, Sha256};

pub use binary::Digest;
pub use budget::Budget;
pub(crate) use budget::parse_period;
pub use sandbox::{Filesystem, RunAs};

use crate::{Denial, Error, Grant, Host, text};
use binary::Caller;
use network::Network;
use yaml::Located;

/// The text of a policy that allows no connection.
pub const DENY_ALL: &str = "version: 1\nnetwork_policies: {}\n";

/// A checked and compiled policy.
#[derive(Clone, Debug)]
pub struct Policy {
    hash: String,
    filesystem: Option<Filesystem>,
    landlock_required: bool,
    run_as_user: Option<RunAs>,
    run_as_group: Option<RunAs>,
    pub(crate) network: Network,
}

/// The sections of a [`Policy`], for code that must not miss one.
pub struct Parts<'a> {
    pub filesystem: Option<&'a Filesystem>,
    pub landlock_required: bool,
    pub user: Option<RunAs>,
    pub group: Option<RunAs>,
    pub network: &'a Network,
}

impl Policy {
    /// Reads one YAML or JSON document, as it stands at this moment.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_at(text, SystemTime::now())
    }

    /// Reads one YAML or JSON document, as it stands at `now`. Parse it again at [`next_expiry`](Self::next_expiry).
    pub fn parse_at(text: &str, now: SystemTime) -> Result<Self, Error> {
        let body = text::body(text)?;
        let file = yaml::read(body).map_err(|error| error.noting_paste(body))?;
        if file.version.value != "1" {
            return Err(file.version.error("this version of the format is unknown; write `version: 1`"));
        }
        let rules = file.network_policies.unwrap_or_default();
        let process = file.process.unwrap_or_default();
        let compatibility = file.landlock.and_then(|landlock| landlock.compatibility);
        let landlock_required =
            yaml::keyword("compatibility", &compatibility, &[("best_effort", false), ("hard_requirement", true)])?;
        Ok(Self {
            hash: hash(text),
            filesystem: file.filesystem_policy.map(|raw| Filesystem::compile(raw, !rules.is_empty())).transpose()?,
            landlock_required: landlock_required.unwrap_or(true),
            run_as_user: process.run_as_user.as_ref().map(RunAs::compile).transpose()?,
            run_as_group: process.run_as_group.as_ref().map(RunAs::compile).transpose()?,
            network: Network::compile(rules, now)?,
        })
    }

    /// The policy that [`DENY_ALL`] spells.
    pub fn deny_all() -> Self {
        Self {
            hash: hash(DENY_ALL),
            filesystem: None,
            landlock_required: true,
            run_as_user: None,
            run_as_group: None,
            network: Network::default(),
        }
    }

    /// The SHA-256 of the text, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// `filesystem_policy` with its baseline, if the file has that section.
    pub fn filesystem(&self) -> Option<&Filesystem> {
        self.filesystem.as_ref()
    }

    /// Whether the workload must not start without Landlock.
    pub fn landlock_required(&self) -> bool {
        self.landlock_required
    }

    /// `process.run_as_user`.
    pub fn run_as_user(&self) -> Option<RunAs> {
        self.run_as_user
    }

    /// `process.run_as_group`.
    pub fn run_as_group(&self) -> Option<RunAs> {
        self.run_as_group
    }

    /// The `name` of the rule with this key. Decisions identify a rule by its key.
    pub fn rule_name(&self, key: &str) -> Option<&str> {
        self.network.rule(key)?.name.as_deref()
    }

    /// The paths to resolve in the container: each exact binary, and the directory before each glob's first wildcard.
    pub fn binary_paths(&self) -> Vec<String> {
        self.network.binary_paths()
    }

    /// Takes pairs of one of [`binary_paths`](Self::binary_paths) and its real path; rules then match both forms.
    pub fn add_links(&mut self, links: &[(String, String)]) {
        self.network.add_links(links);
    }

    /// When the next rule expires, of those that had not when the policy was parsed.
    pub fn next_expiry(&self) -> Option<SystemTime> {
        let expiries = self.network.rules.iter().filter_map(|rule| rule.expiry);
        expiries.filter(|expiry| !expiry.has_passed).map(|expiry| expiry.time).min()
    }

    /// Whether a binary with a `sha256` names this real path, so that a decision needs the program's digest.
    pub fn pins(&self, path: &str) -> bool {
        self.network.pinned().any(|binary| binary.names(path))
    }

    /// Whether some rule names this host, for whatever port and program.
    pub fn names_host(&self, host: &Host) -> bool {
        self.network.endpoints_of(host).next().is_some()
    }

    /// Decides a connection. `programs` are the real paths of the caller's executable and then of its ancestors.
    pub fn connect(&self, programs: &[String], host: &Host, port: u16) -> Result<Grant, Denial> {
        self.connect_with_digests(programs, &[], host, port)
    }

    /// The same, where `digests[i]` is that of `programs[i]`. A pinned binary matches no program without its digest.
    pub fn connect_with_digests(
        &self,
        programs: &[String],
        digests: &[Option<Digest>],
        host: &Host,
        port: u16,
    ) -> Result<Grant, Denial> {
        self.network.connect(Caller { programs, digests }, host, port)
    }

    /// Everything that it says.
    pub fn parts(&self) -> Parts<'_> {
        let Self { hash: _, filesystem, landlock_required, run_as_user, run_as_group, network } = self;
        let (landlock_required, user, group) = (*landlock_required, *run_as_user, *run_as_group);
        Parts { filesystem: filesystem.as_ref(), landlock_required, user, group, network }
    }
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
