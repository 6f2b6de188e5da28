//! The long runs, for `make soak`. Each prints its figures.

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, iter};

use lab::{Container, Engine, Output, Run, TestBox, agent_box, mock, net, unique, wait_until};

use super::kills::{Door, kill_at_random};
use super::{AUTHORIZE, IDLE, api_box, box_allowing, logs, pid_of, proc_status};

const PARTS: [&str; 3] = ["netfence", "supervisor", "keeper"];
/// What the allocator may keep beyond the warm-up's need, in KiB.
const SLACK: u64 = 4096;
/// Opens COUNT connections, uses each, and then uses each again.
const CROWD: &str = "
import http.client, resource, socket, ssl, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
count, tls = int(sys.argv[2]), ssl.create_default_context()
def ask(web):
    web.request('GET', '/')
    assert web.getresponse().read() == b'hello from api.example.test\\n'
    return web
def echo(raw):
    raw.sendall(b'x')
    assert raw.recv(1) == b'x'
    return raw
use, make = {'inspected': (ask, lambda: http.client.HTTPSConnection('api.example.test', context=tls)),
             'tunnelled': (echo, lambda: socket.create_connection(('api.example.test', 7000)))}[sys.argv[1]]
print(len([use(kept) for kept in [use(make()) for _ in range(count)]]))
";
/// Sends COUNT requests with the key, a hundred on each connection, and prints how many were authorized.
const STREAM: &str = r"
import os, socket, ssl, sys
tls, authorized = ssl.create_default_context(), 0
head = 'GET /auth HTTP/1.1\r\nHost: api.example.test\r\nAuthorization: Bearer %s\r\n' % os.environ['API_KEY']
for _ in range(int(sys.argv[1]) // 100):
    with tls.wrap_socket(socket.create_connection(('api.example.test', 443)), server_hostname='api.example.test') as web:
        web.sendall(((head + '\r\n') * 99 + head + 'Connection: close\r\n\r\n').encode())
        authorized += web.makefile('rb').read().count(b'HTTP/1.1 200 ')
print(authorized)
";

fn kib(pid: i32, field: &str) -> u64 {
    proc_status(pid, field).trim_end_matches(" kB").parse().unwrap()
}

fn descriptors(pid: i32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

fn exec_at_length(container: &Container, command: &[&str]) -> Output {
    container.engine.command(&["exec", &container.id]).args(command).run_with(b"", Duration::from_secs(1200))
}

#[track_caller]
fn assert_never_frozen(test_box: &TestBox) {
    let control = agent_box(&["logs", test_box.name()]);
    assert!(!control.ok().contains("not answered"), "load caused a freeze");
}

#[test]
fn two_hundred_kills() {
    kill_at_random(2, 200, &[Door::Ctr, Door::Podman, Door::Docker]);
}

#[test]
fn ten_thousand_open_connections() {
    let test_box =
        box_allowing("{host: api.example.test, port: 443, access: read-only}, {host: api.example.test, port: 7000}");
    // A tunnel takes two of the supervisor's descriptors, and only root with CAP_SYS_RESOURCE could raise the limit.
    let most = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap().1;
    for (kind, count) in [("inspected", 10_000), ("tunnelled", 10_000.min(most / 2 - 100))] {
        let container = Engine::Docker28.detach(&test_box, &[], IDLE);
        let count = count.to_string();
        assert_eq!(exec_at_length(&container, &["python3", "-c", CROWD, kind, &count]).ok(), count);
        let peak = kib(pid_of(&container, "supervisor"), "VmHWM") / 1024;
        println!("figure: {count} {kind} connections open at once; the supervisor peaked at {peak} MiB");
    }
    assert_never_frozen(&test_box);
}

#[test]
fn a_handshake_that_stalls_is_ended() {
    let test_box = box_allowing("{host: api.example.test, port: 443, access: read-only}");
    let stall = "import socket; s = socket.create_connection(('api.example.test', 443), 60); s.send(b'\\x16\\x03'); print(s.recv(1))";
    assert_eq!(Engine::Docker28.run(&test_box, &[], &["python3", "-c", stall]).ok(), "b''");
    assert!(
        logs(&test_box).contains("deadline has elapsed") || logs(&test_box).contains("timed out"),
        "{}",
        logs(&test_box)
    );
}

#[test]
fn a_server_that_never_accepts_gives_a_502() {
    let server = TcpListener::bind((net::ORIGIN, 0)).unwrap();
    let address = server.local_addr().unwrap();
    // With its queue full, the kernel answers no further client.
    let _queued = Vec::from_iter(iter::from_fn(|| TcpStream::connect_timeout(&address, Duration::from_secs(1)).ok()));
    let place = format!("origin.example.test:{}", address.port());
    let test_box = box_allowing(&format!("{{host: origin.example.test, port: {}, access: full}}", address.port()));
    let script = format!("curl -sSo /dev/null -w '%{{http_code}} %header{{x-agent-box-cause}}' http://{place}");
    assert_eq!(Engine::Docker28.sh(&test_box, &script).ok(), "502 upstream_unreachable");
}

#[test]
fn an_endless_upload_that_was_answered_is_ended() {
    let test_box = box_allowing("{host: api.example.test, port: 80, access: read-only}");
    let upload = r"
import socket, time
peer = socket.create_connection(('api.example.test', 80), 60)
peer.send(b'POST / HTTP/1.1\r\nHost: api.example.test\r\nContent-Length: 99999999999\r\n\r\n')
print(peer.recv(12).decode(), flush=True)
while peer.send(bytes(1000)): time.sleep(0.1)";
    let output = Engine::Docker28.run(&test_box, &[], &["python3", "-c", upload]);
    assert!(output.stdout == "HTTP/1.1 403\n" && output.stderr.contains("BrokenPipeError"), "{output}");
}

#[test]
fn the_pool_keeps_no_more_connections_than_its_limit() {
    let test_box = box_allowing("{host: api.example.test, port: 80, access: full}");
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let burst = "
import http.client, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
all = [http.client.HTTPConnection('api.example.test') for _ in range(1500)]
for web in all: web.request('POST', '/', headers={'Content-Length': '1'})
for web in all: web.send(b'x')
for web in all: web.getresponse().read()";
    exec_at_length(&container, &["python3", "-c", burst]).ok();
    let count = "grep -c ' 0A00630B:0050 01 ' /proc/$0/net/tcp";
    let supervisor = pid_of(&container, "supervisor").to_string();
    assert_eq!(lab::command("sh", &["-c", count, &supervisor]).run().ok(), "1024");
}

#[test]
fn a_hundred_boxes_at_once() {
    let (test_box, mark) = (api_box(), unique("crowd"));
    let script = format!("{AUTHORIZE}/{mark} && exec sleep 3600");
    let start = || [(); 10].map(|()| Engine::Docker28.detach(&test_box, &[], &["sh", "-c", &script]));
    let containers = std::thread::scope(|scope| [(); 10].map(|()| scope.spawn(start)).map(|it| it.join().unwrap()));
    wait_until("every box's request", || mock::requests(&mark).len() == 100);
    for container in containers.iter().flatten() {
        assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    }
    assert_eq!(logs(&test_box).matches(&mark).count(), 100);
    assert_never_frozen(&test_box);
}

#[test]
fn ten_gibibytes_each_way_in_flat_memory() {
    const BYTES: u64 = 10 << 30;
    let test_box = box_allowing("{host: api.example.test, port: 443, access: full}").api_credential();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let transfer = |bytes: u64| {
        let curl = r#"curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test"#;
        let script = format!("{curl}/bytes/{bytes} | {curl}/upload -T - | cut -d' ' -f1");
        assert_eq!(exec_at_length(&container, &["sh", "-c", &script]).ok(), bytes.to_string());
        kib(pid_of(&container, "supervisor"), "VmHWM")
    };
    let (early, late) = (transfer(BYTES / 40), transfer(BYTES));
    println!("figure: the supervisor peaked at {early} KiB after 256 MiB each way, and {late} KiB after 10 GiB");
    assert!(late < early + SLACK);
    assert_never_frozen(&test_box);
}

#[test]
fn a_million_requests_with_no_growth() {
    // The lab's disk is memory, which counts toward the parts' limit.
    let test_box = box_allowing("{host: api.example.test, port: 443, access: read-only}").api_credential();
    let test_box = test_box.config("[records]\nmax_size = '256MiB'\nmin_age = '1s'");
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let pids = PARTS.map(|part| pid_of(&container, part));
    let send = |thousands: usize| {
        let count = format!("{thousands}000");
        assert_eq!(exec_at_length(&container, &["python3", "-c", STREAM, &count]).ok(), count);
        pids.map(|pid| kib(pid, "RssAnon"))
    };
    let idle = pids.map(descriptors);
    let (early, began) = (send(50), Instant::now());
    let late = send(1000);
    println!("figure: a million requests in {:.0?}; {PARTS:?} held {early:?} KiB, then {late:?}", began.elapsed());
    assert!(early.iter().zip(late).all(|(early, late)| late < early + SLACK));
    // The first request opens what the resolver and the journal's streams keep.
    wait_until("the pool to empty", || pids.iter().zip(idle).all(|(&pid, idle)| descriptors(pid) <= idle + 4));
    assert_never_frozen(&test_box);
}

#[test]
fn five_hundred_runs_leave_nothing_behind() {
    let test_box = api_box();
    let census = |runs: usize| {
        (0..runs).for_each(|_| assert_eq!(Engine::Docker28.sh(&test_box, AUTHORIZE).ok(), "authorized"));
        let count = "ls /run/agent-box/runs | wc -l; wc -l </proc/self/mounts; find /sys/fs/cgroup -type d | wc -l; \
                     grep -ls '^box-' /proc/[0-9]*/comm | wc -l";
        move || lab::command("sh", &["-c", count]).run().ok().to_owned()
    };
    let engine = || fs::read_to_string("/run/docker28.pid").unwrap().trim().parse().unwrap();
    let before = (census(1)(), descriptors(engine()));
    let after = census(500);
    wait_until("the host to be as it was", || after() == before.0);
    println!("figure: the engine had {} descriptors before 500 runs, and {} after", before.1, descriptors(engine()));
    // Docker keeps a few pipes and sockets for later, under runc too.
    assert!(descriptors(engine()) <= before.1 + 8);
    assert_eq!(logs(&test_box).matches("api.example.test:443/auth").count(), 501);
}
