//! The lab itself, proved under runc.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use lab::Runtime::Runc;
use lab::{Bundle, Engine, Run, command, mock, net, paths, unique, wait_for, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use sha2::{Digest, Sha256};

fn curl(args: &[&str]) -> lab::Output {
    command("curl", &["-sS", "--cacert", paths::CA]).args(args).run()
}

fn ip(args: &[&str]) -> Vec<Value> {
    serde_json::from_str(command("ip", &["-json", "-details"]).args(args).run().ok()).unwrap()
}

#[test]
fn every_engine_reaches_the_mocks_by_name() {
    for engine in Engine::ALL {
        let mark = unique("reach");
        let (host, mount) = (format!("{mark}.wild.example.test"), format!("{}:/ca.pem:ro", paths::CA));
        let urls = [format!("http://{host}/"), format!("https://{host}/")];
        let output = engine.run(Runc, &["-v", &mount], &["curl", "-sS", "--cacert", "/ca.pem", &urls[0], &urls[1]]);
        assert_eq!(output.ok(), format!("hello from {host}\nhello from {host}"));
        let names: Vec<_> = mock::requests(&mark).into_iter().map(|request| request.sni).collect();
        assert_eq!(names, [None, Some(host)]);
        assert!(mock::queries(&mark).iter().any(|query| query.kind == "A"), "{engine:?} used another resolver");
    }
}

#[test]
fn no_route_or_interface_leads_out() {
    let _containers = Engine::ALL.map(|engine| engine.detach(Runc, &[], &["sleep", "infinity"]));
    for family in ["-4", "-6"] {
        for route in ip(&[family, "route", "show", "table", "all"]) {
            assert!(route["dst"] != "default" && route["gateway"].is_null(), "{route}");
        }
    }
    for link in ip(&["link"]) {
        let kind = link["linkinfo"]["info_kind"].as_str();
        let is_up = link["flags"].as_array().unwrap().contains(&"UP".into());
        assert!(!is_up || link["ifname"] == "lo" || matches!(kind, Some("bridge" | "veth")), "{link}");
    }
}

#[test]
fn engines_have_the_expected_versions_and_runtimes() {
    let version = Engine::Docker28.cli(&["version", "-f", "{{.Server.Version}}"]);
    assert!(version.ok().split('.').next().unwrap().parse::<u32>().unwrap() >= 28, "{version}");
    Engine::Docker28.cli(&["compose", "version"]).ok();
    for engine in [Engine::Docker, Engine::Docker28] {
        let info: Value = serde_json::from_str(engine.cli(&["info", "-f", "{{json .}}"]).ok()).unwrap();
        assert_eq!(info["CgroupVersion"], if lab::is_cgroup_v2() { "2" } else { "1" });
        assert_eq!(info["Runtimes"]["agent-box"]["path"], paths::AGENT_BOX);
    }
}

#[test]
fn derived_images_carry_their_changes_and_the_stock_files() {
    for engine in Engine::ALL {
        let image = engine.image(&["ENV COLOUR=teal", "USER 1234"]);
        let output = image.run(Runc, &[], &["sh", "-c", "echo $COLOUR $(id -u) $(command -v git python3)"]);
        assert!(output.ok().starts_with("teal 1234 /usr/bin/git"), "{output}");
    }
}

#[test]
fn detached_containers_are_removed_on_drop() {
    for engine in Engine::ALL {
        let container = engine.detach(Runc, &[], &["sh", "-c", "echo up; exec sleep infinity"]);
        wait_until("the container's first line", || container.logs().ok() == "up");
        let id = container.id.clone();
        drop(container);
        assert!(!engine.cli(&["ps", "-aq", "--no-trunc"]).ok().contains(&id));
    }
}

#[test]
fn a_bundle_writes_to_its_own_view_of_the_image() {
    let bundle = Bundle::new(Runc, &["sh", "-c", "echo hello >/written; exit 7"]);
    assert_eq!(bundle.call("run").code, 7);
    assert_eq!(fs::read_to_string(format!("{}/rootfs/written", bundle.dir)).unwrap(), "hello\n");
    assert!(!fs::exists(format!("{}/written", paths::ROOTFS)).unwrap());
}

#[test]
fn names_lead_to_each_kind_of_address() {
    let loopback = std::net::Ipv4Addr::LOCALHOST;
    let kinds =
        [("api", net::PUBLIC), ("private", net::PRIVATE), ("linklocal", net::LINK_LOCAL), ("loopback", loopback)];
    for (name, address) in kinds {
        let mark = unique("address");
        curl(&[&format!("https://{name}.example.test/{mark}")]).ok();
        let id = mock::requests(&mark)[0].connection;
        assert_eq!(
            mock::connections().iter().find(|connection| connection.id == id).unwrap().to,
            (address, 443).into()
        );
    }
    curl(&["https://unknown.example.test"]).fails_with("resolve");
    curl(&["https://badcert.example.test"]).fails_with("certificate");
}

#[test]
fn the_api_accepts_only_the_real_key() {
    let call = |key| curl(&["-f", "-H", &format!("Authorization: Bearer {key}"), "https://api.example.test/auth"]);
    assert_eq!(call(mock::API_KEY).ok(), "authorized");
    call("placeholder").fails_with("401");
}

#[test]
fn bodies_stream_both_ways() {
    assert_eq!(curl(&["https://api.example.test/bytes/200000"]).ok(), "x".repeat(200_000));
    assert_eq!(curl(&["http://api.example.test/slow/2"]).ok(), "tick 1\ntick 2");
    curl(&["http://api.example.test/cut"]).fails_with("partial");
    let body = "upload".repeat(50_000);
    let upload = command("curl", &["-sS", "-T-", "http://api.example.test/upload"]).run_with_stdin(&body);
    assert_eq!(upload.ok(), format!("300000 {}", hex::encode(Sha256::digest(body))));
}

#[test]
fn raw_ports_echo_and_greet() {
    for (port, greeting) in [(net::ECHO_PORT, ""), (net::GREETING_PORT, net::GREETING)] {
        let script = format!(
            "import socket; s = socket.create_connection(('api.example.test', {port})); s.sendall(b'ping')\n\
             s.shutdown(socket.SHUT_WR); print(s.makefile().read())"
        );
        assert_eq!(Engine::Docker.run(Runc, &[], &["python3", "-c", &script]).ok(), format!("{greeting}ping"));
    }
}

#[test]
fn an_interrupted_lab_leaves_no_cgroup_even_with_a_paused_container() {
    let script = "docker pause $(docker run -d --pull never localhost/debian sleep infinity) && exec sleep infinity";
    let mut inner =
        command(env!("CARGO_BIN_EXE_lab"), &["--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let pattern = format!("agent-box-lab-{}-*", inner.id());
    let cgroups = || command("find", &["/sys/fs/cgroup", "-maxdepth", "3", "-name", &pattern]).run().stdout;
    assert_eq!(inner.stdout.as_mut().unwrap().read(&mut [0; 1]).unwrap(), 1, "the container was not paused");
    assert_ne!(cgroups(), "");
    kill(Pid::from_raw(inner.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(wait_for("the inner lab to end", || inner.try_wait().unwrap()).code(), Some(130));
    assert_eq!(cgroups(), "");
}
