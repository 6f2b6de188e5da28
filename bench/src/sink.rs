//! The origin's second port, which checks uploads and echoes WebSocket messages. It ends with the row's process.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use lab::mock::API_KEY;
use lab::paths::{CERTIFICATE, CERTIFICATE_KEY};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tungstenite::WebSocket;
use tungstenite::protocol::Role;

pub const PORT: u16 = 444;
static EXPECTED: [u8; 65536] = [b'x'; 65536];
/// The answer to the key that `bench-load` sends.
const SWITCH: &[u8] = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

/// Does nothing if it is running.
pub fn start() -> Result<()> {
    if TcpStream::connect((lab::net::ORIGIN, PORT)).is_ok() {
        return Ok(());
    }
    let config = Arc::new(tls()?);
    let listener = TcpListener::bind((lab::net::ORIGIN, PORT))?;
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let config = config.clone();
            thread::spawn(|| serve(socket, config));
        }
    });
    Ok(())
}

pub fn tls() -> Result<ServerConfig> {
    let chain = CertificateDer::pem_file_iter(CERTIFICATE)?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(CERTIFICATE_KEY)?;
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    Ok(config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?)
}

/// Hangs up on whatever is wrong, which fails the client.
fn serve(socket: TcpStream, config: Arc<ServerConfig>) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = BufReader::with_capacity(EXPECTED.len(), StreamOwned::new(ServerConnection::new(config)?, socket));
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(stream.read_until(b'\n', &mut head)? > 0);
        }
        let mut headers = [httparse::EMPTY_HEADER; 24];
        httparse::Request::new(&mut headers).parse(&head)?;
        let header = |name| str::from_utf8(headers.iter().find(|it| it.name.eq_ignore_ascii_case(name))?.value).ok();
        ensure!(header("authorization") == Some(&*format!("Bearer {API_KEY}")));
        if header("upgrade").is_some() {
            stream.get_mut().write_all(SWITCH)?;
            let mut socket = WebSocket::from_raw_socket(stream.into_inner(), Role::Server, None);
            loop {
                let message = socket.read()?;
                socket.send(message)?;
            }
        }
        let mut left: usize = header("content-length").context("no length")?.parse()?;
        while left > 0 {
            let part = stream.fill_buf()?;
            ensure!((1..=left).contains(&part.len()) && EXPECTED.starts_with(part));
            let length = part.len();
            stream.consume(length);
            left -= length;
        }
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        stream.get_mut().flush()?;
    }
}
