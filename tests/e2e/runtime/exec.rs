//! An `exec` has exactly what the first process has.

use lab::{Engine, TestBox, wait_until};

use super::lockdown::RIGHTS;
use super::{AUTHORIZE, IDLE, POLICY, api_box, as_under_runc, host_folder};

#[test]
fn an_exec_has_the_first_processs_lockdown_whatever_its_flags() {
    let describe = format!(
        "{RIGHTS}; grep Seccomp_filters /proc/self/status; readlink /proc/self/ns/*; cat /proc/self/cgroup; \
         echo $API_KEY $SSL_CERT_FILE $HOME; touch /var/lock/probe 2>&1; touch /tmp/probe && {AUTHORIZE}; echo; echo end"
    );
    let test_box = api_box();
    for engine in Engine::ALL {
        let container = engine.detach(&test_box, &[], &["sh", "-c", &format!("{describe}; exec sleep 600")]);
        wait_until("the description", || container.logs().stdout.ends_with("end\n"));
        let first = container.logs().stdout;
        // Anyone may write /var/lock, so it is Landlock that refuses.
        assert!(first.contains("Permission denied\nauthorized"), "{first}");
        for flags in [
            &[][..],
            &["-u", "root"],
            &["--privileged", "-u", "0:0"],
            &["-e", "API_KEY=x", "-e", "SSL_CERT_FILE=/x", "-u", "33"],
        ] {
            let output = engine.cli(&[&["exec"], flags, &[&container.id, "sh", "-c", &describe]].concat());
            assert_eq!(output.ok(), first.trim(), "{engine:?} {flags:?}");
        }
    }
}

#[test]
fn an_exec_on_the_hosts_network_is_fenced_too() {
    for engine in Engine::ALL {
        let container = engine.detach(&api_box(), &["--network=host"], IDLE);
        assert_eq!(
            container.exec(&["python3", "-c", "import socket; print(socket.if_nameindex())"]).ok(),
            "[(1, 'lo')]"
        );
        assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    }
}

#[test]
fn a_link_that_the_workload_makes_does_not_widen_a_later_exec() {
    let policy =
        "version: 1\nfilesystem_policy: { read_only: [/usr, /etc], read_write: [/tmp, /run/lock/later, /tmp/later] }\n";
    let container = Engine::Docker28.detach(&TestBox::new(policy), &[], IDLE);
    container.exec(&["ln", "-s", "/var/tmp", "/tmp/later"]).ok();
    container.exec(&["touch", "/var/tmp/probe"]).fails_with("Permission denied");
}

#[test]
fn a_health_check_is_an_exec() {
    let test_box = api_box();
    for engine in [Engine::Docker, Engine::Docker28] {
        let check = format!("test $(id -u) = 1000 && test $({AUTHORIZE}) = authorized");
        let container = engine.detach(&test_box, &["--health-cmd", &check, "--health-interval=100ms"], IDLE);
        wait_until("a healthy container", || container.inspect(".State.Health.Status") == "healthy");
    }
}

#[test]
fn an_exec_passes_stdin_exit_codes_and_reaches_the_first_processs_sockets() {
    let server = "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('/tmp/s'); s.listen(); print('up', flush=True); time.sleep(600)";
    as_under_runc(|engine, runtime| {
        let container =
            engine.detach(runtime, &["-v", &format!("{}:/work", host_folder(1000))], &["python3", "-c", server]);
        let output = lab::Run::run_with_stdin(
            &mut engine.command(&["exec", "-i", "-w", "/usr", &container.id, "sh", "-c", "pwd; cat; exit 4"]),
            "text",
        );
        assert_eq!((output.code, &*output.stdout), (4, "/usr\ntext"), "{output}");
        container.exec(&["no-such-command"]).fails_with("executable file not found");
        wait_until("the server", || container.logs().stdout.contains("up"));
        container.exec(&["python3", "-c", "import socket; socket.socket(socket.AF_UNIX).connect('/tmp/s')"]).ok();
    });
}

#[test]
fn the_workload_cannot_run_or_open_the_runtimes_binary_even_as_root() {
    // The kernel resolves this interpreter while the process is still the runtime.
    let script = "printf '#!/proc/self/exe --version\\n' >/tmp/bait && chmod +x /tmp/bait && echo ready
                  until [ -e /tmp/stop ]; do readlink /proc/[0-9]*/exe /proc/[0-9]*/fd/*; sleep 0.002; done | sort -u";
    let test_box = TestBox::new(&format!("{POLICY}process: {{ run_as_user: root }}\n"));
    for engine in Engine::ALL {
        let container = engine.detach(&test_box, &[], &["sh", "-c", script]);
        wait_until("the script", || container.logs().stdout.contains("ready"));
        container.exec(&["/tmp/bait"]).fails_with("permission denied");
        container.exec(&["/proc/self/exe", "--version"]).fails_with("permission denied");
        container.exec(&["touch", "/tmp/stop"]);
        container.wait();
        let links = container.logs();
        assert!(links.ok().contains("/usr/bin/sort") && !links.ok().contains("agent-box"), "{links}");
    }
}
