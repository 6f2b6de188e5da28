//! The keeper's work in one run, from the supervisor's set-up to the last record.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use config::Policy;
use records::{Journal, RunInfo};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};
use wire::{Channel, FromKeeper, PolicySource, ToKeeper};

use crate::reload::needs_restart;
use crate::{Definition, Paths, farewell, load, open_in_root, secrets, trust, versions};

/// The time between looks at the box's files, and after a change until the look that confirms it.
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 300_000_000 };
const SETTLE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How long a part may take to finish once the workload is gone.
const GRACE: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

/// Three pidfds; the two parts are the keeper's children.
pub struct Watched {
    pub workload: OwnedFd,
    pub netfence: OwnedFd,
    pub supervisor: OwnedFd,
    /// The workload's own.
    pub stderr: OwnedFd,
}

/// What to do whenever the container's mounts change. If it fails, the run ends.
pub struct MountWatch<'a> {
    pub table: BorrowedFd<'a>,
    pub repair: Box<dyn Fn() -> io::Result<()> + 'a>,
}

pub struct Keeper<'a> {
    paths: &'a Paths,
    definition: &'a Definition,
    run: &'a RunInfo,
    supervisor: Channel<FromKeeper, ToKeeper>,
    roots: Vec<u8>,
    journal: Option<File>,
}

impl<'a> Keeper<'a> {
    /// Delivers the secrets. This needs no workload yet.
    pub fn new(
        paths: &'a Paths,
        definition: &'a Definition,
        run: &'a RunInfo,
        extra_roots: &[u8],
        mut supervisor: Channel<FromKeeper, ToKeeper>,
    ) -> Result<Self> {
        secrets::deliver(definition, &mut supervisor)?;
        let roots = [&trust::host_roots()?, extra_roots].concat();
        versions::keep(paths, &run.box_name, definition.policy.hash(), &definition.policy_text)?;
        Ok(Self { paths, definition, run, supervisor, roots, journal: None })
    }

    /// Opens the journal, delivers the policy with its links resolved under the container's `root`, and waits for the
    /// supervisor to accept them.
    pub fn begin(&mut self, root: &OwnedFd) -> Result<()> {
        let folder = self.paths.journal(&self.run.box_name, &self.run.run);
        Paths::create_private(&folder)?;
        let path = folder.join("records.jsonl");
        let open = || -> io::Result<File> {
            let file = File::options().read(true).append(true).create_new(true).mode(0o600).open(&path)?;
            Journal::new(file.try_clone()?, self.run)?.run_started(self.definition.policy.hash())?;
            Ok(file)
        };
        let journal = open().with_context(|| format!("cannot write {}", path.display()))?;
        let shared = self.journal.insert(journal).try_clone()?;

        let policy = source(&self.definition.policy, &self.definition.policy_text, root);
        self.supervisor
            .send(&FromKeeper::Begin { policy, roots: std::mem::take(&mut self.roots) }, vec![shared.into()])?;
        match self.supervisor.receive()?.0 {
            ToKeeper::Ready => Ok(()),
            ToKeeper::Failed(reason) => bail!("the supervisor cannot start: {reason}"),
            ToKeeper::Denials(_) => bail!("the supervisor spoke out of turn"),
        }
    }

    /// Delivers changes to the policy until the workload or a part ends. Then ends the rest, and records why.
    /// `is_safe` refuses a path that the workload could change.
    pub fn watch(
        mut self,
        watched: Watched,
        root: OwnedFd,
        mounts: Option<MountWatch>,
        is_safe: impl Fn(&Path) -> Result<()>,
    ) -> Result<()> {
        let Watched { workload, netfence, supervisor, stderr } = watched;
        let followed = self.follow(&[&workload, &netfence, &supervisor], root, mounts, is_safe);
        let _ = pidfd_send_signal(&workload, Signal::KILL);

        // The supervisor's last words come before it has finished, and an engine does not wait long for them.
        let mut reported =
            followed.err().filter(|error| !wire::is_hang_up(error)).map(|error| format!("the keeper failed: {error}"));
        while wait_for_any(&[&self.supervisor], Some(&GRACE))? {
            match self.supervisor.try_receive() {
                Ok((ToKeeper::Denials(denials), _)) => farewell::denials(&stderr, &self.run.box_name, &denials),
                Ok((ToKeeper::Failed(reason), _)) => reported = Some(format!("the supervisor failed: {reason}")),
                _ => break,
            }
        }
        let endings = [reap("netfence", &netfence)?, reap("supervisor", &supervisor)?];
        let failure = reported.or(endings.into_iter().flatten().next());
        failure.iter().for_each(|cause| farewell::failure(&stderr, cause));
        drop(stderr);
        let journal = self.journal.context("the run never began")?;
        Ok(Journal::new(journal, self.run)?.run_ended(failure.as_deref())?)
    }

    fn follow(
        &mut self,
        processes: &[&OwnedFd],
        root: OwnedFd,
        mounts: Option<MountWatch>,
        is_safe: impl Fn(&Path) -> Result<()>,
    ) -> io::Result<()> {
        let [mut policy, mut config] = self.definition.polled.clone();
        let mut in_force = self.definition.policy.hash().to_owned();
        loop {
            let pause = if policy.is_settling() || config.is_settling() { SETTLE } else { POLL };
            let mut polled: Vec<PollFd> =
                processes.iter().map(|process| PollFd::new(*process, PollFlags::IN)).collect();
            polled.extend(mounts.iter().map(|mounts| PollFd::new(&mounts.table, PollFlags::PRI)));
            retry_on_intr(|| poll(&mut polled, Some(&pause)))?;
            match (polled.iter().position(|polled| !polled.revents().is_empty()), &mounts) {
                (Some(index), _) if index < processes.len() => return Ok(()),
                (Some(_), Some(mounts)) => (mounts.repair)()?,
                _ => {}
            }
            self.supervisor.flush()?;
            if config.has_changed() {
                let reason = format!("the change to {} needs a restart of the container", config.path.display());
                self.supervisor.post(&FromKeeper::Declined(reason), vec![])?;
            }
            if !policy.has_changed() {
                if policy.is_held_back() {
                    let reason = format!(
                        "{} is still open for writing, and will be loaded once it is closed",
                        policy.path.display()
                    );
                    self.supervisor.post(&FromKeeper::Declined(reason), vec![])?;
                }
                continue;
            }
            let loaded = is_safe(&policy.path).and_then(|()| load(&policy.path, Policy::parse));
            if !policy.is_unchanged() || loaded.as_ref().is_ok_and(|(_, new)| new.hash() == in_force) {
                continue;
            }
            let reload = loaded.and_then(|(text, new)| {
                self.definition.check(&new)?;
                versions::keep(self.paths, &self.run.box_name, new.hash(), &text)?;
                in_force = new.hash().to_owned();
                let note = needs_restart(&self.definition.policy, &new);
                Ok(FromKeeper::Reload { policy: source(&new, &text, &root), note })
            });
            self.supervisor.post(&reload.unwrap_or_else(|error| FromKeeper::Declined(format!("{error:#}"))), vec![])?;
        }
    }
}

/// A policy with its links resolved under the container's `root`.
fn source(policy: &Policy, text: &str, root: &OwnedFd) -> PolicySource {
    let link = |path: String| {
        let found = open_in_root(root, Path::new(&path)).ok()?;
        let real = fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()?.to_str()?.to_owned();
        (real != path).then_some((path, real))
    };
    PolicySource { text: text.to_owned(), links: policy.binary_paths().into_iter().filter_map(link).collect() }
}

fn wait_for_any(processes: &[&impl AsFd], limit: Option<&Timespec>) -> io::Result<bool> {
    let mut polled: Vec<PollFd> = processes.iter().map(|process| PollFd::new(*process, PollFlags::IN)).collect();
    Ok(retry_on_intr(|| poll(&mut polled, limit))? > 0)
}

/// Waits for a part to end, and says what was wrong with its end, if anything.
fn reap(name: &str, part: &OwnedFd) -> io::Result<Option<String>> {
    let finished = wait_for_any(&[part], Some(&GRACE))?;
    if !finished {
        pidfd_send_signal(part, Signal::KILL)?;
    }
    let status = waitid(WaitId::PidFd(part.as_fd()), WaitIdOptions::EXITED)?;
    Ok(match status.map(|status| (status.exit_status(), status.terminating_signal())) {
        _ if !finished => Some(format!("the {name} did not finish, and was killed")),
        Some((_, Some(signal))) => Some(format!("the {name} was killed by signal {signal}")),
        Some((Some(code), _)) if code != 0 => Some(format!("the {name} failed with status {code}")),
        _ => None,
    })
}
