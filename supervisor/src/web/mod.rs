//! Speaks HTTP with the workload, under the run's TLS or plain: to judge each request, or to explain a refusal.

mod half_close;
mod hops;
mod reply;
mod request;

use std::cell::Cell;
use std::convert::Infallible;
use std::io;

use config::Grant;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use self::half_close::HalfClose;
use self::reply::Reply;
use crate::connection::Connection;
use crate::gauge::{Gauge, Held};
use crate::refusal::Refusal;
use crate::relay::reset_on_close;
use crate::upstream::Route;
use crate::{Stream, limits};

const TLS_HANDSHAKE_RECORD: u8 = 22;
const FIRST_READ_BYTES: usize = 2048;

/// The workload's end of an HTTP connection.
struct Client<'a> {
    stream: Box<dyn Stream + 'a>,
    is_tls: bool,
    server_name: Option<String>,
}

/// What requests get.
enum Mode<'a> {
    Judge(Route<'a>),
    /// A refusal that is already recorded.
    Explain(Refusal),
}

pub async fn inspect(connection: Connection, grant: Grant, mut socket: TcpStream, sending: Held) {
    let mut first = Vec::new();
    let result = match accept(&connection, &mut socket, &mut first).await {
        Ok(Some(client)) => match client.server_name.as_deref().filter(|name| !connection.is_named(name)) {
            None => {
                let route = connection.supervisor.pool.route(&connection, &grant, client.is_tls);
                serve(&connection, client, Mode::Judge(route), Some(sending)).await
            }
            other => {
                let refusal = Refusal::server_name_disagrees(&connection.place(), other);
                connection.refuse(None, &refusal).written().await;
                serve(&connection, client, Mode::Explain(refusal), Some(sending)).await
            }
        },
        Ok(None) => return,
        Err(error) => {
            return connection.refuse(None, &Refusal::client_handshake(&connection.place(), &error)).written().await;
        }
    };
    close(socket, result).await;
}

/// Answers every request with `refusal`. `first` is what has already been read from `socket`.
pub async fn explain(connection: Connection, refusal: Refusal, mut socket: TcpStream, mut first: Vec<u8>) {
    let Ok(Some(client)) = accept(&connection, &mut socket, &mut first).await else { return };
    let result = serve(&connection, client, Mode::Explain(refusal), None).await;
    close(socket, result).await;
}

/// Terminates TLS if the client starts it. `None` if the client leaves without a word.
async fn accept<'a>(
    connection: &Connection,
    socket: &'a mut TcpStream,
    first: &'a mut Vec<u8>,
) -> io::Result<Option<Client<'a>>> {
    if first.is_empty() {
        first.reserve(FIRST_READ_BYTES);
        let Ok(1..) = socket.read_buf(first).await else { return Ok(None) };
    }
    let (reader, writer) = socket.split();
    let stream = tokio::io::join(first.as_slice().chain(reader), writer);
    if first.first() != Some(&TLS_HANDSHAKE_RECORD) {
        return Ok(Some(Client { stream: Box::new(stream), is_tls: false, server_name: None }));
    }
    let handshake = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let server_name = start.client_hello().server_name().map(str::to_owned);
        // The certificate is for whatever name the client expects, or it could not be told that the name is wrong.
        let name = server_name.clone().unwrap_or_else(|| connection.host.to_string());
        let stream = start.into_stream(connection.supervisor.authority.server_config(&name)?).await?;
        Ok(Some(Client { stream: Box::new(stream), is_tls: true, server_name }))
    };
    // Boxed, so that the handshake's state is freed when it ends.
    Box::pin(timeout(limits::HANDSHAKE, handshake)).await?
}

async fn serve(
    connection: &Connection,
    client: Client<'_>,
    mode: Mode<'_>,
    sending: Option<Held>,
) -> hyper::Result<()> {
    let supervisor = &*connection.supervisor;
    let answers_owed = Gauge::default();
    let has_spoken_http = Cell::new(false);
    let service = service_fn(|request| {
        has_spoken_http.set(true);
        let (mode, owed, sending) = (&mode, answers_owed.hold(), supervisor.sending.hold());
        async move {
            let outcome = match mode {
                Mode::Judge(route) => request::forward(route, request).await,
                Mode::Explain(refusal) => Err(refusal.clone()),
            };
            drop(sending);
            Ok::<_, Infallible>(match outcome {
                Ok((response, lease)) => Reply::relay(response, lease, owed),
                Err(refusal) => Reply::explain(&refusal, &supervisor.box_name, owed),
            })
        }
    });
    let result = http1::Builder::new()
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_header_size(limits::HEAD_BYTES)
        .max_headers(limits::HEADERS)
        .serve_connection(TokioIo::new(HalfClose::new(client.stream, answers_owed.clone(), sending)), service)
        .await;
    let refusal = match &result {
        Err(error) if error.is_parse_too_large() => Refusal::head_too_large(&connection.place()),
        Err(error) if error.is_parse() || (error.is_incomplete_message() && !has_spoken_http.get()) => {
            Refusal::not_http(&connection.place())
        }
        _ => return result,
    };
    if let Mode::Judge(_) = mode {
        connection.refuse(None, &refusal).written().await;
    }
    Ok(())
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
