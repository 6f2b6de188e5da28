//! Counts things that are under way.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

#[derive(Clone, Default)]
pub struct Gauge(Rc<State>);

/// Counts until it is dropped.
pub struct Held(Rc<State>);

#[derive(Default)]
struct State {
    count: Cell<usize>,
    waiter: Cell<Option<Waker>>,
}

impl Gauge {
    pub fn hold(&self) -> Held {
        self.0.count.update(|count| count + 1);
        Held(self.0.clone())
    }

    pub fn hold_within(&self, limit: usize) -> Option<Held> {
        (self.0.count.get() < limit).then(|| self.hold())
    }

    pub fn is_zero(&self) -> bool {
        self.0.count.get() == 0
    }

    /// Ready when nothing is held. Only the latest caller is woken.
    pub fn poll_zero(&self, context: &Context) -> Poll<()> {
        if self.is_zero() {
            return Poll::Ready(());
        }
        self.0.waiter.set(Some(context.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.count.update(|count| count - 1);
        if self.0.count.get() == 0
            && let Some(waiter) = self.0.waiter.take()
        {
            waiter.wake();
        }
    }
}
