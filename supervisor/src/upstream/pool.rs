//! Sends requests over upstream connections that all of the workload's connections share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;

use config::{Grant, Host};
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::connection::Connection;
use crate::gauge::{Gauge, Held};
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::{Stream, limits};

#[derive(Default)]
pub struct Pool {
    /// By host, port, and whether TLS is spoken.
    shelves: RefCell<HashMap<(Host, u16, bool), Rc<Shelf>>>,
    idle: Gauge,
    is_swept: Cell<bool>,
}

/// The idle connections to one server, the latest used last.
struct Shelf {
    idle: RefCell<Vec<Idle>>,
    all_idle: Gauge,
}

struct Upstream {
    sender: SendRequest<Incoming>,
    address: IpAddr,
}

struct Idle {
    upstream: Upstream,
    has_seen_sweep: bool,
    _slot: Held,
}

/// The way to its server for the requests of one of the workload's connections.
pub struct Route<'a> {
    pub connection: &'a Connection,
    pub grant: &'a Grant,
    pub is_tls: bool,
    shelf: Rc<Shelf>,
}

/// An upstream connection in use. Dropped after its exchange is complete, it returns to the pool.
pub struct Lease {
    upstream: Option<Upstream>,
    shelf: Rc<Shelf>,
}

impl Pool {
    pub fn route<'a>(self: &Rc<Self>, connection: &'a Connection, grant: &'a Grant, is_tls: bool) -> Route<'a> {
        if !self.is_swept.replace(true) {
            spawn_local(self.clone().sweep());
        }
        let new_shelf = || Rc::new(Shelf { idle: RefCell::default(), all_idle: self.idle.clone() });
        let key = (connection.host.clone(), connection.port, is_tls);
        let shelf = self.shelves.borrow_mut().entry(key).or_insert_with(new_shelf).clone();
        Route { connection, grant, is_tls, shelf }
    }

    /// Closes connections that went unused from one sweep to the next. No request has to set a timer.
    async fn sweep(self: Rc<Self>) {
        while self.is_swept.get() {
            sleep(limits::POOL_SWEEP).await;
            let mut shelves = self.shelves.borrow_mut();
            shelves.retain(|_, shelf| {
                let mut idle = shelf.idle.borrow_mut();
                idle.retain_mut(|idle| !std::mem::replace(&mut idle.has_seen_sweep, true));
                !idle.is_empty() || Rc::strong_count(shelf) > 1
            });
            self.is_swept.set(!shelves.is_empty());
        }
    }
}

impl Route<'_> {
    /// A request is tried again only when hyper hands it back, which means that none of it was written.
    pub async fn send(
        &self,
        permit: Permit,
        mut request: Request<Incoming>,
    ) -> Result<(Response<Incoming>, Lease), Refusal> {
        loop {
            let (mut upstream, is_pooled) = match self.take_idle() {
                Some(upstream) => (upstream, true),
                None => (Box::pin(self.open(&permit)).await?, false),
            };
            let mut error = match upstream.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, Lease { upstream: Some(upstream), shelf: self.shelf.clone() })),
                Err(error) => error,
            };
            match error.take_message() {
                Some(unsent) if is_pooled => request = unsent,
                _ => return Err(Refusal::no_response(&self.connection.place(), error.error())),
            }
        }
    }

    /// Another program's grant may have opened the connection, so its address is checked against this one.
    fn take_idle(&self) -> Option<Upstream> {
        let mut idle = self.shelf.idle.borrow_mut();
        let index = idle.iter().rposition(|idle| self.grant.check_address(idle.upstream.address).is_ok())?;
        Some(idle.remove(index).upstream)
    }

    async fn open(&self, permit: &Permit) -> Result<Upstream, Refusal> {
        let dialler = &self.connection.supervisor.dialler;
        let (socket, address) = dialler.tcp(permit, self.connection, self.grant).await?;
        let stream: Box<dyn Stream> =
            if self.is_tls { dialler.secure(socket, self.connection).await? } else { Box::new(socket) };
        let (sender, driver) = http1::Builder::new()
            .max_header_size(limits::HEAD_BYTES)
            .max_headers(limits::HEADERS)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Refusal::no_response(&self.connection.place(), &error))?;
        // Its errors reach whoever waits for the response or reads the body.
        spawn_local(driver);
        Ok(Upstream { sender, address })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(upstream) = self.upstream.take().filter(|upstream| upstream.sender.is_ready())
            && let Some(slot) = self.shelf.all_idle.hold_within(limits::IDLE_UPSTREAMS)
        {
            self.shelf.idle.borrow_mut().push(Idle { upstream, has_seen_sweep: false, _slot: slot });
        }
    }
}
