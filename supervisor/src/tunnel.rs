//! Passes a connection through untouched, once its first bytes agree with the name that was allowed.

use std::cell::Cell;

use config::{Grant, Host};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::time::timeout;

use crate::connection::{Connection, HTTPS_PORT};
use crate::gauge::Held;
use crate::opening::Opening;
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::relay::{Cut, Outlet, reset_on_close};
use crate::{limits, web};

const READ_BYTES: usize = 2048;

enum Stop {
    Cut,
    Refused(Refusal),
}

impl From<Cut> for Stop {
    fn from(_: Cut) -> Self {
        Self::Cut
    }
}

pub async fn serve(connection: Connection, grant: Grant, permit: Permit, mut client: TcpStream, sending: Held) {
    let mut first = Vec::new();
    // Dialled before the client speaks, as some servers speak first.
    let unexplained = match Box::pin(connection.supervisor.dialler.tcp(&permit, &connection, &grant)).await {
        Ok((server, _)) => relay(&connection, &grant, &mut client, server, &mut first, sending).await,
        Err(refusal) => {
            drop(sending);
            connection.refuse(None, &refusal).written().await;
            Some(refusal)
        }
    };
    let Some(refusal) = unexplained else { return };
    if !grant.is_raw_tcp() && understands_http(&connection, &mut client, &mut first).await {
        Box::pin(web::explain(connection, refusal, client, first)).await;
    } else {
        reset_on_close(&client);
    }
}

/// Returns a recorded refusal if the client has been sent nothing yet, and so can still be told.
async fn relay(
    connection: &Connection,
    grant: &Grant,
    client: &mut TcpStream,
    mut server: TcpStream,
    first: &mut Vec<u8>,
    sending: Held,
) -> Option<Refusal> {
    let ((mut from_client, to_client), (mut from_server, to_server)) = (client.split(), server.split());
    let (mut to_client, mut to_server) = (Outlet::new(to_client), Outlet::new(to_server));
    let broken = Cell::new(false);
    let up = async {
        pass_opening(connection, grant, &mut from_client, &mut to_server, first).await?;
        *first = Vec::new();
        to_server.copy(&mut from_client, &broken).await?;
        drop(sending);
        Ok::<_, Stop>(())
    };
    let down = async { Ok(to_client.copy(&mut from_server, &broken).await?) };
    let Err(Stop::Refused(refusal)) = tokio::try_join!(up, down) else { return None };
    connection.refuse(None, &refusal).written().await;
    to_client.take_back().then_some(refusal)
}

/// Forwards the client's first bytes, holding back those of a hello or a request until it is whole and checked.
async fn pass_opening(
    connection: &Connection,
    grant: &Grant,
    client: &mut ReadHalf<'_>,
    server: &mut Outlet<'_>,
    first: &mut Vec<u8>,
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
        server.half.write_all(&first[forwarded..]).await.map_err(|_| Cut)?;
        forwarded = first.len();
        if has_ended || opening != Opening::Undecided {
            return Ok(());
        }
    }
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
                Opening::Http { .. } => return true,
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
