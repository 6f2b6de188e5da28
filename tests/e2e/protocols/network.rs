//! Names, addresses and neighbours.

use std::fs;

use lab::{Engine, Run, command, mock, net, unique, wait_until};

use super::{ORIGIN, SCRIPTS, Server, TOOLS, allowing, case, free_port, logs, tool, with_tools};

#[test]
fn musl_and_c_ares_resolve_to_an_address_that_counts_as_public() {
    let test_box = allowing(&["host: api.example.test, port: 443"]);
    case(&test_box, "lookups", 0, &[]).ok();
    let dir = tempfile::tempdir().unwrap();
    let program = format!("{}/lookup", dir.path().display());
    command("musl-gcc", &["-static", "-o", &program, &format!("{SCRIPTS}/lookup.c")]).run().ok();
    let found = Engine::Docker.run(&test_box, &[&format!("-v{program}:/lookup:ro")], &["/lookup", "api.example.test"]);
    assert_eq!(found.ok(), "29.0.0.2");
}

#[test]
fn the_outside_resolver_never_hears_of_a_denied_name() {
    let (allowed, denied) = (unique("allowed"), unique("denied"));
    let test_box = allowing(&[&format!("host: {allowed}.wild.example.test, port: 80")]);
    let script = format!(
        "for name in {denied} {allowed}; do curl -so /dev/null -w '%{{http_code}} ' $name.wild.example.test; done"
    );
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "403 200");
    assert!(mock::queries(&denied).is_empty() && !mock::queries(&allowed).is_empty());
}

#[test]
fn ipv6_sockets_reach_ipv6_servers_by_name_and_by_address() {
    const ADDRESS: &str = "fd99::20";
    command("ip", &["address", "add", ADDRESS, "dev", "lo", "nodad"]).run().ok();
    let server = Server::start(&["http", ADDRESS]);
    let port = server.port.to_string();
    let test_box = allowing(&[
        &format!("host: six.example.test, port: {port}, access: full"),
        &format!("host: '{ADDRESS}', port: {port}"),
    ]);
    let flags = ["--network=host", &format!("--add-host=six.example.test:{ADDRESS}")];
    with_tools(&test_box, &flags, &["python3", "/scripts/clients.py", "ipv6", &port, ADDRESS]).ok();
}

#[test]
fn one_named_port_of_the_host_is_open_and_another_is_not() {
    let [open, closed] = [(); 2].map(|()| Server::start(&["http", "0.0.0.0"]));
    let test_box = allowing(&[&format!("host: host.docker.internal, port: {}", open.port)]);
    let script = format!(
        "for port in {} {}; do curl -so /dev/null -w '%{{http_code}} ' host.docker.internal:$port; done; true",
        open.port, closed.port
    );
    let flags = ["--add-host=host.docker.internal:host-gateway"];
    assert_eq!(Engine::Docker28.run(&test_box, &flags, &["sh", "-c", &script]).ok(), "200 000");
    assert!(logs(&test_box).contains(&format!("denied  connect host.docker.internal:{}", closed.port)));
}

#[test]
fn ssh_gets_its_servers_banner_and_key() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let key = format!("{}/key", dir.path().display());
    command(tool("ssh-keygen"), &["-qN", "", "-t", "ed25519", "-f", &key]).run().ok();
    // As root, sshd wants a user of its own.
    nix::unistd::chown(dir.path(), Some(65534.into()), None).unwrap();
    nix::unistd::chown(&*key, Some(65534.into()), None).unwrap();
    let address = format!("-oListenAddress={}:{port}", net::ORIGIN);
    let mut sshd = command(tool("sshd"), &["-Dq", "-f/dev/null", "-oPidFile=none", &address, "-h", &key]);
    let server = Server::program(std::os::unix::process::CommandExt::uid(&mut sshd, 65534), port);
    let scan = [&*tool("ssh-keyscan"), "-T60", "-ted25519", "-p", &port.to_string(), ORIGIN];
    let scanned = with_tools(&allowing(&[&server.endpoint("")]), &[], &scan);
    let public = fs::read_to_string(format!("{key}.pub")).unwrap();
    assert!(scanned.ok().contains(public.split(' ').nth(1).unwrap()), "{scanned}");
}

#[test]
fn psql_reaches_a_compose_sibling() {
    let (test_box, dir) = (allowing(&["host: db, port: 5432"]), tempfile::tempdir().unwrap());
    let common = format!("image: localhost/debian, pull_policy: never, volumes: ['{TOOLS}:{TOOLS}:ro']");
    let compose = format!(
        r#"services:
  db: {{ {common}, runtime: runc, user: nobody, stop_grace_period: 0s, command: [sh, -ec, '
    {TOOLS}/bin/initdb -N --no-locale -A trust /tmp/db; echo host all all all trust >>/tmp/db/pg_hba.conf;
    exec {TOOLS}/bin/postgres -h "*" -D /tmp/db'] }}
  agent: {{ {common}, runtime: agent-box, annotations: {{ io.agent-box.box: {} }} }}
"#,
        test_box.name()
    );
    let (file, project) = (format!("{}/compose.yaml", dir.path().display()), unique("sibling"));
    fs::write(&file, compose).unwrap();
    let compose = |args: &[&str]| Engine::Docker28.command(&["compose", "-f", &file, "-p", &project]).args(args).run();
    compose(&["up", "-d", "db"]).ok();
    wait_until("the database", || compose(&["logs", "db"]).stdout.contains("ready to accept"));
    let answer =
        compose(&["run", "--rm", "agent", &tool("psql"), "-hdb", "-Unobody", "-Atc", "select 6*7", "postgres"]);
    compose(&["down"]).ok();
    assert_eq!(answer.ok(), "42");
}
