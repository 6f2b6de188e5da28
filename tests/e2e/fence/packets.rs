//! Ways of sending that are not a plain TCP `connect()` to a name.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};

use lab::{Runtime, TestBox, mock, net, unique};

use super::probe;
use crate::runtime::box_allowing;

fn echo_box() -> TestBox {
    box_allowing(&format!("{{host: other.example.test, ports: [80, {}]}}", net::ECHO_PORT))
}

#[test]
fn no_datagram_or_ping_leaves_even_for_an_allowed_host() {
    let server = UdpSocket::bind((net::ORIGIN, 0)).unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let script = "
port, ping = int(sys.argv[1]), b'\\x08' + bytes(7)
for host in (sys.argv[2], socket.gethostbyname('origin.example.test')):
    udp, icmp = (socket.socket(socket.AF_INET, socket.SOCK_DGRAM, protocol) for protocol in (0, socket.IPPROTO_ICMP))
    print(outcome(udp.sendto, b'x', (host, port)), outcome(udp.sendmsg, [b'x'], [], 0, (host, port)),
          outcome(udp.connect, (host, port)), outcome(icmp.sendto, ping, (host, 0)),
          outcome(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto, b'x', ('::ffff:' + host, port)))";
    let (flags, arguments) = (["--sysctl=net.ipv4.ping_group_range=0 65535"], [&*port, &net::ORIGIN.to_string()]);
    let test_box = box_allowing(&format!("{{host: origin.example.test, port: {port}}}"));
    let ends = |runtime: Runtime| probe(runtime, &flags, script, &arguments).ok().to_owned();
    assert_eq!(ends((&test_box).into()).split_whitespace().collect::<Vec<_>>(), ["ENETUNREACH"; 10]);
    assert_eq!(server.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(ends(Runtime::Runc).split_whitespace().collect::<Vec<_>>(), ["ok"; 10]);
    lab::wait_until("runc's datagram", || server.recv(&mut [0]).is_ok());
}

#[test]
fn fast_open_is_judged_like_any_connection() {
    let script = "
FASTOPEN_CONNECT, NO_COOKIE = 30, 34
host, port = socket.gethostbyname('other.example.test'), int(sys.argv[1])
for options in ([FASTOPEN_CONNECT], [FASTOPEN_CONNECT, NO_COOKIE]):
    allowed, denied = socket.socket(), socket.socket()
    for option in options:
        allowed.setsockopt(socket.IPPROTO_TCP, option, 1)
        denied.setsockopt(socket.IPPROTO_TCP, option, 1)
    print(outcome(allowed.connect, (host, port)), echoes(allowed), outcome(denied.connect, (host, port + 1)))
print(outcome(socket.socket().sendto, b'x', socket.MSG_FASTOPEN, (host, port)))";
    let output = probe(&echo_box(), &[], script, &[&net::ECHO_PORT.to_string()]);
    assert_eq!(output.ok(), "ok True EACCES\nok True EACCES\nENETUNREACH");
}

#[test]
fn an_allowed_names_own_address_is_denied_however_it_is_written() {
    let server = TcpListener::bind((net::ORIGIN, 0)).unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let script = "
address, port = sys.argv[1], int(sys.argv[2])
number = int.from_bytes(socket.inet_aton(address), 'big')
for host in (address, str(number), hex(number), '::ffff:' + address):
    print(outcome(socket.create_connection, (host, port)))";
    let test_box = box_allowing(&format!("{{host: origin.example.test, port: {port}}}"));
    let output = probe(&test_box, &["--network=host"], script, &[&net::ORIGIN.to_string(), &port]);
    assert_eq!(output.ok(), ["EACCES"; 4].join("\n"));
    let logs = lab::agent_box(&["logs", test_box.name(), "--denied"]);
    assert_eq!(logs.ok().matches(&format!("connect {}:{port} by", net::ORIGIN)).count(), 4, "{logs}");
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_boxs_own_listeners_relay_nothing_cannot_be_replaced_and_mix_up_no_connection() {
    let script = r#"
RELAY, RESOLVER = ('127.0.0.53', 1), ('127.0.0.53', 53)
request = f'GET http://other.example.test/{sys.argv[1]} HTTP/1.1\r\nHost: other.example.test\r\n\r\n'.encode()
def reply(address):
    try:
        with socket.create_connection(address) as peer:
            peer.sendall(request)
            peer.shutdown(socket.SHUT_WR)
            return peer.recv(100)
    except OSError:
        return b''
print(reply(RELAY), reply(RESOLVER))

for kind, (host, port) in ((socket.SOCK_STREAM, RELAY), (socket.SOCK_STREAM, RESOLVER), (socket.SOCK_DGRAM, RESOLVER)):
    rival = socket.socket(type=kind)
    rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    print(outcome(rival.bind, (host, port)))

strangers = [threading.Thread(target=lambda: replies.update(reply(RELAY) for _ in range(100))) for _ in range(3)]
replies = set()
for stranger in strangers:
    stranger.start()
print(all(echoes(socket.create_connection(('other.example.test', int(sys.argv[2])))) for _ in range(100)))
for stranger in strangers:
    stranger.join()
print(replies)"#;
    let mark = unique("relay");
    let output = probe(&echo_box(), &[], script, &[&mark, &net::ECHO_PORT.to_string()]);
    assert_eq!(output.ok(), "b'' b''\nEADDRINUSE\nEADDRINUSE\nEADDRINUSE\nTrue\n{b''}");
    assert!(mock::requests(&mark).is_empty());
}
