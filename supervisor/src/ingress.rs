//! Carries connections from the engine's network to the ports of the workload's loopback that `[ingress]` lists.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use records::Decision;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::gauge::Gauge;
use crate::recorder::Permit;
use crate::refusal::Refusal;
use crate::relay::{Cut, End, reset_on_close};
use crate::{Supervisor, limits};

/// The kernel lowers this to its own limit.
const BACKLOG: i32 = 4096;
/// In the order of the netfence's sockets.
const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Listens on every address of this network namespace, IPv4 and IPv6.
pub fn listen(port: u16) -> io::Result<std::net::TcpListener> {
    let open =
        |family| net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None);
    let (socket, any) = match open(AddressFamily::INET6) {
        Err(Errno::AFNOSUPPORT) => (open(AddressFamily::INET)?, IpAddr::from(Ipv4Addr::UNSPECIFIED)),
        socket => (socket?, Ipv6Addr::UNSPECIFIED.into()),
    };
    if any.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &SocketAddr::new(any, port))?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}

pub fn start(supervisor: &Rc<Supervisor>, listeners: Vec<std::net::TcpListener>) -> io::Result<()> {
    // Counted apart, so that visitors cannot use up the workload's own connections.
    let open = Gauge::default();
    for listener in listeners {
        let port = listener.local_addr()?.port();
        spawn_local(accept(supervisor.clone(), TcpListener::from_std(listener)?, port, open.clone()));
    }
    Ok(())
}

async fn accept(supervisor: Rc<Supervisor>, listener: TcpListener, port: u16, open: Gauge) {
    loop {
        match open.hold_within(limits::INGRESS_CONNECTIONS) {
            Some(slot) if let Ok((visitor, peer)) = listener.accept().await => {
                let supervisor = supervisor.clone();
                spawn_local(async move {
                    serve(&supervisor, visitor, peer, port).await;
                    drop(slot);
                });
            }
            _ => sleep(limits::ACCEPT_PAUSE).await,
        }
    }
}

async fn serve(supervisor: &Supervisor, mut visitor: TcpStream, peer: SocketAddr, port: u16) {
    let recorder = &supervisor.recorder;
    let subject = recorder.visitor(peer, port, supervisor.policy.get().hash());
    let mut staged = recorder.allow(&subject, Decision::default());
    let trace = staged.trace(None);
    let Ok(permit) = staged.written().await else { return reset_on_close(&visitor) };
    let mut server = match connect(&permit, supervisor.netfence.sockets().await, port).await {
        Ok(server) => server,
        Err(error) => {
            trace.has_failed.set(true);
            recorder.refuse(&subject, None, &Refusal::nobody_listens(port, &error)).written().await;
            return reset_on_close(&visitor);
        }
    };
    let _ = (visitor.set_nodelay(true), server.set_nodelay(true));
    let (mut visitor, mut server) = (End::new(&mut visitor), End::new(&mut server));
    let ((from_visitor, mut to_visitor), (from_server, mut to_server)) = (visitor.split(), server.split());
    let (mut from_visitor, mut from_server) = (trace.received.reading(from_visitor), trace.sent.reading(from_server));
    let (broken, sending) = (Cell::new(false), supervisor.sending.hold());
    let out = async {
        to_visitor.copy(&mut from_server, &broken).await?;
        drop(sending);
        Ok::<_, Cut>(())
    };
    let _ = tokio::try_join!(to_server.copy(&mut from_visitor, &broken), out);
}

async fn connect(_: &Permit, sockets: Vec<OwnedFd>, port: u16) -> io::Result<TcpStream> {
    let mut first_error = None;
    for (socket, address) in sockets.into_iter().zip(LOOPBACKS) {
        match TcpSocket::from_std_stream(socket.into()).connect((address, port).into()).await {
            // With no listener, a socket that is given this very port connects to itself.
            Ok(server) if server.local_addr()?.port() == port => reset_on_close(&server),
            Ok(server) => return Ok(server),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| Errno::MFILE.into()))
}
