//! Passes a connection through untouched, once its first bytes agree with the name that was allowed.

use std::cell::Cell;
use std::rc::Rc;

use config::{Grant, Host};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::connection::{Connection, HTTPS_PORT};
use crate::gauge::Held;
use crate::opening::{Opening, is_http2_settings};
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::relay::{Cut, End, Outlet, reset_on_close};
use crate::upstream::Dialled;
use crate::{limits, web};

const READ_BYTES: usize = 2048;

enum Stop {
    Cut,
    Refused(Refusal),
    /// The client speaks plain HTTP, in which each request names a host afresh.
    Http,
}

impl From<Cut> for Stop {
    fn from(_: Cut) -> Self {
        Self::Cut
    }
}

/// What the two directions know of each other.
#[derive(Default)]
struct Progress {
    client_was_answered: Cell<bool>,
    server_was_used: Cell<bool>,
    opening_passed: Notify,
    broken: Cell<bool>,
}

/// Happens before the client speaks, as some servers speak first. A refusal is recorded.
pub async fn dial(connection: &Connection, grant: &Grant, permit: Permit) -> Result<Dialled, Refusal> {
    let dialled = Box::pin(connection.supervisor.dialler.dial(&permit, connection, grant, false)).await;
    let dialled = dialled.and_then(|dialled| connection.reach(dialled.address).map(|()| dialled));
    if let Err(refusal) = &dialled {
        connection.refuse(None, refusal).written().await;
    }
    dialled
}

pub async fn serve(
    connection: Rc<Connection>,
    grant: Grant,
    dialled: Result<Dialled, Refusal>,
    mut client: TcpStream,
    sending: Held,
) {
    let (mut first, mut sending, progress) = (Vec::new(), Some(sending), Progress::default());
    let refusal = match dialled {
        Err(refusal) => refusal,
        Ok(mut dialled) => {
            let (mut near, mut far) = (End::new(&mut client), End::new(&mut dialled.link));
            let stop = {
                let ((from_client, mut to_client), (from_server, mut to_server)) = (near.split(), far.split());
                let mut from_client = connection.trace.sent.reading(from_client);
                let mut from_server = connection.trace.received.reading(from_server);
                let up = async {
                    pass_opening(&connection, &grant, &mut from_client, &mut to_server, &mut first, &progress).await?;
                    first = Vec::new();
                    progress.opening_passed.notify_one();
                    to_server.copy(&mut from_client, &progress.broken).await?;
                    sending = None;
                    Ok(())
                };
                let down = async {
                    pass_greeting(&grant, &mut from_server, &mut to_client, &progress).await?;
                    Ok(to_client.copy(&mut from_server, &progress.broken).await?)
                };
                tokio::try_join!(up, down)
            };
            match stop {
                Ok(_) | Err(Stop::Cut) => return,
                Err(Stop::Http) => {
                    near.release();
                    far.release();
                    let dialled = (!progress.server_was_used.get()).then_some(dialled);
                    return Box::pin(web::take_over(connection, client, first, dialled, sending)).await;
                }
                Err(Stop::Refused(refusal)) => {
                    connection.refuse(None, &refusal).written().await;
                    if progress.client_was_answered.get() {
                        return;
                    }
                    near.release();
                    refusal
                }
            }
        }
    };
    drop(sending);
    if !grant.is_raw_tcp() && understands_http(&connection, &mut client, &mut first).await {
        Box::pin(web::explain(connection, refusal, client, first)).await;
    } else {
        reset_on_close(&client);
    }
}

/// Forwards the client's first bytes, holding back those of a hello or a request until it is whole and checked.
async fn pass_opening(
    connection: &Connection,
    grant: &Grant,
    client: &mut (impl AsyncRead + Unpin),
    server: &mut Outlet<'_, impl AsyncWrite + Unpin>,
    first: &mut Vec<u8>,
    progress: &Progress,
) -> Result<(), Stop> {
    let mut forwarded = 0;
    loop {
        let has_ended = !read_more(client, first).await?;
        let opening = match Opening::of(first) {
            Opening::Incomplete if has_ended => Opening::Malformed,
            Opening::Incomplete => continue,
            opening => opening,
        };
        check(connection, grant, &opening).map_err(Stop::Refused)?;
        // A server that has spoken unasked is no web server.
        if matches!(opening, Opening::Http { .. } | Opening::Http2)
            && !grant.is_raw_tcp()
            && !progress.client_was_answered.get()
        {
            return Err(Stop::Http);
        }
        progress.server_was_used.set(true);
        server.send(&first[forwarded..]).await?;
        forwarded = first.len();
        if has_ended || opening != Opening::Undecided {
            return Ok(());
        }
    }
}

/// Forwards the server's first bytes. Those of HTTP/2 wait for the client's, as `web` may yet take over.
async fn pass_greeting(
    grant: &Grant,
    server: &mut (impl AsyncRead + Unpin),
    client: &mut Outlet<'_, impl AsyncWrite + Unpin>,
    progress: &Progress,
) -> Result<(), Cut> {
    let mut greeting = Vec::new();
    read_more(server, &mut greeting).await?;
    progress.server_was_used.set(true);
    if is_http2_settings(&greeting) && !grant.is_raw_tcp() {
        progress.opening_passed.notified().await;
    }
    progress.client_was_answered.set(true);
    client.send(&greeting).await
}

fn check(connection: &Connection, grant: &Grant, opening: &Opening) -> Result<(), Refusal> {
    let needs_name = connection.port == HTTPS_PORT && matches!(connection.host, Host::Name(_));
    let is_elsewhere = |authority: &String| !connection.is_at(authority.as_bytes(), connection.port);
    match opening {
        Opening::Tls { server_name, .. } if server_name.as_ref().map_or(needs_name, |n| !connection.is_named(n)) => {
            Err(Refusal::server_name_disagrees(&connection.place(), server_name.as_deref()))
        }
        Opening::Http { authorities } if authorities.iter().any(is_elsewhere) => {
            Err(Refusal::host_disagrees(&connection.place()))
        }
        // A binary protocol may start like TLS by chance.
        Opening::Malformed if connection.is_on_web_port() || !grant.is_raw_tcp() => {
            Err(Refusal::unreadable_opening(&connection.place()))
        }
        _ => Ok(()),
    }
}

async fn understands_http(connection: &Connection, client: &mut TcpStream, first: &mut Vec<u8>) -> bool {
    let is_web = connection.is_on_web_port();
    let listen = async {
        loop {
            match Opening::of(first) {
                Opening::Undecided | Opening::Incomplete => {}
                Opening::Tls { offers_http, .. } => return offers_http || is_web,
                Opening::Http { .. } | Opening::Http2 => return true,
                Opening::Malformed | Opening::Other => return false,
            }
            if !matches!(read_more(client, first).await, Ok(true)) {
                return false;
            }
        }
    };
    timeout(if is_web { limits::HANDSHAKE } else { limits::FIRST_WORD }, listen).await.unwrap_or(false)
}

/// False at the end of the stream.
async fn read_more(client: &mut (impl AsyncRead + Unpin), first: &mut Vec<u8>) -> Result<bool, Cut> {
    first.reserve(READ_BYTES);
    client.read_buf(first).await.map(|length| length > 0).map_err(|_| Cut)
}
