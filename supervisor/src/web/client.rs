//! The workload's end of an HTTP connection: terminates TLS if it starts any, and tells which HTTP it speaks.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, Join};
use tokio::net::TcpStream;
use tokio::net::tcp::WriteHalf;
use tokio::time::{Instant, timeout};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::connection::Connection;
use crate::opening::HTTP2_PREFACE;
use crate::relay::OverSocket;
use crate::{HTTP1, HTTP2, limits};

const TLS_HANDSHAKE_RECORD: u8 = 22;
const FIRST_READ_BYTES: usize = 2048;

pub struct Client<'a> {
    pub stream: Box<dyn OverSocket + 'a>,
    pub is_tls: bool,
    pub is_http2: bool,
    pub server_name: Option<String>,
}

impl<R: AsyncRead + Unpin> OverSocket for Join<R, WriteHalf<'_>> {
    fn socket(&self) -> &TcpStream {
        self.writer().as_ref()
    }
}

impl<S: OverSocket> OverSocket for TlsStream<S> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0.socket()
    }
}

/// `first` is what has already been read from `socket`. `None` if the client leaves without a word.
pub async fn accept<'a>(
    connection: &Connection,
    socket: &'a mut TcpStream,
    first: &'a mut Vec<u8>,
    prefers_http1: bool,
) -> io::Result<Option<Client<'a>>> {
    while first.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(first) {
        first.reserve(FIRST_READ_BYTES);
        let Ok(1..) = socket.read_buf(first).await else { return Ok(None) };
    }
    let (reader, writer) = socket.split();
    let stream = tokio::io::join(first.as_slice().chain(reader), writer);
    if first.first() != Some(&TLS_HANDSHAKE_RECORD) {
        let is_http2 = first.starts_with(HTTP2_PREFACE);
        return Ok(Some(Client { stream: Box::new(stream), is_tls: false, is_http2, server_name: None }));
    }
    let handshake = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let hello = start.client_hello();
        let server_name = hello.server_name().map(str::to_owned);
        let offers_http1 = hello.alpn().is_none_or(|mut protocols| protocols.any(|name| name == HTTP1));
        // The certificate is for whatever name the client expects, or it could not be told that the name is wrong.
        let name = server_name.clone().unwrap_or_else(|| connection.host.to_string());
        let config = connection.supervisor.authority.server_config(&name, prefers_http1 && offers_http1)?;
        io::Result::Ok((Box::new(start.into_stream(config).await?), server_name))
    };
    // Boxed, so that the handshake's state is freed when it ends.
    let (mut stream, server_name) = Box::pin(timeout(limits::HANDSHAKE, handshake)).await??;
    let (chose_http2, shaken) = (stream.get_ref().1.alpn_protocol() == Some(HTTP2), Instant::now());
    let is_http2 = match stream.fill_buf().await {
        // Some WebSocket clients offer HTTP/2, and speak HTTP/1 whatever the answer.
        Ok(bytes @ [_, ..]) => chose_http2 && bytes.iter().zip(HTTP2_PREFACE).all(|(a, b)| a == b),
        // Some clients check the certificate only now, and drop the connection without an alert.
        Err(error) if shaken.elapsed() < limits::SECOND_THOUGHTS => return Err(error),
        _ => return Ok(None),
    };
    Ok(Some(Client { stream, is_tls: true, is_http2, server_name }))
}
