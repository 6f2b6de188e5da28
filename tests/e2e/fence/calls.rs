//! The calls that the netfence holds: every way in, racing threads and signals.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use lab::net;
use nix::sys::socket::{Backlog, listen};

use super::{guarded, probe};
use crate::runtime::{box_allowing, host_folder};

#[test]
#[cfg(target_arch = "x86_64")]
fn every_family_is_judged_alike_at_every_entry_point_and_32_bit_programs_have_sockets() {
    let test_box = box_allowing(&format!("{{host: other.example.test, port: {}}}", net::ECHO_PORT));
    let [abi, volume] = guarded(&host_folder(1000));
    let unconfined = "--security-opt=seccomp=unconfined";
    for (flags, unix, pair) in
        [(&[unconfined][..], "1/1 1/2 1/3 1/5", "ok"), (&[unconfined, &abi, &volume], "1/1 1/5", "EPERM")]
    {
        let output = probe(&test_box, flags, include_str!("entries.py"), &[&net::ECHO_PORT.to_string()]);
        let connects = "ok EACCES ok True ok";
        assert_eq!(
            output.ok(),
            format!("{unix} 2/1 2/2 16/2 16/3\n{pair}\npair False False\n{connects}\n{connects}\nSIGSYS")
        );
    }
}

#[test]
fn changing_the_address_from_another_thread_reaches_nothing() {
    let folder = host_folder(1000);
    let (tcp, unix) =
        (TcpListener::bind((net::ORIGIN, 0)).unwrap(), UnixListener::bind(format!("{folder}/host.sock")).unwrap());
    fs::set_permissions(format!("{folder}/host.sock"), Permissions::from_mode(0o777)).unwrap();
    let (test_box, [abi, volume]) = (box_allowing("{host: api.example.test, port: 443}"), guarded(&folder));
    // It differs from the server's address in one byte.
    let [_, b, c, d] = net::ORIGIN.octets();
    let by_address =
        [net::ORIGIN.to_string(), tcp.local_addr().unwrap().port().to_string(), format!("127.{b}.{c}.{d}")];
    let by_address = by_address.each_ref().map(String::as_str);
    for (flags, target) in [
        (&["--network=host"][..], &by_address[..]),
        (&["--network=host", &abi, &volume], &by_address),
        (&[&volume], &["/shared/host.sock"]),
        (&[&abi, &volume], &["/shared/host.sock"]),
    ] {
        assert_eq!(probe(&test_box, flags, include_str!("race.py"), target).ok(), "raced");
    }
    tcp.set_nonblocking(true).and(unix.set_nonblocking(true)).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unix.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_signal_ends_a_blocking_connect() {
    let server = TcpListener::bind((net::ORIGIN, 0)).unwrap();
    listen(&server, Backlog::new(0).unwrap()).unwrap();
    let address = server.local_addr().unwrap();
    let _fills_the_queue = TcpStream::connect(address).unwrap();
    let test_box = box_allowing(&format!("{{host: origin.example.test, port: {}}}", address.port()));
    let [abi, volume] = guarded(&host_folder(1000));
    for flags in [&[][..], &[&*abi, &volume]] {
        let output = probe(&test_box, flags, include_str!("signals.py"), &[&address.port().to_string()]);
        assert_eq!(output.ok(), "ok ok\nEINTR\nEINTR");
    }
}
