//! What every process of a container is given, the first and each `exec` alike.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use config::Habits;
use keeper::Definition;
use oci_spec::runtime::{
    Capabilities, Capability, LinuxCapabilitiesBuilder, LinuxPersonality, LinuxSeccomp, Process, Spec,
};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::user::Account;

/// Enough for a package manager, which hands files and its own helpers to other users.
const ROOT_CAPABILITIES: [(Capability, CapabilitySet); 7] = [
    (Capability::Chown, CapabilitySet::CHOWN),
    (Capability::DacOverride, CapabilitySet::DAC_OVERRIDE),
    (Capability::Fowner, CapabilitySet::FOWNER),
    (Capability::Fsetid, CapabilitySet::FSETID),
    (Capability::Kill, CapabilitySet::KILL),
    (Capability::Setgid, CapabilitySet::SETGID),
    (Capability::Setuid, CapabilitySet::SETUID),
];

/// Engines and images set these for a network that the workload is not on. A client that obeyed them would be denied.
#[rustfmt::skip]
const PROXY_VARIABLES: &[&str] = &[
    "http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "grpc_proxy", "socks_proxy", "ws_proxy", "wss_proxy",
    "rsync_proxy", "pip_proxy", "cargo_http_proxy", "global_agent_http_proxy", "global_agent_https_proxy",
    "npm_config_proxy", "npm_config_http_proxy", "npm_config_https_proxy", "npm_config_https-proxy",
    "pnpm_config_proxy", "pnpm_config_http_proxy", "pnpm_config_https_proxy",
    "yarn_proxy", "yarn_http_proxy", "yarn_https_proxy",
];

#[derive(Serialize, Deserialize)]
pub struct Profile {
    /// The first process, as rewritten.
    pub first: Process,
    /// Variables that win over the engine's and the image's.
    env: BTreeMap<String, String>,
    /// Variables that no process takes from the engine.
    withheld: Vec<String>,
    /// The names of `env://`.
    pub lifted: Vec<String>,
    /// Each after its place in `box.toml`.
    pub secret_files: Vec<(String, PathBuf)>,
    pub habits: Habits,
    pub seccomp: Option<LinuxSeccomp>,
    pub personality: Option<LinuxPersonality>,
    pub has_landlock: bool,
    pub guarded_by_netfence: bool,
    pub replaces_root: bool,
    pub records_programs: bool,
}

impl Profile {
    /// Takes the seccomp profile out of the spec, since the lockdown loads it, and rewrites the spec's process.
    pub(super) fn take(
        spec: &mut Spec,
        Definition { config, secret_files, .. }: &Definition,
        account: &Account,
        env: BTreeMap<String, String>,
        keeps_root: bool,
        has_landlock: bool,
        guarded_by_netfence: bool,
    ) -> Result<Self> {
        let linux = spec.linux_mut().as_mut().context("the spec has no linux section")?;
        let (seccomp, personality) = (linux.seccomp().clone(), linux.personality().clone());
        linux.set_seccomp(None);
        let mut first = spec.process().clone().context("the spec has no process")?;
        first
            .user_mut()
            .set_uid(account.inside.uid)
            .set_gid(account.inside.gid)
            .set_additional_gids(Some(account.groups.clone()));

        let offered = first.capabilities().as_ref().and_then(|sets| sets.bounding().clone()).unwrap_or_default();
        let kept = ROOT_CAPABILITIES.iter().map(|(name, _)| *name).filter(|name| offered.contains(name));
        let kept: Capabilities = kept.filter(|_| keeps_root && account.inside.uid == 0).collect();
        // Held until the lockdown, to enter the fenced namespace and to hand stdio to the user.
        let held = &kept | &Capabilities::from([Capability::SysAdmin, Capability::Chown]);
        let sets = LinuxCapabilitiesBuilder::default().bounding(kept).effective(held.clone()).permitted(held);
        first.set_capabilities(Some(sets.inheritable(Capabilities::new()).ambient(Capabilities::new()).build()?));

        let replaces_root = account.replaces_root;
        let (withheld, habits) = (super::lift::withheld(config), config.habits.clone());
        let mut profile = Self {
            first,
            env,
            withheld,
            lifted: config.lifted_variables(),
            secret_files: secret_files.clone(),
            habits,
            seccomp,
            personality,
            has_landlock,
            guarded_by_netfence,
            replaces_root,
            records_programs: config.activity.programs,
        };
        profile.first = profile.impose(profile.first.clone());
        spec.set_process(Some(profile.first.clone()));
        Ok(profile)
    }

    /// Keeps a process's command, directory, terminal and other variables, and replaces everything else.
    pub fn impose(&self, asked: Process) -> Process {
        let theirs = asked.env().iter().flatten().filter_map(|entry| entry.split_once('='));
        let theirs = theirs.filter(|(name, _)| !PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy)));
        let theirs = theirs.filter(|(name, _)| !self.withheld.iter().any(|own| own == name));
        let ours = self.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        // Of two with one name, the later wins.
        let env: BTreeMap<&str, &str> = theirs.chain(ours).collect();
        let env = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut process = self.first.clone();
        process.set_env(Some(env)).set_args(asked.args().clone()).set_cwd(asked.cwd().clone());
        process.set_terminal(asked.terminal()).set_console_size(asked.console_size());
        // The lockdown sets it, after the AppArmor and SELinux labels have been asked for.
        process.set_no_new_privileges(Some(false));
        process
    }

    /// Those that remain after the lockdown.
    pub fn capabilities(&self) -> CapabilitySet {
        let bounding = self.first.capabilities().as_ref().and_then(|sets| sets.bounding().as_ref());
        let kept = ROOT_CAPABILITIES.iter().filter(|(name, _)| bounding.is_some_and(|set| set.contains(name)));
        kept.map(|(_, bit)| *bit).collect()
    }
}

pub fn variable<'a>(process: &'a Process, name: &str) -> Option<&'a str> {
    process.env().iter().flatten().rev().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
}
