//! Connects to a server, at an address that the grant allows.

use std::cell::OnceCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use config::{Grant, Host};
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use super::Resolver;
use crate::connection::Connection;
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::{Stream, limits};

/// The workload's own probes end here, and gateways forget a stream that stays silent.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Alone, rustls reads a socket 4 KiB at a time.
const TLS_READ_BYTES: usize = 32 * 1024;

pub struct Dialler {
    resolver: Resolver,
    roots_pem: Vec<u8>,
    tls: OnceCell<TlsConnector>,
}

impl Dialler {
    pub fn new(resolver: Resolver, roots_pem: Vec<u8>) -> Self {
        Self { resolver, roots_pem, tls: OnceCell::new() }
    }

    /// Resolves the connection's host. One address that the grant refuses denies them all.
    pub async fn tcp(&self, _: &Permit, to: &Connection, grant: &Grant) -> Result<(TcpStream, IpAddr), Refusal> {
        let addresses = match &to.host {
            Host::Ip(address) => vec![*address],
            Host::Name(name) => self.resolver.resolve(name).await.map_err(|error| Refusal::unresolved(name, &error))?,
        };
        addresses.iter().try_for_each(|address| grant.check_address(*address))?;
        let connected = timeout(limits::CONNECT, first_to_connect(addresses, to.port)).await;
        connected.unwrap_or_else(timed_out).map_err(|error| Refusal::unreachable(&to.place(), &error))
    }

    /// Starts TLS, and verifies that the server is the connection's host.
    pub async fn secure(&self, socket: TcpStream, to: &Connection) -> Result<Box<dyn Stream>, Refusal> {
        let handshake = async {
            let name = ServerName::try_from(to.host.to_string()).map_err(io::Error::other)?;
            self.connector()?.connect(name, BufReader::with_capacity(TLS_READ_BYTES, socket)).await
        };
        match timeout(limits::HANDSHAKE, handshake).await.unwrap_or_else(timed_out) {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(Refusal::upstream_handshake(&to.place(), &error)),
        }
    }

    /// One configuration serves the whole run, so its sessions resume.
    fn connector(&self) -> io::Result<&TlsConnector> {
        if let Some(connector) = self.tls.get() {
            return Ok(connector);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&self.roots_pem).flatten());
        let mut config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(self.tls.get_or_init(|| Arc::new(config).into()))
    }
}

/// Tries the addresses in order, starting the next as soon as one fails or is slow.
async fn first_to_connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let mut addresses = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut first_error = None;
    loop {
        if let Some(address) = addresses.next() {
            attempts.spawn_local(connect(address, port));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(connected)) => return Ok(connected),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into())),
            },
            () = sleep(limits::HEAD_START), if addresses.len() > 0 => {}
        }
    }
}

async fn connect(address: IpAddr, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let socket = TcpStream::connect(SocketAddr::new(address, port)).await?;
    socket.set_nodelay(true)?;
    set_socket_keepalive(&socket, true)?;
    set_tcp_keepidle(&socket, KEEPALIVE)?;
    Ok((socket, address))
}

fn timed_out<T>(_: tokio::time::error::Elapsed) -> io::Result<T> {
    Err(io::ErrorKind::TimedOut.into())
}
