//! Serves the requests of one connection, in either HTTP version.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use config::Dialect;
use http::header::{CONNECTION, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio_util::io::InspectWriter;

use super::client::Client;
use super::half_close::HalfClose;
use super::reply::{Manner, Reply};
use super::resets::Resets;
use super::unparsed::Unparsed;
use super::{request, upgrade};
use crate::connection::Connection;
use crate::gauge::{Gauge, Held};
use crate::refusal::{CLOSED, DECLINED, Refusal};
use crate::standing::Underway;
use crate::upstream::Route;
use crate::{Spawn, limits};

/// What requests get.
pub enum Mode {
    Judge(Rc<Route>),
    /// A refusal that is already recorded.
    Explain(Refusal),
}

struct Session {
    connection: Rc<Connection>,
    mode: Mode,
    is_http2: bool,
    answers_owed: Gauge,
    /// Set by each request, until its answer is written.
    is_answering: Cell<bool>,
    /// The server's end, once it has switched protocols, and the request that asked for that.
    switched: Cell<Option<(OnUpgrade, Rc<Underway>)>>,
}

pub async fn serve(
    connection: &Rc<Connection>,
    client: Client<'_>,
    mode: Mode,
    sending: Option<Held>,
) -> hyper::Result<()> {
    let session = Rc::new(Session {
        connection: connection.clone(),
        mode,
        is_http2: client.is_http2,
        answers_owed: Gauge::default(),
        is_answering: Cell::new(false),
        switched: Cell::new(None),
    });
    if client.is_http2 {
        // Each stream has an end of its own, so the end of the connection means that the client has left.
        Box::pin(session.serve_http2(HalfClose::new(client.stream, Gauge::default(), sending))).await
    } else {
        session.serve_http1(HalfClose::new(client.stream, session.answers_owed.clone(), sending)).await
    }
}

impl Session {
    fn has_spoken_http(&self) -> bool {
        self.connection.standing.has_spoken_http.get()
    }

    /// Whether it repeats a refusal that a new connection may not get.
    fn is_passing(&self) -> bool {
        let is_outdated = self.connection.standing.is_outdated.get();
        matches!(&self.mode, Mode::Explain(refusal) if is_outdated || refusal.status.is_server_error())
    }

    async fn serve_http1(self: &Rc<Self>, stream: HalfClose<'_>) -> hyper::Result<()> {
        let stream = Unparsed::new(stream, &self.is_answering, &self.answers_owed);
        let mut served = http1::Builder::new()
            .auto_date_header(false)
            .header_read_timeout(None)
            .max_header_size(limits::HEAD_BYTES)
            .max_headers(limits::HEADERS)
            .preserve_header_case(matches!(&self.mode, Mode::Judge(route) if route.keeps_case))
            .serve_connection(TokioIo::new(stream), service_fn(|request| self.answer(request)));
        let refusal = match (&mut served).await {
            Ok(()) => {
                let http1::Parts { io, read_buf, .. } = served.into_parts();
                let mut stream = io.into_inner().stream;
                if let (Some((server, request)), Mode::Judge(route)) = (self.switched.take(), &self.mode) {
                    Box::pin(upgrade::relay(route, &request, &mut stream, read_buf, server.await?)).await;
                }
                // hyper leaves this out once a client has asked for an upgrade.
                let _ = stream.shutdown().await;
                return Ok(());
            }
            Err(error) if error.is_parse_too_large() => Refusal::head_too_large(&self.connection.place()),
            // hyper tells this kind only in words.
            Err(error) if error.is_parse() && error.to_string() == "invalid URI" => {
                Refusal::malformed_url(&self.connection.place())
            }
            Err(error) if error.is_parse() || (error.is_incomplete_message() && !self.has_spoken_http()) => {
                Refusal::not_http(&self.connection.place())
            }
            Err(error) => return Err(error),
        };
        let refusal = match &self.mode {
            Mode::Judge(_) => {
                self.connection.refuse(None, &refusal).written().await;
                &refusal
            }
            Mode::Explain(earlier) => earlier,
        };
        // The client may have left.
        let _ = served.into_parts().io.into_inner().explain(refusal, &self.connection.supervisor.box_name).await;
        Ok(())
    }

    async fn serve_http2(self: &Rc<Self>, stream: HalfClose<'_>) -> hyper::Result<()> {
        let (mut resets, connection) = (Resets::default(), &self.connection);
        let stream = InspectWriter::new(stream, |written| {
            if let Mode::Judge(_) = self.mode {
                resets.feed(written, |why| {
                    drop(connection.refuse(None, &Refusal::malformed_http2(&connection.place(), why)))
                });
            }
        });
        let served = http2::Builder::new(Spawn)
            .auto_date_header(false)
            .max_concurrent_streams(limits::STREAMS)
            .max_pending_accept_reset_streams(limits::STREAMS as usize)
            .initial_stream_window_size(limits::STREAM_WINDOW)
            .initial_connection_window_size(limits::CONNECTION_WINDOW)
            .max_send_buf_size(limits::STREAM_BUFFER)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .serve_connection(TokioIo::new(stream), service_fn(|request| self.answer(request)));
        let mut served = pin!(served);
        let mut is_closing = false;
        poll_fn(|context| {
            let progress = served.as_mut().poll(context);
            if progress.is_pending() && !is_closing && self.is_passing() && self.has_spoken_http() {
                is_closing = true;
                served.as_mut().graceful_shutdown();
                context.waker().wake_by_ref();
            }
            progress
        })
        .await
    }

    /// An error resets an HTTP/2 stream, or an HTTP/1 connection.
    fn answer(
        self: &Rc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Reply>, h2::Error>> + use<> {
        self.connection.standing.has_spoken_http.set(true);
        self.is_answering.set(true);
        let (session, owed, sending) =
            (self.clone(), self.answers_owed.hold(), self.connection.supervisor.sending.hold());
        async move {
            let (manner, mut dialect) = (Manner::of(&request), Dialect::default());
            let is_awaited = (!session.is_http2 && !request.body().is_end_stream()).then(|| Rc::new(Cell::new(true)));
            let outcome = match &session.mode {
                Mode::Judge(route) => request::forward(route, request, is_awaited.clone(), &mut dialect).await,
                Mode::Explain(refusal) => {
                    let Connection { supervisor, standing, .. } = &*session.connection;
                    let asked = Some((request.method().as_str(), request.uri().path()));
                    supervisor.recorder.recent.note(&standing.subject.borrow(), asked, refusal);
                    Err(refusal.clone())
                }
            };
            drop(sending);
            let mut is_last = session.is_passing();
            let mut reply = match outcome {
                Ok((mut response, exchange)) => {
                    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                        session.switched.set(Some((hyper::upgrade::on(&mut response), exchange.request.clone())));
                    }
                    Reply::relay(response, exchange, owed)
                }
                // The client still has the body, and knows from this that it may send it again.
                Err(refusal) if session.is_http2 && refusal.cause == DECLINED => {
                    return Err(h2::Reason::REFUSED_STREAM.into());
                }
                // Clients know when to send a request again whose kept connection was closed.
                Err(refusal) if refusal.cause == CLOSED => return Err(h2::Reason::CANCEL.into()),
                Err(refusal) => {
                    is_last |= refusal.status.is_server_error();
                    Reply::explain(&refusal, &session.connection.supervisor.box_name, manner, &dialect, owed)
                }
            };
            // hyper closes a connection whose body is given up, and would not tell the client, who then uses it again.
            if is_last || is_awaited.is_some_and(|is_awaited| is_awaited.get()) {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(reply)
        }
    }
}
