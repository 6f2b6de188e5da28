//! The keeper's threads: where they start, hear from the supervisor, and stop.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use records::Key;
use wire::ToKeeper;

use crate::activity::{Observer, Sources};
use crate::clerk::Clerk;
use crate::ship::{Couriers, Shipping};
use crate::{Definition, Desk, Paths};

pub struct Services {
    desk: Desk,
    shipping: Shipping,
    observer: Option<Observer>,
    clerk: Option<JoinHandle<()>>,
}

impl Services {
    /// Capabilities belong to threads, so this comes after the keeper has dropped its own. An error ends the run.
    pub fn start(
        paths: &Paths,
        definition: &Definition,
        desk: &Desk,
        key: Arc<Key>,
        couriers: Couriers,
        signals: Option<OwnedFd>,
        sources: Sources,
    ) -> Result<Self> {
        let clerk = Some(Clerk::start(paths, definition.config.records, desk, key)?);
        Ok(Self {
            // Each on a line of its own.
            desk: desk.clone(),
            shipping: couriers.start(desk, signals)?,
            observer: Some(Observer::start(sources, definition.config.activity, desk)?),
            clerk,
        })
    }

    /// Runs on the keeper's loop, so it must not wait.
    pub fn hear(&mut self, message: ToKeeper, _descriptors: Vec<OwnedFd>) -> io::Result<()> {
        match message {
            ToKeeper::Event(event) => self.desk.record(event),
            ToKeeper::Proposal { number, program, json } => crate::proposals::hear(&self.desk, number, program, &json),
            ToKeeper::Written(progress) => self.desk.follow_decisions(Some(progress)),
            _ => return Err(io::Error::other("the supervisor spoke out of turn")),
        }
        Ok(())
    }

    /// The workload and the other parts are gone, [`Desk::ended`] is readable, and the run's end is not yet recorded.
    pub fn stop(&mut self) {
        self.observer.take().into_iter().for_each(Observer::finish);
        let _ = self.clerk.take().map(JoinHandle::join);
        // Last, after all that records.
        self.shipping.stop();
    }

    /// The run's end is recorded and sealed.
    pub fn finish(self) {
        self.shipping.finish();
    }
}
