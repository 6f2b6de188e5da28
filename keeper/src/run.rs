//! The keeper's work in one run, from the supervisor's set-up to the last record.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use records::{Action, Book, Event, Key, RunInfo};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Signal, WaitId, WaitIdOptions, pidfd_send_signal, waitid};
use wire::{Channel, FromKeeper, PolicySource, ToKeeper};

use crate::desk::is_readable;
use crate::follow::{self, Follower};
use crate::services::Services;
use crate::ship::Couriers;
use crate::{Definition, Desk, Paths, clerk, farewell, mint, secrets, trust, versions};

/// How long a part may take to finish once the workload is gone.
const GRACE: Duration = Duration::from_secs(3);

/// Three pidfds; the two parts are the keeper's children.
pub struct Watched {
    pub workload: OwnedFd,
    pub netfence: OwnedFd,
    pub supervisor: OwnedFd,
    /// The workload's own.
    pub stderr: OwnedFd,
    /// In a box with targets, the pipe that brings the workload's own signals.
    pub signals: Option<OwnedFd>,
    pub sources: crate::activity::Sources,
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
    rotation: secrets::Rotation,
    journal: Option<(Desk, Arc<Key>)>,
    couriers: Couriers,
    minted: Vec<mint::Minted>,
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
        let couriers = Couriers::new(paths, definition)?;
        let rotation = secrets::deliver(definition, &mut supervisor)?;
        let minted = mint::first(paths, definition, &run.run, &mut supervisor)?;
        let roots = [&trust::host_roots()?, extra_roots].concat();
        versions::keep(paths, &run.box_name, definition.policy.hash(), &definition.policy_text)?;
        Ok(Self { paths, definition, run, supervisor, roots, rotation, journal: None, couriers, minted })
    }

    /// Opens the journal, delivers the policy with its links resolved under the container's `root`, and waits for the
    /// supervisor to accept them.
    pub fn begin(&mut self, root: &OwnedFd) -> Result<()> {
        let Definition { policy, policy_text, config, .. } = self.definition;
        let (source, folder) =
            (follow::source(policy, policy_text, root), self.paths.journal(&self.run.box_name, &self.run.run));
        Paths::create_private(&folder)?;
        let key = Arc::new(Key::read_or_create(&self.paths.data)?);
        let started = source.recorded_as(Action::RunStart, policy.hash());
        let book = Book::begin(&folder, self.run, key.clone(), clerk::limits(&config.records), started)?;
        let desk = Desk::new(self.run, folder, book)?;
        self.journal = Some((desk.clone(), key));
        self.set_up(&desk, source).inspect_err(|error| {
            let _ = desk.book().end(Event::new(Action::RunEnd).refused(format!("{error:#}")), true);
        })
    }

    fn set_up(&mut self, desk: &Desk, policy: PolicySource) -> Result<()> {
        let (roots, limits) = (std::mem::take(&mut self.roots), clerk::limits(&self.definition.config.records));
        self.couriers.owe(&self.run.run)?;
        let decisions = desk.book().decisions(1)?;
        self.supervisor.send(&FromKeeper::Begin { policy, roots, limits }, vec![decisions.into()])?;
        match self.supervisor.receive()?.0 {
            ToKeeper::Ready => Ok(()),
            ToKeeper::Failed(reason) => bail!("the supervisor cannot start: {reason}"),
            _ => bail!("the supervisor spoke out of turn"),
        }
    }

    /// Serves until the workload or a part ends. Then ends the rest, and records why.
    /// `is_safe` refuses a path that the workload could change.
    pub fn watch(
        mut self,
        watched: Watched,
        root: OwnedFd,
        mounts: Option<MountWatch>,
        is_safe: impl Fn(&Path) -> Result<()>,
    ) -> Result<()> {
        let Watched { workload, netfence, supervisor, stderr, signals, sources } = watched;
        let (desk, key) = self.journal.context("the run never began")?;
        let services =
            self.rotation.start(&desk).and_then(|()| Ok(mint::keep_fresh(self.minted, &desk)?)).and_then(|()| {
                Services::start(self.paths, self.definition, &desk, key, self.couriers, signals, sources)
            });
        let services = services.inspect_err(|error| {
            let cause = format!("the keeper failed: {error:#}");
            farewell::failure(&stderr, &cause);
            let _ = desk.book().end(Event::new(Action::RunEnd).refused(cause), false);
        })?;
        let mut watch = Watch { supervisor: self.supervisor, desk, services, stderr, failure: None };
        let follower = Follower::new(self.paths, self.definition, self.rotation, root, &is_safe);
        let served = watch.serve([&workload, &netfence, &supervisor], follower, mounts);
        let _ = pidfd_send_signal(&workload, Signal::KILL);
        if let Some(error) = served.err().filter(|error| !wire::is_hang_up(error)) {
            watch.failure = Some(format!("the keeper failed: {error}"));
        }

        // The supervisor's last words come before it has finished, and an engine does not wait long for them.
        watch.hear_out(GRACE)?;
        let endings = [reap("netfence", &netfence)?, reap("supervisor", &supervisor)?];
        // If it was slow, it has only now said how far it wrote, which the seal must match.
        watch.hear_out(Duration::ZERO)?;
        let Watch { desk, mut services, stderr, failure, .. } = watch;
        let has_supervisor_finished = endings[1].is_none();
        let failure = failure.or(endings.into_iter().flatten().next());
        failure.iter().for_each(|cause| farewell::failure(&stderr, cause));
        drop(stderr);

        desk.end();
        services.stop();
        let ended = failure.into_iter().fold(Event::new(Action::RunEnd), Event::refused);
        let sealed = desk.book().end(ended, has_supervisor_finished);
        services.finish();
        mint::hold_refreshes(&self.paths.running.join(&self.run.run));
        Ok(sealed?)
    }
}

/// The keeper's loop.
struct Watch {
    supervisor: Channel<FromKeeper, ToKeeper>,
    desk: Desk,
    services: Services,
    stderr: OwnedFd,
    failure: Option<String>,
}

impl Watch {
    /// Returns when one of `processes` has ended.
    fn serve(
        &mut self,
        processes: [&OwnedFd; 3],
        mut follower: Follower,
        mounts: Option<MountWatch>,
    ) -> io::Result<()> {
        let mut next_look = Instant::now() + follower.pause();
        loop {
            let room = if self.supervisor.is_backed_up() { PollFlags::OUT } else { PollFlags::empty() };
            let posted = self.desk.posted();
            let mut polled = Vec::from(processes.map(|process| PollFd::new(process, PollFlags::IN)));
            polled.extend([PollFd::new(&self.supervisor, PollFlags::IN | room), PollFd::new(&posted, PollFlags::IN)]);
            polled.extend(mounts.iter().map(|mounts| PollFd::new(&mounts.table, PollFlags::PRI)));
            let pause = Timespec::try_from(next_look.saturating_duration_since(Instant::now())).ok();
            retry_on_intr(|| poll(&mut polled, pause.as_ref()))?;
            let [workload, netfence, supervisor, has_spoken, has_post, has_mounted] = std::array::from_fn(|index| {
                polled.get(index).is_some_and(|polled| !(polled.revents() - PollFlags::OUT).is_empty())
            });
            if workload || netfence || supervisor {
                return Ok(());
            }
            if let Some(mounts) = mounts.as_ref().filter(|_| has_mounted) {
                (mounts.repair)()?;
            }
            if has_spoken {
                self.hear()?;
            }
            for (message, descriptors) in if has_post { self.desk.take_posted() } else { Vec::new() } {
                self.supervisor.post(&message, descriptors)?;
            }
            self.supervisor.flush()?;
            if Instant::now() >= next_look {
                follower.look(&self.desk);
                next_look = Instant::now() + follower.pause();
            }
        }
    }

    /// Listens until the supervisor hangs up, or is silent for as long as `patience`.
    fn hear_out(&mut self, patience: Duration) -> io::Result<()> {
        // One that left a message unread shows as a reset first, and only then as what it had said.
        while is_readable(&self.supervisor, patience)? && (self.hear().is_ok() || self.hear().is_ok()) {}
        Ok(())
    }

    fn hear(&mut self) -> io::Result<()> {
        match self.supervisor.try_receive()? {
            (ToKeeper::Denials(denials), _) => farewell::denials(&self.stderr, &self.desk.run().box_name, &denials),
            (ToKeeper::Failed(reason), _) => self.failure = Some(format!("the supervisor failed: {reason}")),
            (message, descriptors) => self.services.hear(message, descriptors)?,
        }
        Ok(())
    }
}

/// Waits for a part to end, and says what was wrong with its end, if anything.
fn reap(name: &str, part: &OwnedFd) -> io::Result<Option<String>> {
    let finished = is_readable(part, GRACE)?;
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
