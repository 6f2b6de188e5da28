//! What agents expect of the container that they run in.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use lab::{Engine, Runtime, TestBox};

#[test]
fn a_volume_of_mode_0700_is_open_to_its_owner_and_shut_to_others_as_under_runc() {
    let (test_box, volume) = (TestBox::new("version: 1"), tempfile::tempdir().unwrap());
    fs::set_permissions(&volume, Permissions::from_mode(0o700)).unwrap();
    chown(&volume, Some(4321), Some(4321)).unwrap();
    let mount = format!("--volume={}:/state", volume.path().display());
    let script = "id -u; touch /state/a && stat -c '%a %u:%g' /state /state/a && rm /state/a || echo shut";
    for engine in Engine::ALL {
        for (flags, expected) in [
            (["--user=4321:4321", "-w/state"], "4321\n700 4321:4321\n644 4321:4321"),
            (["--user=4322:4322", "-w/"], "4322\nshut"),
        ] {
            for runtime in [Runtime::Runc, (&test_box).into()] {
                let output = engine.run(runtime, &[&mount, flags[0], flags[1]], &["sh", "-c", script]);
                assert_eq!(output.ok(), expected, "{output}");
            }
        }
    }
}

#[test]
fn an_agent_that_refuses_private_and_reserved_addresses_accepts_the_answers_of_the_box() {
    let test_box = TestBox::new(
        "version: 1
network_policies:
  web:
    binaries: [{ path: /usr/bin/python3 }]
    endpoints: [{ host: api.example.test, port: 443, access: read-only }]",
    );
    let guarded = "
import ipaddress, socket, urllib.request
for *_, (address, *_) in socket.getaddrinfo('api.example.test', 443):
    ip = ipaddress.ip_address(address)
    assert ip.is_global and not (ip.is_private or ip.is_reserved or ip.is_multicast), ip
print(urllib.request.urlopen('https://api.example.test/').read().decode())";
    assert_eq!(Engine::Docker.run(&test_box, &[], &["python3", "-c", guarded]).ok(), "hello from api.example.test");
}
