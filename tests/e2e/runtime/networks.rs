//! The engine's network settings apply to the supervisor.

use std::fs;

use lab::{Engine, Runtime, net, unique};

use super::{AUTHORIZE, IDLE, api_box, as_under_runc, box_allowing, host_folder};

const STATUS: &[&str] = &["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}"];

#[test]
fn on_the_hosts_network_requests_work_and_on_none_they_fail_truthfully() {
    for engine in Engine::ALL {
        assert_eq!(engine.run(&api_box(), &["--network=host"], &["sh", "-c", AUTHORIZE]).ok(), "authorized");
        // With no resolver to wait for.
        let flags = ["--network=none", &format!("--add-host=api.example.test:{}", net::PUBLIC)];
        assert_eq!(engine.run(&api_box(), &flags, &[STATUS, &["https://api.example.test/"]].concat()).ok(), "502");
    }
}

#[test]
fn add_host_dns_and_search_domains_apply() {
    let test_box = box_allowing("{host: added.invalid, port: 80}, {host: other, port: 80}");
    let (host, dns) = (format!("--add-host=added.invalid:{}", net::PUBLIC), format!("--dns={}", net::DNS));
    for engine in Engine::ALL {
        for runtime in [Runtime::Runc, (&test_box).into()] {
            let output = engine.run(
                runtime,
                &[&host, &dns, "--dns-search=example.test"],
                &["curl", "-sS", "http://added.invalid/", "http://other/"],
            );
            assert_eq!(output.ok().matches("hello from").count(), 2, "{output}");
        }
        // Nothing listens at this address of the lab's, so the flag is what decides.
        let flags = [&format!("--dns={}", net::PRIVATE), "--dns-option=timeout:1", "--dns-option=attempts:1"];
        assert_eq!(engine.run(&api_box(), &flags, &[STATUS, &["https://api.example.test/"]].concat()).ok(), "502");
    }
}

#[test]
fn a_sibling_on_a_custom_network_is_reached_by_name_also_after_network_connect() {
    let test_box = box_allowing("{host: sibling, port: 8000}");
    let fetch = ["curl", "-sf", "-o", "/dev/null", "-m", "5", "http://sibling:8000/"];
    for engine in Engine::ALL {
        let network = unique("network");
        engine.cli(&["network", "create", &network]).ok();
        let on_network = format!("--network={network}");
        let _sibling =
            engine.detach(Runtime::Runc, &[&on_network, "--network-alias=sibling"], &["python3", "-m", "http.server"]);
        for runtime in [Runtime::Runc, (&test_box).into()] {
            lab::wait_until("the sibling", || engine.run(runtime, &[&on_network], &fetch).code == 0);
            let late = engine.detach(runtime, &[], IDLE);
            assert_ne!(late.exec(&fetch).code, 0);
            engine.cli(&["network", "connect", &network, &late.id]).ok();
            // Podman only signals its resolver, and does not wait for it to reload.
            lab::wait_until("Podman's resolver", || !engine.is_podman() || late.exec(&fetch).code == 0);
            late.exec(&fetch).ok();
            let interfaces = late.exec(&["sh", "-c", "grep -c : /proc/net/dev"]);
            assert_eq!(interfaces.ok(), if matches!(runtime, Runtime::Runc) { "3" } else { "1" });
        }
    }
}

#[test]
fn compose_with_a_sibling_database() {
    let test_box = box_allowing("{host: db, port: 6379}");
    let folder = host_folder(0);
    let compose = format!(
        r#"services:
  db:
    image: localhost/debian
    pull_policy: never
    stop_grace_period: 0s
    volumes: ["{cache}/redis:/redis:ro"]
    environment: {{ LD_LIBRARY_PATH: /redis/lib }}
    command: [/redis/redis-server, --protected-mode, "no", --save, ""]
  agent:
    image: localhost/debian
    pull_policy: never
    runtime: agent-box
    annotations: {{ io.agent-box.box: {name} }}
    depends_on: [db]
    volumes: ["{cache}/redis:/redis:ro"]
    environment: {{ LD_LIBRARY_PATH: /redis/lib }}
    command: [sh, -c, "until /redis/redis-cli -h db set key stored >/dev/null 2>&1; do sleep 0.1; done; /redis/redis-cli -h db get key"]
"#,
        cache = lab::paths::CACHE,
        name = test_box.name()
    );
    fs::write(format!("{folder}/compose.yaml"), compose).unwrap();
    let compose = |args: &[&str]| Engine::Docker28.cli(&[&["compose", "--project-directory", &folder], args].concat());
    let output = compose(&["run", "--rm", "-T", "agent"]);
    compose(&["down"]).ok();
    assert_eq!(output.ok(), "stored");
}

#[test]
fn sysctls_apply_inside_and_a_server_on_loopback_is_reachable_there() {
    let script = "import socket
server = socket.create_server(('127.0.0.1', 80))
socket.create_connection(('localhost', 80))
print(open('/proc/sys/net/ipv4/tcp_keepalive_time').read(), end='')";
    as_under_runc(|engine, runtime| {
        assert_eq!(super::python(engine, runtime, &["--sysctl=net.ipv4.tcp_keepalive_time=77"], script).ok(), "77");
    });
}
