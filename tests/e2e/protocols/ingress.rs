//! `[ingress] ports`.

use std::net::TcpListener;

use lab::{Container, Engine, Output, Run, TestBox, command, wait_until};

use super::logs;

const DENY_ALL: &str = "version: 1\n";
const SERVERS: &str = r#"
import socket, threading
def serve(listener, text):
    while True:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + text.encode())
for host, port in ("0.0.0.0", 80), ("127.0.0.1", 3000), ("::1", 3001), ("0.0.0.0", 3002):
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    threading.Thread(target=serve, args=(listener, host)).start()
print("ready", flush=True)
"#;

fn get(place: &str) -> Output {
    command("curl", &["-sS", &format!("http://{place}/")]).run()
}

fn start(engine: Engine, test_box: &TestBox, flags: &[&str]) -> Container {
    let container = engine.detach(test_box, flags, &["python3", "-c", SERVERS]);
    wait_until("the servers", || container.logs().stdout.contains("ready"));
    container
}

#[test]
fn published_ports_reach_servers_on_any_loopback_and_others_are_closed() {
    for engine in Engine::ALL {
        let test_box = TestBox::new(DENY_ALL).config("[ingress]\nports = [80, 3000, 3001, 3003]");
        let container = start(engine, &test_box, &["-p80", "-p3000", "-p3001", "-p3002", "-p3003"]);
        let published = |port| {
            let places = engine.cli(&["port", &container.id, port]);
            // Docker 20 may give IPv6 another port.
            let place = places.ok().lines().find(|place| !place.contains("::")).unwrap();
            get(&format!("127.0.0.1:{}", place.rsplit(':').next().unwrap()))
        };
        assert_eq!(published("80").ok(), "0.0.0.0");
        assert_eq!(published("3000").ok(), "127.0.0.1");
        assert_eq!(published("3001").ok(), "::1");
        published("3002").fails_with("curl");
        published("3003").fails_with("curl");
        assert_eq!(container.exec(&["curl", "-sS", "http://localhost:3002/"]).ok(), "0.0.0.0");

        let logs = logs(&test_box);
        assert_eq!(logs.matches("allowed ingress to port").count(), 4, "{logs}");
        assert!(logs.contains("failed  ingress to port 3003") && !logs.contains("port 3002"), "{logs}");
    }
}

#[test]
fn on_the_host_network_both_families_get_in_and_a_taken_port_stops_the_start() {
    let test_box = TestBox::new(DENY_ALL).config("[ingress]\nports = [3000]");
    let taken = TcpListener::bind("127.0.0.1:3000").unwrap();
    Engine::Docker.run(&test_box, &["--network=host"], &["true"]).fails_with("cannot listen on port 3000");
    drop(taken);
    let _container = start(Engine::Docker, &test_box, &["--network=host"]);
    assert_eq!(get("127.0.0.1:3000").ok(), "127.0.0.1");
    assert_eq!(get("[::1]:3000").ok(), "127.0.0.1");
    assert!(logs(&test_box).contains("ingress to port 3000 from ::1"));
}
