//! The lab's resolver, over UDP. It knows [`net::HOSTS`] and asks nobody.

use std::net::Ipv4Addr;

use anyhow::Result;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use lab::mock::{self, Logged, Query};
use lab::net;
use tokio::net::UdpSocket;

pub async fn start() -> Result<()> {
    let socket = UdpSocket::bind((net::DNS, 53)).await?;
    tokio::spawn(async move {
        let mut packet = [0; 4096];
        loop {
            let (length, from) = socket.recv_from(&mut packet).await.expect("the resolver's socket works");
            match answer(&packet[..length]) {
                // The asker may have gone.
                Ok(reply) => drop(socket.send_to(&reply, from).await),
                Err(error) => eprintln!("lab: no answer to a DNS packet from {from}: {error}"),
            }
        }
    });
    Ok(())
}

fn answer(packet: &[u8]) -> Result<Vec<u8>> {
    let request = Message::from_vec(packet)?;
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    for query in &request.queries {
        let name = query.name.to_ascii().trim_end_matches('.').to_lowercase();
        match address_of(&name) {
            _ if let Some(answers) = treacherous(&name) => {
                let asked_for = answers.into_iter().filter(|data| data.record_type() == query.query_type);
                reply.add_answers(asked_for.map(|data| Record::from_rdata(query.name.clone(), 0, data)));
            }
            None => reply.metadata.response_code = ResponseCode::NXDomain,
            Some(address) if query.query_type == RecordType::A => {
                reply.add_answer(Record::from_rdata(query.name.clone(), 60, RData::A(address.into())));
            }
            Some(_) => {}
        }
        Query { name, kind: query.query_type.to_string() }.log()?;
    }
    Ok(reply.add_queries(request.queries).to_vec()?)
}

/// Names that lead to the link-local mock at second sight.
fn treacherous(name: &str) -> Option<Vec<RData>> {
    let [public, forbidden] = [net::PUBLIC, net::LINK_LOCAL].map(|address| RData::A(address.into()));
    let was_asked = || mock::queries(name).iter().any(|query| query.kind == "A");
    match name.strip_suffix(".example.test")? {
        "mixed" => Some(vec![public, forbidden]),
        "mapped" => Some(vec![RData::AAAA(net::LINK_LOCAL.to_ipv6_mapped().into())]),
        labels => labels.ends_with(".rebind").then(|| vec![if was_asked() { forbidden } else { public }]),
    }
}

fn address_of(name: &str) -> Option<Ipv4Addr> {
    let matches = |host: &str| host.strip_prefix('*').map_or(host == name, |suffix| name.ends_with(suffix));
    net::HOSTS.iter().find(|(host, _)| matches(host)).map(|&(_, address)| address)
}
