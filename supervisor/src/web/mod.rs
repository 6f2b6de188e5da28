//! Speaks HTTP with the workload, under the run's TLS or plain: to judge each request, or to explain a refusal.
//!
//! Once `client` is accepted, a `session` serves its HTTP version. Whatever that is, each request passes through
//! `request`, its body through [`crate::upstream::Upload`], and its response through `reply`. After an `upgrade`,
//! bytes pass there.

mod client;
mod half_close;
mod hops;
mod reply;
mod request;
mod session;
#[cfg(test)]
mod tests;
mod upgrade;

use std::rc::Rc;

use config::Grant;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::client::accept;
use self::session::{Mode, serve};
use crate::connection::Connection;
use crate::gauge::Held;
use crate::limits;
use crate::refusal::Refusal;
use crate::relay::reset_on_close;
use crate::upstream::{Dialled, Route};

pub async fn inspect(connection: Connection, grant: Grant, mut socket: TcpStream, sending: Held) {
    let (connection, mut first) = (Rc::new(connection), Vec::new());
    let result = match accept(&connection, &mut socket, &mut first, false).await {
        Ok(Some(client)) => {
            let mode = match client.server_name.as_deref().filter(|name| !connection.is_named(name)) {
                None => Mode::Judge(Rc::new(Route::pooled(connection.clone(), grant, client.is_tls))),
                other => {
                    let refusal = Refusal::server_name_disagrees(&connection.place(), other);
                    connection.refuse(None, &refusal).written().await;
                    Mode::Explain(refusal)
                }
            };
            serve(&connection, client, mode, Some(sending)).await
        }
        Ok(None) => return,
        Err(error) => {
            return connection.refuse(None, &Refusal::client_handshake(&connection.place(), &error)).written().await;
        }
    };
    close(socket, result).await;
}

/// Takes over a tunnel whose `first` bytes are plain HTTP, so that every request is held to the allowed name.
pub async fn take_over(
    connection: Connection,
    grant: Grant,
    socket: TcpStream,
    first: Vec<u8>,
    dialled: Option<Dialled>,
    sending: Option<Held>,
) {
    let connection = Rc::new(connection);
    let route = Route::private(connection.clone(), grant, dialled);
    resume(connection, Mode::Judge(Rc::new(route)), socket, first, sending).await;
}

/// Answers every request with `refusal`. `first` is what has already been read from `socket`.
pub async fn explain(connection: Connection, refusal: Refusal, socket: TcpStream, first: Vec<u8>) {
    resume(Rc::new(connection), Mode::Explain(refusal), socket, first, None).await;
}

async fn resume(
    connection: Rc<Connection>,
    mode: Mode,
    mut socket: TcpStream,
    mut first: Vec<u8>,
    sending: Option<Held>,
) {
    // Only HTTP/1 has a reason phrase.
    let Ok(Some(client)) = accept(&connection, &mut socket, &mut first, true).await else { return };
    let result = serve(&connection, client, mode, sending).await;
    close(socket, result).await;
}

async fn close(mut socket: TcpStream, result: hyper::Result<()>) {
    if result.is_err() {
        return reset_on_close(&socket);
    }
    // Closing with an upload unread would reset the connection, before the client looks at its answer.
    let linger = async {
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(limits::LINGER, linger).await;
}
