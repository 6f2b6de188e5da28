//! Connects to a server, at an address that the grant allows.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use config::{Grant, Host};
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{Proxy, Resolver, Tls};
use crate::connection::Connection;
use crate::limits;
use crate::names::OVERFLOW;
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::relay::OverSocket;

/// The workload's own probes end here, and gateways forget a stream that stays silent.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Stands for the address that a proxy picks. It is public, and a grant with `allowed_ips` refuses it.
const UNKNOWN: IpAddr = IpAddr::V4(OVERFLOW);

/// A socket, or TLS with the proxy.
pub type Link = Either<TcpStream, Box<TlsStream<BufReader<TcpStream>>>>;

impl OverSocket for Link {
    fn socket(&self) -> &TcpStream {
        match self {
            Self::Left(socket) => socket,
            Self::Right(tls) => tls.get_ref().0.get_ref(),
        }
    }
}

/// A link, and the server's address as it was checked.
pub struct Dialled {
    pub link: Link,
    pub address: IpAddr,
    /// The link ends at the proxy, which takes requests with whole URLs.
    pub ends_at_proxy: bool,
}

pub struct Dialler {
    pub resolver: Resolver,
    pub tls: Tls,
    pub proxy: Option<Proxy>,
}

impl Dialler {
    pub fn proxy_for(&self, host: &Host) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|proxy| !proxy.config.exempts(host))
    }

    /// With `may_forward`, the caller sends only plain HTTP/1 requests, for which many proxies refuse a tunnel.
    pub async fn dial(
        &self,
        _: &Permit,
        to: &Connection,
        grant: &Grant,
        may_forward: bool,
    ) -> Result<Dialled, Refusal> {
        let unreachable = |error| Refusal::unreachable(&to.place(), &error);
        let Some(proxy) = self.proxy_for(&to.host) else {
            let addresses = self.checked_addresses(&to.host, grant).await?;
            let (socket, address) = connect_in_time(addresses, to.port).await.map_err(unreachable)?;
            return Ok(Dialled { link: Link::Left(socket), address, ends_at_proxy: false });
        };
        let (target, address) = self.target_for_proxy(&to.host, grant).await?;
        let mut link = self.reach(proxy).await.map_err(|error| Refusal::proxy_unreachable(&proxy.place(), &error))?;
        let ends_at_proxy = may_forward && target == to.host;
        if !ends_at_proxy {
            let joined = timeout(limits::CONNECT, proxy.tunnel(&mut link, &target.with_port(to.port))).await;
            joined.map_err(|elapsed| unreachable(elapsed.into()))??;
        }
        Ok(Dialled { link, address, ends_at_proxy })
    }

    /// One address that the grant refuses denies them all.
    async fn checked_addresses(&self, host: &Host, grant: &Grant) -> Result<Vec<IpAddr>, Refusal> {
        let addresses = self.addresses(host).await.map_err(|error| Refusal::unresolved(host, &error))?;
        addresses.iter().try_for_each(|address| grant.check_address(*address))?;
        Ok(addresses)
    }

    /// The proxy gets the name, as it may be alone in resolving it. A grant that limits addresses needs one of them.
    async fn target_for_proxy(&self, host: &Host, grant: &Grant) -> Result<(Host, IpAddr), Refusal> {
        if matches!(host, Host::Ip(_)) || grant.check_address(UNKNOWN).is_err() {
            let first = self.checked_addresses(host, grant).await?.first().copied();
            let address = first.ok_or_else(|| Refusal::unresolved(host, &io::ErrorKind::NotFound.into()))?;
            return Ok((address.into(), address));
        }
        let known = timeout(limits::LOOKUP_BESIDE_PROXY, self.addresses(host)).await.into_iter().flatten().flatten();
        let known: Vec<_> = known.collect();
        known.iter().try_for_each(|address| grant.check_address(*address))?;
        Ok((host.clone(), known.first().copied().unwrap_or(UNKNOWN)))
    }

    /// The operator chose the proxy, so no policy judges its address.
    async fn reach(&self, proxy: &Proxy) -> io::Result<Link> {
        let config::Proxy { host, port, is_tls, .. } = &proxy.config;
        let (socket, _) = connect_in_time(self.addresses(host).await?, *port).await?;
        Ok(if *is_tls {
            Link::Right(Box::new(self.tls.secure(socket, host, None, &[]).await?))
        } else {
            Link::Left(socket)
        })
    }

    async fn addresses(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        match host {
            Host::Ip(address) => Ok(vec![*address]),
            Host::Name(name) => self.resolver.resolve(name).await,
        }
    }
}

async fn connect_in_time(addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    timeout(limits::CONNECT, first_to_connect(addresses, port)).await?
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
