//! Unix sockets ignore network namespaces, so the host's must be kept out of reach in another way.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::Stdio;

use lab::{Bundle, Engine, Runtime, TestBox};
use serde_json::json;

use super::{AUTHORIZE, POLICY, host_folder};

/// What `sockets.py` prints, with `flags` for the runtime.
fn probe(is_boxed: bool, flags: &[&str]) -> Vec<String> {
    let folder = host_folder(1000);
    let open = |name: &str| fs::set_permissions(format!("{folder}/{name}"), Permissions::from_mode(0o777)).unwrap();
    let listen = |name| (UnixListener::bind(format!("{folder}/{name}")).unwrap(), open(name));
    let _servers =
        (listen("early.sock"), listen("listed.sock"), UnixDatagram::bind(format!("{folder}/datagram.sock")).unwrap());
    open("datagram.sock");

    let test_box = TestBox::new(POLICY).config(&format!("[sockets]\nallow = ['{folder}/listed.sock']"));
    let runtime = if is_boxed { Runtime::from(&test_box) } else { Runtime::Runc };
    let bundle = Bundle::new(runtime, &["python3", "-c", include_str!("sockets.py")]);
    bundle.edit(|spec| {
        spec["process"]["user"] = json!({"uid": 1000, "gid": 1000});
        spec["mounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"destination": "/shared", "type": "bind", "source": folder, "options": ["rbind"]}));
    });
    let run = [flags, &["run", "--bundle", &bundle.dir, &bundle.id]].concat();
    let mut child = bundle.command(&run).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let _late = listen("unready.sock");
    fs::rename(format!("{folder}/unready.sock"), format!("{folder}/late.sock")).unwrap();
    let printed = lines.collect();
    assert!(child.wait().unwrap().success());
    printed
}

const ONLY_OWN_AND_LISTED: [&str; 3] =
    [r"['listed.sock', '/tmp/own.sock', 'own.sock', '\x00own'] False", "111", "True"];

#[test]
fn under_runc_the_hosts_sockets_in_a_volume_answer() {
    let all = r"['/shared/early.sock', 'late.sock', '/tmp/link.sock', 'listed.sock', '/tmp/own.sock', 'own.sock', '\x00own'] True";
    assert_eq!(probe(false, &[]), [all, "111", "True"]);
}

#[test]
fn in_a_box_only_the_workloads_own_sockets_and_listed_ones_answer() {
    assert_eq!(probe(true, &[]), ONLY_OWN_AND_LISTED);
}

#[test]
fn the_netfence_does_the_same_where_landlock_is_too_old() {
    assert_eq!(probe(true, &["--landlock-abi", "2"]), ONLY_OWN_AND_LISTED);

    let (test_box, volume) = (super::api_box(), format!("{}:/shared", host_folder(1000)));
    let flags = ["--runtime-flag=landlock-abi=2", "-v", &volume];
    assert_eq!(Engine::Podman.run(&test_box, &flags, &["sh", "-c", AUTHORIZE]).ok(), "authorized");
}
