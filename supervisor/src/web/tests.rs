//! Sessions between two sockets: what takes too long for a real clock, or needs a server that keeps time with the client.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use records::RunInfo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;
use tokio_util::either::Either;
use wire::{Caller, Channel, FromKeeper};

use crate::upstream::{Dialled, Resolver};
use crate::{Authority, connection, lifecycle};

const POLICY: &str = "
version: 1
network_policies:
  api: { endpoints: [{ host: 192.0.2.1, port: 80 }], binaries: [{ path: /agent }] }
";
const SILENCE: Duration = Duration::from_secs(601);

async fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).await.unwrap(), listener.accept().await.unwrap().0)
}

/// A client and a server, with a session between them.
async fn session() -> (TcpStream, TcpStream) {
    let (mut keeper, mut far) = Channel::pair().unwrap();
    let policy = (config::Policy::parse(POLICY).unwrap(), POLICY.into());
    let begin = FromKeeper::Begin { links: vec![], roots: vec![], limits: records::Limits::NONE };
    keeper.send(&begin, vec![tempfile::tempfile().unwrap().into()]).unwrap();
    let run = RunInfo { pod: None, box_name: "dev".into(), run: "r1".into(), container: "c1".into(), image: None };
    let (authority, resolver) = (Authority::generate("r1").unwrap(), Resolver::new(None, None));
    let supervisor = lifecycle::begin(&mut far, run, Default::default(), policy, &BTreeMap::new(), authority, resolver);
    let supervisor = Rc::new(supervisor.unwrap());

    let (caller, address) = (Caller { pid: 7, programs: vec!["/agent".into()] }, [192, 0, 2, 1].into());
    let accepted =
        connection::decide(&supervisor, crate::pins::Caller::unhashed(caller), (address, 80).into()).settle().unwrap();
    let connection = accepted.connection;
    let ((client, socket), (link, server)) = (pair().await, pair().await);
    let dialled = Dialled { link: Either::Left(link), address, ends_at_proxy: false };
    spawn_local(super::take_over(connection, socket, Vec::new(), Some(dialled), None));
    (client, server)
}

#[tokio::test(start_paused = true)]
async fn an_event_stream_that_is_silent_for_ten_minutes_completes() {
    let stream = async |half_closes| {
        let (mut client, mut server) = session().await;
        client.write_all(b"GET / HTTP/1.1\r\nHost: 192.0.2.1\r\nConnection: close\r\n\r\n").await.unwrap();
        if half_closes {
            client.shutdown().await.unwrap();
        }
        assert!(server.read(&mut [0; 1024]).await.unwrap() > 0);
        let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
        for part in [head, "8\r\ndata:1\n\n\r\n", "8\r\ndata:2\n\n\r\n0\r\n\r\n"] {
            sleep(SILENCE).await;
            server.write_all(part.as_bytes()).await.unwrap();
        }
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.contains("data:1") && reply.ends_with("data:2\n\n\r\n0\r\n\r\n"), "{reply}");
    };
    LocalSet::new().run_until(async { (stream(false).await, stream(true).await) }).await;
}

#[tokio::test]
async fn a_reply_that_comes_before_the_end_of_the_upload_says_that_the_connection_ends() {
    let exchange = async |body: &str| {
        let (mut client, mut server) = session().await;
        let request = format!("POST / HTTP/1.1\r\nHost: 192.0.2.1\r\nContent-Length: 2\r\n\r\n{body}");
        client.write_all(request.as_bytes()).await.unwrap();
        let mut seen = Vec::new();
        while !seen.ends_with(body.as_bytes()) {
            assert!(server.read_buf(&mut seen).await.unwrap() > 0);
        }
        server.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        while !seen.ends_with(b"\r\n\r\n") {
            assert!(client.read_buf(&mut seen).await.unwrap() > 0);
        }
        String::from_utf8(seen).unwrap().to_lowercase().contains("connection: close")
    };
    assert_eq!(LocalSet::new().run_until(async { [exchange("{").await, exchange("{}").await] }).await, [true, false]);
}
