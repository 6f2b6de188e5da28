//! The keeper's work in one run, from the supervisor's set-up to the last record.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use records::{Action, Book, Event, Key, RunInfo};
use wire::{Channel, FromKeeper, PolicySource, ToKeeper};

use crate::follow::{self, Follower};
use crate::services::Services;
use crate::ship::Couriers;
use crate::watch::{MountWatch, Part, Watch};
use crate::{Definition, Desk, Paths, Workload, clerk, mint, secrets, trust, versions};

/// `netfence` and `supervisor` are pidfds of the keeper's children.
pub struct Watched<'a> {
    pub workload: Workload<'a>,
    pub netfence: OwnedFd,
    pub supervisor: OwnedFd,
    /// In a box with targets, the pipe that brings the workload's own signals.
    pub signals: Option<OwnedFd>,
    pub sources: crate::activity::Sources,
}

pub struct Keeper<'a> {
    paths: &'a Paths,
    definition: &'a Definition,
    run: &'a RunInfo,
    supervisor: Channel<FromKeeper, ToKeeper>,
    roots: Vec<u8>,
    rotation: secrets::Rotation,
    key: Arc<Key>,
    desk: Option<Desk>,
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
        let key = Arc::new(Key::read_or_create(&paths.data)?);
        Ok(Self { paths, definition, run, supervisor, roots, rotation, key, desk: None, couriers, minted })
    }

    /// Opens the journal, delivers the policy's links as they resolve in the `workload`, and waits for the
    /// supervisor to accept them.
    pub fn begin(&mut self, workload: &Workload) -> Result<()> {
        let Definition { policy, policy_text, config, .. } = self.definition;
        let (source, folder) = (
            follow::source(policy, policy_text, workload.roots()[0]),
            self.paths.journal(&self.run.box_name, &self.run.run),
        );
        Paths::create_private(&folder)?;
        let started = source.recorded_as(Action::RunStart, policy.hash());
        let book = Book::begin(&folder, self.run, self.key.clone(), clerk::limits(&config.records), started)?;
        let desk = Desk::new(self.run, folder, book)?;
        self.desk = Some(desk.clone());
        self.set_up(&desk, source).inspect_err(|error| {
            let _ = desk.book().end(Event::new(Action::RunEnd).refused(format!("{error:#}")), true);
        })
    }

    fn set_up(&mut self, desk: &Desk, policy: PolicySource) -> Result<()> {
        let (roots, limits) = (std::mem::take(&mut self.roots), clerk::limits(&self.definition.config.records));
        self.couriers.owe(&self.run.run)?;
        let decisions = desk.book().decisions(1)?;
        self.supervisor.send(&FromKeeper::Begin { links: policy.links, roots, limits }, vec![decisions.into()])?;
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
        mounts: Option<MountWatch>,
        is_safe: impl Fn(&Path) -> Result<()>,
    ) -> Result<()> {
        let Watched { workload, netfence, supervisor, signals, sources } = watched;
        let desk = self.desk.context("the run never began")?;
        let services =
            self.rotation.start(&desk).and_then(|()| Ok(mint::keep_fresh(self.minted, &desk)?)).and_then(|()| {
                Services::start(self.paths, self.definition, &desk, self.key, self.couriers, signals, sources)
            });
        let services = services.inspect_err(|error| {
            let cause = format!("the keeper failed: {error:#}");
            workload.explain(&cause);
            let _ = desk.book().end(Event::new(Action::RunEnd).refused(cause), false);
        })?;
        let [netfence, supervisor] =
            [("netfence", netfence), ("supervisor", supervisor)].map(|(name, pidfd)| Part { name, pidfd });
        let mut watch =
            Watch { channel: self.supervisor, netfence, supervisor, workload, desk, services, failure: None };
        let served = watch.serve(Follower::new(self.paths, self.definition, self.rotation, &is_safe), mounts);
        if let Some(error) = served.err().filter(|error| !wire::is_hang_up(error)) {
            watch.failure = Some(format!("the keeper failed: {error}"));
        }
        let has_supervisor_finished = watch.end()?;
        let Watch { desk, mut services, workload, failure, .. } = watch;
        drop(workload);

        desk.end();
        services.stop();
        let ended = failure.into_iter().fold(Event::new(Action::RunEnd), Event::refused);
        let sealed = desk.book().end(ended, has_supervisor_finished);
        services.finish();
        mint::hold_refreshes(&self.paths.running.join(&self.run.run));
        Ok(sealed?)
    }
}
