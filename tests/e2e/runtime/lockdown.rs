//! What the workload's own processes have, and have not.

use std::fs;

use lab::{Engine, Runtime, TestBox, mock, unique};

use super::{POLICY, api_box, host_folder, python};

pub const RIGHTS: &str = "grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp):' /proc/self/status | tr -s '\t ' ' '";

#[test]
fn the_workload_is_not_root_and_has_no_capability() {
    let test_box = api_box();
    let none = ["Inh", "Prm", "Eff", "Bnd", "Amb"].map(|set| format!("Cap{set}: 0000000000000000")).join("\n");
    let expected =
        format!("Uid: 1000 1000 1000 1000\nGid: 1000 1000 1000 1000\nGroups: \n{none}\nNoNewPrivs: 1\nSeccomp: 2");
    for engine in Engine::ALL {
        assert_eq!(engine.sh(&test_box, RIGHTS).ok(), expected);
        assert_eq!(engine.sh(&test_box, "whoami; id -gn; touch ~/file; echo ~").ok(), "agent\nagent\n/home/agent");
    }
}

#[test]
fn the_workload_has_only_loopback_whatever_the_network() {
    let test_box = api_box();
    let script = "import socket; print(socket.if_nameindex(), open('/proc/net/route').read().count('\\n'))";
    for engine in Engine::ALL {
        for flags in [&[][..], &["--network=host"], &["--network=none"]] {
            assert_eq!(python(engine, &test_box, flags, script).ok(), "[(1, 'lo')] 1", "{engine:?} {flags:?}");
        }
    }
}

#[test]
fn forbidden_calls_fail_through_every_entry_point() {
    let (test_box, flags) = (api_box(), ["--security-opt", "seccomp=unconfined"]);
    let outcomes = |engine, runtime| {
        let output = python(engine, runtime, &flags, include_str!("calls.py"));
        output
            .ok()
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(name, end)| (name.to_owned(), end.to_owned()))
            .collect::<Vec<_>>()
    };
    let expected = |name: &str| match name {
        "getpid" | "tcp" => "ok",
        "io_uring_setup" | "clone3" => "ENOSYS",
        "vsock" | "vsock_high_bits" | "packet" => "EAFNOSUPPORT",
        _ => "EPERM",
    };
    for engine in Engine::ALL {
        let boxed = outcomes(engine, Runtime::from(&test_box));
        assert!(boxed.len() >= 20);
        for (name, outcome) in boxed {
            assert_eq!(outcome, expected(&name), "{engine:?} {name}");
        }
    }
    // Without our filter the same calls get further, so it is the filter that stops them.
    for (name, outcome) in outcomes(Engine::Docker28, Runtime::Runc) {
        assert!(expected(&name) == "ok" || name == "bpf" || outcome != expected(&name), "{name}");
    }
}

#[test]
fn the_engines_seccomp_profile_applies_too() {
    let profile = format!("{}/profile.json", host_folder(0));
    let rule = r#"{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}"#;
    fs::write(&profile, format!(r#"{{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{rule}]}}"#)).unwrap();
    super::as_under_runc(|engine, runtime| {
        engine
            .run(runtime, &["--security-opt", &format!("seccomp={profile}")], &["mkdir", "/tmp/new"])
            .fails_with("not permitted");
        // The default profile allows only some personalities, and does not know call 1000.
        let script = "import ctypes; c = ctypes.CDLL(None, use_errno=True); print(c.personality(0x400000), c.syscall(1000), ctypes.get_errno())";
        assert_eq!(python(engine, runtime, &[], script).ok(), "-1 -1 38");
    });
}

#[test]
fn root_is_an_opt_in_with_a_package_managers_rights_behind_the_same_fence() {
    let test_box = TestBox::new(&format!("{POLICY}process: {{ run_as_user: root }}\n"));
    let script = "id -u; grep CapEff /proc/self/status | cut -f2; touch /usr/bin/new; useradd other && su other -c whoami; \
                  curl -s -o /dev/null -w '%{http_code}' https://other.example.test/";
    for engine in Engine::ALL {
        assert_eq!(engine.sh(&test_box, script).ok(), "0\n00000000000000fb\nother\n403");
    }
}

#[test]
fn an_image_that_names_root_does_not_get_it() {
    let test_box = api_box();
    for engine in Engine::ALL {
        assert_eq!(
            engine.image(&["USER root", "ENV HOME=/root"]).run(&test_box, &[], &["sh", "-c", "id -u; echo ~"]).ok(),
            "1000\n/home/agent"
        );
        assert_eq!(engine.image(&["USER 1234"]).run(&test_box, &[], &["id", "-u"]).ok(), "1234");
    }
}

#[test]
fn the_policy_can_name_the_user() {
    let test_box = TestBox::new("version: 1\nprocess: { run_as_user: 1500, run_as_group: 1600 }\n");
    assert_eq!(Engine::Docker28.sh(&test_box, "id -u; id -g").ok(), "1500\n1600");
}

#[test]
fn datagrams_and_connections_that_skip_connect_go_nowhere() {
    let mark = unique("skip");
    let script = format!(
        "import socket
for kind, flags, port in [(socket.SOCK_DGRAM, 0, 53), (socket.SOCK_STREAM, socket.MSG_FASTOPEN, 80)]:
    try:
        socket.socket(type=kind).sendto(b'GET /{mark} HTTP/1.0\\r\\n\\r\\n', flags, ('{}', port))
    except OSError as error:
        print(error.strerror)",
        lab::net::PUBLIC
    );
    for engine in Engine::ALL {
        assert_eq!(
            python(engine, &api_box(), &["--network=host"], &script).ok(),
            "Network is unreachable\nNetwork is unreachable"
        );
    }
    assert!(mock::requests(&mark).is_empty());
}
