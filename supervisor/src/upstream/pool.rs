//! Keeps upstream connections for all of the workload's connections to share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Instant;

use config::{Grant, Host};
use hyper::client::conn::{http1, http2};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::Upload;
use crate::gauge::{Gauge, Held};
use crate::limits;

#[derive(Default)]
pub struct Pool {
    /// By host, port, and whether TLS is spoken.
    shelves: RefCell<HashMap<(Host, u16, bool), Rc<Shelf>>>,
    idle: Gauge,
    is_swept: Cell<bool>,
}

/// The connections to one server, and what is known of it.
#[derive(Default)]
pub struct Shelf {
    /// The latest used last.
    idle: RefCell<Vec<Idle>>,
    all_idle: Gauge,
    shared: RefCell<Vec<Rc<Shared>>>,
    /// Held while a connection is opened that others may be able to share.
    pub opening: Mutex<()>,
    pub has_http2: Cell<bool>,
    pub lacks_http2: Cell<bool>,
    /// It did not agree to HTTP/1.1 when offered only that.
    pub may_lack_http1: Cell<bool>,
    /// It has closed a reused connection in place of answering.
    pub drops_reused: Cell<bool>,
}

/// An HTTP/1 connection, which carries one exchange at a time.
pub struct Single {
    pub sender: http1::SendRequest<Upload>,
    pub address: IpAddr,
    pub ends_at_proxy: bool,
    /// When its last exchange ended, if it has had one.
    pub last_used: Option<Instant>,
}

/// An HTTP/2 connection. Each reference beside the shelf's is a stream.
pub struct Shared {
    pub sender: http2::SendRequest<Upload>,
    pub address: IpAddr,
    /// How many streams the server takes at present.
    pub capacity: Box<dyn Fn() -> usize>,
    pub has_seen_sweep: Cell<bool>,
}

struct Idle {
    single: Single,
    has_seen_sweep: bool,
    _slot: Held,
}

pub enum Upstream {
    Single(Single),
    Shared(Rc<Shared>),
}

/// An upstream connection in use. Dropped after its exchange is complete, it returns to the pool.
pub struct Lease {
    upstream: Option<Upstream>,
    shelf: Rc<Shelf>,
}

impl Pool {
    pub fn shelf(self: &Rc<Self>, host: &Host, port: u16, is_tls: bool) -> Rc<Shelf> {
        if !self.is_swept.replace(true) {
            spawn_local(self.clone().sweep());
        }
        let new_shelf = || Rc::new(Shelf { all_idle: self.idle.clone(), ..Shelf::default() });
        self.shelves.borrow_mut().entry((host.clone(), port, is_tls)).or_insert_with(new_shelf).clone()
    }

    /// Closes connections that went unused from one sweep to the next. No request has to set a timer.
    async fn sweep(self: Rc<Self>) {
        while self.is_swept.get() {
            sleep(limits::POOL_SWEEP).await;
            let mut shelves = self.shelves.borrow_mut();
            let has_room = shelves.len() <= limits::NAMES as usize;
            shelves.retain(|_, shelf| {
                let (mut idle, mut shared) = (shelf.idle.borrow_mut(), shelf.shared.borrow_mut());
                idle.retain_mut(|idle| !std::mem::replace(&mut idle.has_seen_sweep, true));
                shared.retain(|shared| Rc::strong_count(shared) > 1 || !shared.has_seen_sweep.replace(true));
                !idle.is_empty()
                    || !shared.is_empty()
                    || Rc::strong_count(shelf) > 1
                    || (has_room && shelf.drops_reused.get())
            });
            self.is_swept.set(!shelves.is_empty());
        }
    }
}

/// Another program's grant may have opened a connection, so its address is checked against the taker's.
impl Shelf {
    /// No client retries the first request of a connection, so that gets only one which is unlikely to be closing.
    pub fn take_single(&self, grant: &Grant, may_forward: bool, is_first: bool) -> Option<Upstream> {
        let fits =
            |single: &Single| (may_forward || !single.ends_at_proxy) && grant.check_address(single.address).is_ok();
        let mut idle = self.idle.borrow_mut();
        let index = idle.iter().rposition(|idle| fits(&idle.single))?;
        let single = idle.remove(index).single;
        let is_fresh = || !self.drops_reused.get() && single.last_used.is_some_and(|at| at.elapsed() < limits::FRESH);
        // One that is passed over is closed, as a new one will take its place.
        (!is_first || is_fresh()).then_some(Upstream::Single(single))
    }

    /// Only one with room, so that no request waits behind streams that may never end.
    pub fn take_shared(&self, grant: &Grant) -> Option<Upstream> {
        let mut all = self.shared.borrow_mut();
        all.retain(|shared| !shared.sender.is_closed());
        let has_room =
            |shared: &Rc<Shared>| Rc::strong_count(shared) <= (shared.capacity)().min(limits::STREAMS as usize);
        let shared = all.iter().find(|shared| has_room(shared) && grant.check_address(shared.address).is_ok())?;
        shared.has_seen_sweep.set(false);
        Some(Upstream::Shared(shared.clone()))
    }

    pub fn share(&self, shared: Shared) -> Upstream {
        let shared = Rc::new(shared);
        self.shared.borrow_mut().push(shared.clone());
        Upstream::Shared(shared)
    }

    /// Gives the connection no further stream.
    pub fn retire(&self, shared: &Rc<Shared>) {
        self.shared.borrow_mut().retain(|other| !Rc::ptr_eq(other, shared));
    }

    pub fn lease(self: &Rc<Self>, upstream: Upstream) -> Lease {
        Lease { upstream: Some(upstream), shelf: self.clone() }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Upstream::Single(mut single)) = self.upstream.take()
            && single.sender.is_ready()
            && let Some(slot) = self.shelf.all_idle.hold_within(limits::IDLE_UPSTREAMS)
        {
            single.last_used = Some(Instant::now());
            self.shelf.idle.borrow_mut().push(Idle { single, has_seen_sweep: false, _slot: slot });
        }
    }
}
