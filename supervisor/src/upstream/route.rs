//! Sends the requests of one of the workload's connections, none of them twice.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use http::uri::Scheme;
use http::{HeaderMap, HeaderName, Request, Response, Version, header};
use hyper::body::{Body, Incoming};

use super::pool::{Shared, Shelf, Single, Upstream};
use super::{Dialled, Lease, Upload, version};
use crate::connection::Connection;
use crate::recorder::Permit;
use crate::refusal::{Refusal, source_of};

/// How many new connections may turn one request away before that is the answer.
const NEW_CONNECTIONS: usize = 3;

/// The way to its server for the requests of one of the workload's connections.
pub struct Route {
    pub connection: Rc<Connection>,
    pub is_tls: bool,
    /// Whether header names keep their case.
    pub keeps_case: bool,
    pub(super) shelf: Rc<Shelf>,
    /// Where its HTTP/1 connections are kept in place of `shelf`, once no other client may have them.
    own: OnceCell<Rc<Shelf>>,
    has_sent: Cell<bool>,
    /// A connection that is already open, to be used first.
    pub(super) dialled: Cell<Option<Dialled>>,
}

/// What a request asks of its connection.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub http2: bool,
    pub upgrade: bool,
    pub may_forward: bool,
    /// Whether it is the first on the client's connection.
    pub is_first: bool,
}

struct Failure {
    refusal: Refusal,
    /// The request, if the server cannot have acted on it and it is still whole.
    unsent: Option<Box<Request<Upload>>>,
}

impl Route {
    pub fn pooled(connection: Rc<Connection>, is_tls: bool) -> Self {
        let shelf = connection.supervisor.pool.shelf(&connection.host, connection.port, is_tls);
        Self {
            connection,
            is_tls,
            keeps_case: false,
            shelf,
            own: OnceCell::new(),
            has_sent: false.into(),
            dialled: None.into(),
        }
    }

    /// For plain HTTP that began as a tunnel: its connections to the server are its own, and end with it.
    pub fn private(connection: Rc<Connection>, dialled: Option<Dialled>) -> Self {
        let (shelf, own) = (Rc::default(), Rc::<Shelf>::default().into());
        Self {
            connection,
            is_tls: false,
            keeps_case: true,
            shelf,
            own,
            has_sent: false.into(),
            dialled: dialled.into(),
        }
    }

    pub fn scheme(&self) -> Scheme {
        if self.is_tls { Scheme::HTTPS } else { Scheme::HTTP }
    }

    pub async fn send(
        &self,
        permit: Permit,
        mut request: Request<Upload>,
    ) -> Result<(Response<Incoming>, Lease), Refusal> {
        let upgrade = request.headers().contains_key(header::UPGRADE);
        // A proxy answers TRACE with its own credentials.
        let may_forward = !self.is_tls && !upgrade && !request.method().as_str().eq_ignore_ascii_case("TRACE");
        // No whole URL spells `*`.
        let (may_forward, is_first) = (may_forward && request.uri().path() != "*", !self.has_sent.replace(true));
        let needs = Needs { http2: request.version() == Version::HTTP_2, upgrade, may_forward, is_first };
        self.notice_login(request.headers(), header::AUTHORIZATION);
        let mut opened = 0;
        loop {
            let mut upstream = match self.take(needs) {
                Some(upstream) => upstream,
                None => {
                    opened += 1;
                    Box::pin(self.open_or_join(&permit, needs)).await?
                }
            };
            self.connection.reach(match &upstream {
                Upstream::Single(single) => single.address,
                Upstream::Shared(shared) => shared.address,
            })?;
            let outcome = match &mut upstream {
                Upstream::Single(single) => self.send_http1(single, request, needs).await,
                Upstream::Shared(shared) => Box::pin(self.send_http2(shared, request)).await,
            };
            match outcome {
                Ok(response) => {
                    self.notice_login(response.headers(), header::WWW_AUTHENTICATE);
                    return Ok((response, self.singles().lease(upstream)));
                }
                Err(Failure { unsent: Some(unsent), .. }) if opened < NEW_CONNECTIONS => request = *unsent,
                Err(Failure { refusal, .. }) => {
                    // A server that was still starting may have been taken for one that speaks only HTTP/1.
                    self.shelf.lacks_http2.set(false);
                    return Err(refusal);
                }
            }
        }
    }

    /// NTLM and Negotiate log in the connection, and not the request.
    fn notice_login(&self, headers: &HeaderMap, name: HeaderName) {
        let items = headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
        let mut schemes = items.filter_map(|item| item.trim_ascii_start().split(u8::is_ascii_whitespace).next());
        if schemes.any(|scheme| scheme.eq_ignore_ascii_case(b"ntlm") || scheme.eq_ignore_ascii_case(b"negotiate")) {
            self.own.get_or_init(Rc::default);
        }
    }

    fn singles(&self) -> &Rc<Shelf> {
        self.own.get().unwrap_or(&self.shelf)
    }

    fn may_share(&self, needs: Needs) -> bool {
        !needs.upgrade && !self.shelf.lacks_http2.get() && (needs.http2 || self.shelf.may_lack_http1.get())
    }

    fn take(&self, needs: Needs) -> Option<Upstream> {
        let grant = self.connection.grant().ok()?;
        match self.may_share(needs) {
            true => self.shelf.take_shared(&grant),
            false => self.singles().take_single(&grant, needs.may_forward, needs.is_first),
        }
    }

    /// Waits for at most one connection that another request is opening, so that failures do not queue up.
    async fn open_or_join(&self, permit: &Permit, needs: Needs) -> Result<Upstream, Refusal> {
        let turn = self.may_share(needs).then(|| self.shelf.opening.try_lock());
        if let Some(Err(_)) = turn {
            drop(self.shelf.opening.lock().await);
            if let Some(upstream) = self.take(needs) {
                return Ok(upstream);
            }
        }
        self.open(permit, needs).await
    }

    /// hyper hands a request back only if none of it was written.
    async fn send_http1(
        &self,
        single: &mut Single,
        mut request: Request<Upload>,
        needs: Needs,
    ) -> Result<Response<Incoming>, Failure> {
        Upload::await_continue(&mut request);
        let proxy = self.connection.supervisor.dialler.proxy.as_ref().filter(|_| single.ends_at_proxy);
        version::to_http1(&mut request).map_err(|_| self.malformed())?;
        if let Some(proxy) = proxy {
            version::to_whole_url(&mut request, self.scheme()).map_err(|_| self.malformed())?;
            proxy.authorize(&mut request);
        }
        let response = single.sender.try_send_request(request).await.map_err(|mut error| {
            let mut unsent = error.take_message();
            unsent.iter_mut().for_each(|request| drop(request.headers_mut().remove(header::PROXY_AUTHORIZATION)));
            let error = error.error();
            if single.last_used.is_some() && unsent.is_none() && !error.is_parse() && !error.is_user() {
                self.shelf.drops_reused.set(true);
                if !needs.is_first && !needs.http2 {
                    return Failure { refusal: Refusal::closed(&self.connection.place(), error), unsent: None };
                }
            }
            self.failure(error, unsent)
        })?;
        if let Some(proxy) = proxy {
            proxy.screen(&response, &self.connection.place()).map_err(|refusal| Failure { refusal, unsent: None })?;
        }
        Ok(response)
    }

    async fn send_http2(
        &self,
        shared: &Rc<Shared>,
        mut request: Request<Upload>,
    ) -> Result<Response<Incoming>, Failure> {
        version::to_http2(&mut request, self.scheme()).map_err(|_| self.malformed())?;
        let (head, body) = request.into_parts();
        let copy = body.is_end_stream().then(|| Box::new(Request::from_parts(head.clone(), Upload::default())));
        shared.sender.clone().try_send_request(Request::from_parts(head, body)).await.map_err(|mut error| {
            let failure = match error.take_message() {
                None if is_declined(error.error()) => {
                    Failure { refusal: Refusal::declined(&self.connection.place()), unsent: copy }
                }
                None => return self.failure(error.error(), None),
                unsent => self.failure(error.error(), unsent),
            };
            self.shelf.retire(shared);
            failure
        })
    }

    fn failure(&self, error: &hyper::Error, unsent: Option<Request<Upload>>) -> Failure {
        Failure { refusal: Refusal::no_response(&self.connection.place(), error), unsent: unsent.map(Box::new) }
    }

    fn malformed(&self) -> Failure {
        Failure { refusal: Refusal::not_http(&self.connection.place()), unsent: None }
    }
}

/// Whether the server has promised that it did nothing with the request (RFC 9113, section 8.7).
fn is_declined(error: &hyper::Error) -> bool {
    source_of::<h2::Error>(error).filter(|error| error.is_remote()).is_some_and(|error| {
        error.reason() == Some(if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM })
    })
}
