//! The run's containers, as the keeper holds them: one, or those of a pod.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use config::printable;
use records::{Action, Event};
use rustix::net::{SocketFlags, accept_with};
use serde::{Deserialize, Serialize};
use wire::{Channel, FromKeeper, Ward, is_readable};

use crate::Desk;
use crate::watchdog::{SILENCE, Step, Watchdog};

/// How long a runtime that has called has to speak.
const PATIENCE: Duration = Duration::from_secs(5);

/// From the runtime that makes a further container of a pod. The keeper answers with a [`Welcome`].
/// Descriptors: the container's root directory and `hosts`, then its [`Ward`].
#[derive(Serialize, Deserialize)]
pub struct Joining {
    pub name: String,
    pub image: String,
}

pub type Welcome = Result<(), String>;

/// With true, freezes every container; with false, undoes that.
pub type Freeze<'a> = Box<dyn Fn(bool) -> Result<()> + 'a>;

pub struct Workload<'a> {
    /// Each with its root directory. The run is that of the first.
    containers: Vec<(Ward, OwnedFd)>,
    /// In a pod, listens for [`Joining`].
    door: Option<OwnedFd>,
    watchdog: Watchdog,
    freeze: Freeze<'a>,
}

impl<'a> Workload<'a> {
    pub fn new(first: Ward, root: OwnedFd, door: Option<OwnedFd>, supervisor: i32, freeze: Freeze<'a>) -> Self {
        Self { containers: vec![(first, root)], door, watchdog: Watchdog::new(supervisor), freeze }
    }

    pub(crate) fn first(&self) -> &Ward {
        &self.containers[0].0
    }

    pub(crate) fn roots(&self) -> Vec<&OwnedFd> {
        self.containers.iter().map(|(_, root)| root).collect()
    }

    /// Readable when a container other than the first joins or ends.
    pub(crate) fn comings_and_goings(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.containers[1..].iter().map(|(ward, _)| &ward.process).chain(&self.door).map(AsFd::as_fd)
    }

    /// Lets go of those that have ended, and takes in one that is joining. Its runtime waits for the answer.
    pub(crate) fn muster(
        &mut self,
        desk: &Desk,
        link: impl FnOnce(&OwnedFd) -> Result<()>,
    ) -> Option<(Channel<Welcome, Joining>, Welcome)> {
        self.containers.extract_if(1.., |(ward, _)| ward.ends_within(Duration::ZERO)).for_each(drop);
        let door = self.door.as_ref().filter(|door| is_readable(door, Duration::ZERO))?;
        // A runtime that is not answered gives up, and says so.
        let mut runtime = Channel::<Welcome, Joining>::from(accept_with(door, SocketFlags::CLOEXEC).ok()?);
        is_readable(&runtime, PATIENCE);
        let (Joining { name, image }, descriptors) = runtime.try_receive().ok()?;
        let ([root, hosts], ward) = Ward::split(descriptors).ok()?;
        let (event, container) = (Event::new(Action::Join), format!("container {name} of {image}"));
        let welcome = link(&root).map_err(|error| format!("{error:#}"));
        match &welcome {
            Ok(()) => {
                self.containers.push((ward, root));
                desk.record(event.message(format!("{container} joined")));
                desk.post(FromKeeper::Hosts, vec![hosts]);
            }
            Err(why) => desk.record(event.refused(format!("{container} cannot join: {why}"))),
        }
        Some((runtime, welcome))
    }

    /// To be called a few times a second. Fails if the workload should be frozen, and is not.
    pub(crate) fn look(&mut self, desk: &Desk) -> io::Result<()> {
        match self.watchdog.look() {
            Some(Step::Ask) => desk.post(FromKeeper::Ping, vec![]),
            Some(Step::Freeze) => {
                let silence = format!("the supervisor has not answered for {} s", SILENCE.as_secs());
                (self.freeze)(true).map_err(|error| io::Error::other(format!("{silence}, and {error:#}")))?;
                desk.record(Event::new(Action::Freeze).message(silence));
            }
            None => {}
        }
        Ok(())
    }

    pub(crate) fn answered(&mut self, desk: &Desk) -> io::Result<()> {
        if self.watchdog.has_frozen() {
            (self.freeze)(false).map_err(|error| io::Error::other(format!("{error:#}")))?;
            desk.record(Event::new(Action::Thaw).message("the supervisor answers again"));
        }
        self.watchdog.answered();
        Ok(())
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.watchdog.has_frozen()
    }

    pub(crate) fn explain(&self, cause: &str) {
        self.containers.iter().for_each(|(ward, _)| ward.explain(&printable(cause)));
    }

    pub(crate) fn kill(&self) {
        self.containers.iter().rev().for_each(|(ward, _)| ward.kill());
    }
}
