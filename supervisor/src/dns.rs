//! The box's resolver. It answers from `names` and asks nobody, so a lookup carries nothing out.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use config::{Host, HostName};
use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::gauge::Gauge;
use crate::names::OVERFLOW;
use crate::{Supervisor, limits};

const TTL_SECONDS: u32 = 3600;
const OVERFLOW_TTL_SECONDS: u32 = 1;
const MAX_DATAGRAM_BYTES: usize = 4096;

/// Starts serving on the sockets that the netfence made inside the box.
pub fn start(supervisor: &Rc<Supervisor>, sockets: Vec<OwnedFd>) -> io::Result<()> {
    let [udp, tcp] = <[OwnedFd; 2]>::try_from(sockets)
        .map_err(|_| io::Error::other("the netfence did not send the resolver's two sockets"))?;
    rustix::io::ioctl_fionbio(&udp, true)?;
    rustix::io::ioctl_fionbio(&tcp, true)?;
    spawn_local(serve_udp(supervisor.clone(), UdpSocket::from_std(udp.into())?));
    spawn_local(serve_tcp(supervisor.clone(), TcpListener::from_std(tcp.into())?));
    Ok(())
}

async fn serve_udp(supervisor: Rc<Supervisor>, socket: UdpSocket) {
    let mut query = [0; MAX_DATAGRAM_BYTES];
    loop {
        if let Ok((length, client)) = socket.recv_from(&mut query).await
            && let Some(reply) = answer(&supervisor, &query[..length])
        {
            // A client that misses its reply asks again.
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

async fn serve_tcp(supervisor: Rc<Supervisor>, listener: TcpListener) {
    let open = Gauge::default();
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            sleep(limits::ACCEPT_PAUSE).await;
            continue;
        };
        let Some(slot) = open.hold_within(limits::DNS_CONNECTIONS) else { continue };
        let supervisor = supervisor.clone();
        spawn_local(async move {
            let _ = client.set_nodelay(true);
            while let Ok(Ok(())) = timeout(limits::DNS_IDLE, exchange(&supervisor, &mut client)).await {}
            drop(slot);
        });
    }
}

async fn exchange(supervisor: &Supervisor, client: &mut TcpStream) -> io::Result<()> {
    let mut query = vec![0; client.read_u16().await?.into()];
    client.read_exact(&mut query).await?;
    let reply = answer(supervisor, &query).ok_or(io::ErrorKind::InvalidData)?;
    client.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await
}

fn answer(supervisor: &Supervisor, query: &[u8]) -> Option<Vec<u8>> {
    let query = Message::from_vec(query).ok().filter(|query| query.metadata.message_type == MessageType::Query)?;
    let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
    reply.metadata.recursion_desired = query.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    match (query.metadata.op_code, &query.queries[..]) {
        (OpCode::Query, [question]) => {
            reply.add_query(question.clone());
            if (question.query_type(), question.query_class()) == (RecordType::A, DNSClass::IN) {
                let address = address_of(supervisor, question.name());
                let ttl = if address == OVERFLOW { OVERFLOW_TTL_SECONDS } else { TTL_SECONDS };
                reply.add_answer(Record::from_rdata(question.name().clone(), ttl, RData::A(address.into())));
            }
        }
        (OpCode::Query, _) => reply.metadata.response_code = ResponseCode::FormErr,
        _ => reply.metadata.response_code = ResponseCode::NotImp,
    }
    reply.to_vec().ok()
}

fn address_of(supervisor: &Supervisor, name: &Name) -> Ipv4Addr {
    match name.to_ascii().parse::<HostName>() {
        Ok(name) if name.rsplit('.').next() == Some("localhost") => Ipv4Addr::LOCALHOST,
        Ok(name) => supervisor.names.stand_in(&name, || {
            let host = Host::Name(name.clone());
            host.is_policy_local() || supervisor.policy.get().names_host(&host)
        }),
        Err(_) => OVERFLOW,
    }
}
