//! Ships a box's journal to its `[telemetry]` targets, at least once.
//!
//! A `courier` serves one signal of one target, on a thread of its own. It takes a `batch` from where a run's `debt`
//! begins, with the records that the target `select`s, and hands it to an `outlet`: a `file`, or a `collector` whose
//! `answer` says what to do next. The `bell` tells couriers that the run is ending. `relay` is the way in for the
//! workload's own signals.

mod answer;
mod batch;
mod bell;
mod collector;
mod courier;
mod debt;
mod file;
mod outlet;
mod relay;
mod select;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use config::Sink;
use records::transcode::Signal;

use self::bell::{Bell, Phase};
use self::collector::Collector;
use self::courier::Courier;
use self::file::LogFile;
use self::outlet::Outlet;
use self::relay::Relay;
pub use self::{courier::Summary, file::locate};
use crate::{Definition, Desk, Paths};

/// How long the end of a run waits for collectors that are answering.
const AT_THE_END: Duration = Duration::from_secs(2);

/// A box's couriers, before they set off.
pub struct Couriers(Vec<Courier>);

impl Couriers {
    /// Opens the files of file targets.
    pub fn new(paths: &Paths, definition: &Definition) -> Result<Self> {
        let mut couriers = Vec::new();
        for (label, target) in &definition.config.telemetry {
            for signal in Signal::ALL {
                let outlet: Box<dyn Outlet> = match &target.sink {
                    Sink::File { path, max_bytes } => Box::new(
                        LogFile::open(locate(paths, path)?, *max_bytes)
                            .with_context(|| format!("cannot use the destination of [telemetry.{label}]"))?,
                    ),
                    Sink::Otlp(collector) => match Collector::new(collector, signal, definition) {
                        Some(collector) => Box::new(collector),
                        None => continue,
                    },
                };
                couriers.push(Courier::new(paths, definition.name.as_str(), label, signal, &target.include, outlet));
            }
        }
        Ok(Self(couriers))
    }

    /// Notes that `run` is to be shipped, whatever becomes of this process.
    pub(crate) fn owe(&mut self, run: &str) -> Result<()> {
        self.0.iter_mut().try_for_each(|courier| courier.owe(run))
    }

    /// `signals` is the pipe in which the supervisor writes the workload's.
    pub(crate) fn start(self, desk: &Desk, signals: Option<OwnedFd>) -> Result<Shipping> {
        let relay = signals.map(|pipe| Relay::start(pipe, desk.clone())).transpose()?;
        let bell = Arc::new(Bell::new(self.0.len()));
        for (index, courier) in self.0.into_iter().enumerate() {
            let (bell, desk) = (bell.clone(), desk.clone());
            thread::Builder::new().name("ship".into()).spawn(move || courier.serve(&bell.post(index), &desk))?;
        }
        Ok(Shipping { relay, bell, stopped: None })
    }

    /// Ships what runs that have ended left behind.
    pub fn settle(self) -> Vec<Summary> {
        thread::scope(|scope| {
            let threads: Vec<_> = self.0.into_iter().map(|courier| scope.spawn(|| courier.settle())).collect();
            threads.into_iter().map(|thread| thread.join().expect("a courier does not panic")).collect()
        })
    }
}

/// Couriers at work. Any that is still busy ends with the process.
pub(crate) struct Shipping {
    relay: Option<Relay>,
    bell: Arc<Bell>,
    stopped: Option<Instant>,
}

impl Shipping {
    /// Ships before the run's end is recorded, so that a gap for what is rejected can go with that.
    pub fn stop(&mut self) {
        self.relay.take().into_iter().for_each(Relay::finish);
        let stopped = *self.stopped.insert(Instant::now());
        self.bell.ring(Phase::Stopping, stopped + AT_THE_END / 2);
    }

    /// Ships the run's last records.
    pub fn finish(self) {
        self.bell.ring(Phase::Ended, self.stopped.unwrap_or_else(Instant::now) + AT_THE_END);
    }
}
