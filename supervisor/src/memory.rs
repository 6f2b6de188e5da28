//! Keeps all that connections hold, together, within what the box's parts may use.
//!
//! Each buffer has a limit of its own, but most are never full, so a count of connections that was safe for the
//! worst case would be far below real use. The heap is measured instead, and only while connections are open.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use netfence::sys::heap_bytes;
use tokio::task::{spawn_local, yield_now};
use tokio::time::sleep;

use crate::refusal::Refusal;
use crate::{Supervisor, limits};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// One in so many connections is ended at a time.
const SHED_SHARE: usize = 16;

#[derive(Default)]
pub struct Memory {
    is_watched: Cell<bool>,
    is_short: Cell<bool>,
}

impl Memory {
    /// Whether there is room for another request.
    pub fn admit(&self) -> Result<(), Refusal> {
        if self.is_short.get() && heap_bytes() > limits::BUSY_BYTES { Err(Refusal::memory_short()) } else { Ok(()) }
    }
}

/// To be called for each new connection.
pub fn watch(supervisor: &Rc<Supervisor>) {
    if !supervisor.memory.is_watched.replace(true) {
        spawn_local(measure(supervisor.clone()));
    }
}

async fn measure(supervisor: Rc<Supervisor>) {
    let mut used = 0;
    while !supervisor.connections.is_zero() {
        // The one thread fills about a byte in a nanosecond.
        sleep(Duration::from_nanos(limits::BUSY_BYTES.saturating_sub(used) as u64).max(SHORTEST_PAUSE)).await;
        used = heap_bytes();
        supervisor.memory.is_short.set(used > limits::BUSY_BYTES);
        if used > limits::FULL_BYTES {
            shed(&supervisor);
            // Their tasks, then their streams', and then the servers' each need a turn to let go.
            for _ in 0..3 {
                yield_now().await;
            }
        }
    }
    supervisor.memory.is_short.set(false);
    supervisor.memory.is_watched.set(false);
}

/// Ends the newest connections, so that a flood does not cost the work that was under way before it.
fn shed(supervisor: &Supervisor) {
    let mut open = supervisor.policy.connections();
    open.retain(|connection| !connection.standing.is_revoked());
    for connection in open.iter().rev().take(open.len().div_ceil(SHED_SHARE)) {
        connection.end(Refusal::memory_full(&connection.place()));
    }
}
