//! Keeps the thread awake between events that follow each other closely.
//!
//! Waking an idle processor takes longer than judging a request. With a server so near that this matters, the thread
//! polls for a moment before it sleeps. Events that are further apart, as most are, cause no polling.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::{spawn_local, yield_now};

/// How long it polls after an event that came this soon after another.
const MOMENT: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Vigil {
    last: Cell<Option<Instant>>,
    is_busy: Notify,
}

impl Vigil {
    /// To be called for each request, response and connection.
    pub fn note(&self) {
        let now = Instant::now();
        if self.last.replace(Some(now)).is_some_and(|last| now - last < MOMENT) {
            self.is_busy.notify_one();
        }
    }

    pub fn start(self: &Rc<Self>) {
        let vigil = self.clone();
        spawn_local(async move {
            loop {
                vigil.is_busy.notified().await;
                while let Some(last) = vigil.last.get().filter(|last| last.elapsed() < MOMENT) {
                    yield_now().await;
                    if vigil.last.get() == Some(last) {
                        // Whoever is to cause the next event may be waiting for this processor.
                        std::thread::yield_now();
                    }
                }
            }
        });
    }
}
