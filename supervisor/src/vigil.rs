//! Keeps the thread awake between events that follow each other closely.
//!
//! Waking an idle processor takes longer than judging a request. With a server so near that this matters, the thread
//! polls for a moment before it sleeps. It does so only after a kind of event whose last one was followed that soon, so
//! a distant server or a thinking agent causes no polling.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::{spawn_local, yield_now};

/// How long it polls after an event.
const MOMENT: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Connection,
    Request,
    Response,
}

#[derive(Default)]
pub struct Vigil {
    last: Cell<Option<(Event, Instant)>>,
    /// For each kind of event.
    was_followed_soon: [Cell<bool>; 3],
    is_busy: Notify,
}

impl Vigil {
    pub fn note(&self, event: Event) {
        let now = Instant::now();
        if let Some((last, then)) = self.last.replace(Some((event, now))) {
            self.was_followed_soon[last as usize].set(now - then < MOMENT);
        }
        if self.was_followed_soon[event as usize].get() {
            self.is_busy.notify_one();
        }
    }

    /// The last event, while the next is expected at any moment.
    fn expecting(&self) -> Option<(Event, Instant)> {
        self.last.get().filter(|(event, then)| self.was_followed_soon[*event as usize].get() && then.elapsed() < MOMENT)
    }

    pub fn start(self: &Rc<Self>) {
        let vigil = self.clone();
        spawn_local(async move {
            loop {
                vigil.is_busy.notified().await;
                while let Some(last) = vigil.expecting() {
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
