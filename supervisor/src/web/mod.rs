//! Speaks HTTP with the workload, under the run's TLS or plain: to judge each request, or to explain a refusal.
//!
//! Once `client` is accepted, a `session` serves its HTTP version. Whatever that is, each request passes through
//! `request`, its body through [`crate::upstream::Upload`], and its response through `reply`. After an `upgrade`,
//! the `socket` judges messages. Where rules ask for it, `body` is read first, and `tools` sifts the response.
//! `secrets` go into the request, and are scrubbed from the response and from what is `inbound` on a socket.

pub mod body;
mod client;
pub mod frames;
mod half_close;
mod hops;
mod inbound;
mod reply;
mod request;
pub mod resets;
mod secrets;
mod session;
mod socket;
#[cfg(test)]
mod tests;
pub mod tools;
mod unparsed;
mod upgrade;

use std::rc::Rc;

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

/// The client's socket. If the policy ends the connection, it closes with a reset, so no cut stream looks finished.
struct Socket<'a>(TcpStream, &'a Connection);

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        if self.1.standing.is_revoked() {
            reset_on_close(&self.0);
        }
    }
}

pub async fn inspect(connection: Rc<Connection>, socket: TcpStream, sending: Held) {
    let (mut socket, mut first) = (Socket(socket, &connection), Vec::new());
    let result = match accept(&connection, &mut socket.0, &mut first, false).await {
        Ok(Some(client)) => {
            let mode = match client.server_name.as_deref().filter(|name| !connection.is_named(name)) {
                None => Mode::Judge(Rc::new(Route::pooled(connection.clone(), client.is_tls))),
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
    close(&mut socket.0, result).await;
}

/// Takes over a tunnel whose `first` bytes are plain HTTP, so that every request is held to the allowed name.
pub async fn take_over(
    connection: Rc<Connection>,
    socket: TcpStream,
    first: Vec<u8>,
    dialled: Option<Dialled>,
    sending: Option<Held>,
) {
    connection.standing.is_inspected.set(true);
    let route = Route::private(connection.clone(), dialled);
    resume(connection, Mode::Judge(Rc::new(route)), socket, first, sending).await;
}

/// Answers every request with `refusal`. `first` is what has already been read from `socket`.
pub async fn explain(connection: Rc<Connection>, refusal: Refusal, socket: TcpStream, first: Vec<u8>) {
    resume(connection, Mode::Explain(refusal), socket, first, None).await;
}

async fn resume(connection: Rc<Connection>, mode: Mode, socket: TcpStream, mut first: Vec<u8>, sending: Option<Held>) {
    let mut socket = Socket(socket, &connection);
    // Only HTTP/1 has a reason phrase.
    let Ok(Some(client)) = accept(&connection, &mut socket.0, &mut first, true).await else { return };
    let result = serve(&connection, client, mode, sending).await;
    close(&mut socket.0, result).await;
}

async fn close(socket: &mut TcpStream, result: hyper::Result<()>) {
    if result.is_err() {
        return reset_on_close(socket);
    }
    // Closing with an upload unread would reset the connection, before the client looks at its answer.
    let linger = async {
        socket.shutdown().await?;
        tokio::io::copy(socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(limits::LINGER, linger).await;
}
