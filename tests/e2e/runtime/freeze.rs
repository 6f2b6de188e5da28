//! A workload runs only while its supervisor answers, and ends with any part.

use std::fs;
use std::time::Duration;

use lab::{Container, Engine, Run, TestBox, command, mock, unique, wait_until};
use nix::sys::signal::Signal;

use super::{AUTHORIZE, IDLE, api_box, box_allowing, host_folder, is_alive, logs, pid_of, signal, status_of};

/// Longer than the watchdog takes to freeze a workload.
const LONG_SILENCE: Duration = Duration::from_secs(6);
/// Sends a line through one connection whenever the file `go` appears, and writes the echo to `echoed`.
const KEEPS_A_CONNECTION: &str = "
import os, socket, time
kept = socket.create_connection(('api.example.test', 7000))
open('/shared/connected', 'w').close()
while not os.path.exists('/shared/go'): time.sleep(0.02)
kept.sendall(b'still here')
open('/shared/echoed', 'wb').write(kept.recv(99))
time.sleep(600)
";

fn status(container: &Container) -> String {
    status_of(&container.id).unwrap()["status"].as_str().unwrap().to_owned()
}

/// The file of its freezer's cgroup, by its names in cgroup v1 and v2.
fn freezer_file(workload: i32, [v1, v2]: [&str; 2]) -> String {
    let cgroups = fs::read_to_string(format!("/proc/{workload}/cgroup")).unwrap();
    let (controller, file) = if lab::is_cgroup_v2() { ("", v2) } else { ("freezer", v1) };
    let path = cgroups.lines().find_map(|line| line.split_once(&format!(":{controller}:"))).unwrap().1;
    format!("/sys/fs/cgroup/{controller}{path}/{file}")
}

/// What the kernel says.
fn is_frozen(workload: i32) -> bool {
    let state = fs::read_to_string(freezer_file(workload, ["freezer.state", "cgroup.events"])).unwrap();
    state.contains("FROZEN") || state.contains("frozen 1")
}

fn silence(container: &Container) {
    signal(pid_of(container, "supervisor"), Signal::SIGSTOP);
    let workload = container.pid();
    wait_until("the freeze", || is_frozen(workload) && status(container) == "frozen");
}

fn revive(container: &Container) {
    signal(pid_of(container, "supervisor"), Signal::SIGCONT);
    wait_until("the thaw", || status(container) != "frozen");
}

/// These tests mostly wait, so the engines take their turns at once.
fn on_engines(engines: &[Engine], case: impl Fn(Engine) + Sync) {
    let case = &case;
    std::thread::scope(|scope| engines.iter().for_each(|&engine| drop(scope.spawn(move || case(engine)))));
}

#[test]
fn a_silent_supervisor_freezes_the_workload_which_resumes_with_its_connections() {
    on_engines(&Engine::ALL, |engine| {
        let (test_box, folder) = (box_allowing("{host: api.example.test, port: 7000}"), host_folder(1000));
        let container =
            engine.detach(&test_box, &["-v", &format!("{folder}:/shared")], &["python3", "-c", KEEPS_A_CONNECTION]);
        wait_until("the connection", || fs::exists(format!("{folder}/connected")).unwrap());
        silence(&container);
        container.exec(&["true"]).fails_with("frozen until its supervisor answers");
        assert_eq!(container.inspect(".State.Status"), "running");
        wait_until("the freeze's record", || logs(&test_box).contains("has not answered for 3 s"));

        fs::write(format!("{folder}/go"), "").unwrap();
        revive(&container);
        wait_until("the echo", || fs::read(format!("{folder}/echoed")).is_ok_and(|echo| echo == b"still here"));
        container.exec(&["true"]).ok();
        wait_until("the thaw's record", || logs(&test_box).contains("answers again"));
    });
}

#[test]
fn a_freeze_and_a_pause_each_hold_the_workload_whichever_ends_first() {
    on_engines(&[Engine::Docker28, Engine::Podman], |engine| {
        let container = engine.detach(&api_box(), &[], IDLE);
        let (workload, call) = (container.pid(), |verb| _ = engine.cli(&[verb, &container.id]).ok());
        call("pause");
        silence(&container);
        call("unpause");
        assert!(is_frozen(workload) && status(&container) == "frozen");
        call("pause");
        revive(&container);
        assert!(is_frozen(workload) && status(&container) == "paused");
        call("unpause");
        assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    });
}

#[test]
fn a_frozen_workload_ends_with_any_part_and_can_be_killed() {
    std::thread::scope(|scope| {
        for victim in ["netfence", "supervisor", "keeper", "workload"] {
            scope.spawn(move || {
                let container = Engine::Docker28.detach(&api_box(), &[], IDLE);
                let pids = ["netfence", "supervisor", "keeper"].map(|part| pid_of(&container, part));
                silence(&container);
                match victim {
                    "workload" => _ = Engine::Docker28.cli(&["kill", &container.id]).ok(),
                    part => signal(pid_of(&container, part), Signal::SIGKILL),
                }
                assert_eq!(container.wait(), 137, "{victim}");
                wait_until("the parts to end", || !pids.into_iter().any(is_alive));
            });
        }
    });
}

#[test]
fn a_workload_that_cannot_be_frozen_is_ended() {
    let test_box = api_box();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let switch = freezer_file(container.pid(), ["freezer.state", "cgroup.freeze"]);
    command("mount", &["--bind", "/dev/full", &switch]).run().ok();
    signal(pid_of(&container, "supervisor"), Signal::SIGSTOP);
    assert_eq!(container.wait(), 137);
    wait_until("the record", || logs(&test_box).contains("has not answered for 3 s, and cannot freeze"));
}

#[test]
fn a_workload_that_outlives_every_part_has_no_network() {
    let (mark, folder) = (unique("orphan"), host_folder(1000));
    let script = format!(
        "import os, socket, time
address = socket.gethostbyname('api.example.test')
open('/shared/ready', 'w').close()
while not os.path.exists('/shared/go'): time.sleep(0.02)
for host in address, '{}':
    try: socket.create_connection((host, 80)).send(b'GET /{mark} HTTP/1.0\\r\\n\\r\\n')
    except OSError as error: print(error.strerror)",
        lab::net::OTHER_PUBLIC
    );
    let container =
        Engine::Docker28.detach(&api_box(), &["-v", &format!("{folder}:/shared")], &["python3", "-c", &script]);
    wait_until("the workload", || fs::exists(format!("{folder}/ready")).unwrap());
    let pids = ["netfence", "supervisor", "keeper"].map(|part| pid_of(&container, part));
    // Stopped first, so that none sees another die.
    pids.iter().for_each(|&pid| signal(pid, Signal::SIGSTOP));
    wait_until("the parts to stop", || pids.iter().all(|&pid| super::proc_status(pid, "State").starts_with('T')));
    pids.iter().for_each(|&pid| signal(pid, Signal::SIGKILL));
    wait_until("the parts to end", || !pids.into_iter().any(is_alive));
    fs::write(format!("{folder}/go"), "").unwrap();
    assert_eq!(container.wait(), 0);
    assert_eq!(container.logs().stdout, "Function not implemented\n".repeat(2));
    assert!(mock::requests(&mark).is_empty());
}

#[test]
fn a_stopped_netfence_holds_connections_back_and_loses_none() {
    let (test_box, mark) = (api_box(), unique("held"));
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let netfence = pid_of(&container, "netfence");
    signal(netfence, Signal::SIGSTOP);
    let (seen, reply) = std::thread::scope(|scope| {
        let request = scope.spawn(|| container.exec(&["sh", "-c", &format!("{AUTHORIZE}/{mark}")]));
        std::thread::sleep(LONG_SILENCE);
        let seen = mock::requests(&mark).len();
        signal(netfence, Signal::SIGCONT);
        (seen, request.join().unwrap())
    });
    assert_eq!((seen, reply.ok()), (0, "authorized"));
}

#[test]
fn a_box_can_be_removed_while_its_keeper_is_stopped() {
    let container = Engine::Docker28.detach(&api_box(), &[], IDLE);
    let keeper = pid_of(&container, "keeper");
    signal(keeper, Signal::SIGSTOP);
    Engine::Docker28.cli(&["rm", "--force", &container.id]).ok();
    assert!(!is_alive(keeper));
}

#[test]
fn a_run_ends_while_its_keeper_is_stopped() {
    for part in ["workload", "supervisor"] {
        let container = Engine::Docker28.detach(&api_box(), &[], IDLE);
        let [keeper, victim] = ["keeper", part].map(|part| pid_of(&container, part));
        signal(keeper, Signal::SIGSTOP);
        signal(victim, Signal::SIGKILL);
        wait_until("the keeper to end", || !is_alive(keeper));
        assert_eq!(container.wait(), 137);
    }
}

#[test]
fn a_suspend_causes_no_freeze() {
    let test_box = api_box();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let pids = ["keeper", "supervisor", "netfence", "workload"].map(|part| pid_of(&container, part));
    pids.iter().for_each(|&pid| signal(pid, Signal::SIGSTOP));
    std::thread::sleep(LONG_SILENCE);
    pids.iter().for_each(|&pid| signal(pid, Signal::SIGCONT));
    assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    assert!(!logs(&test_box).contains("not answered"), "{}", logs(&test_box));
}

#[test]
fn a_slow_disk_holds_requests_back_and_causes_no_freeze() {
    let (test_box, mark) = (api_box(), unique("slow-disk"));
    let (disk, journals) = (format!("/tmp/{mark}"), format!("/var/lib/agent-box/boxes/{}", test_box.name()));
    let format = r#"truncate -s 64M "$1" && mkfs.ext4 -q "$1" && mkdir -p "$2" && mount -o loop "$1" "$2""#;
    command("sh", &["-c", format, "sh", &disk, &journals]).run().ok();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let workload = container.pid();

    command("fsfreeze", &["--freeze", &journals]).run().ok();
    let (seen, reply) = std::thread::scope(|scope| {
        let request = scope.spawn(|| container.exec(&["curl", "-sS", &format!("https://api.example.test/{mark}")]));
        std::thread::sleep(LONG_SILENCE);
        let seen = (is_frozen(workload), mock::requests(&mark).len());
        command("fsfreeze", &["--unfreeze", &journals]).run().ok();
        (seen, request.join().unwrap())
    });
    assert_eq!((seen, reply.ok()), ((false, 0), "hello from api.example.test"));
    assert!(!logs(&test_box).contains("not answered"), "{}", logs(&test_box));
}

#[test]
fn a_restart_policy_brings_up_a_new_run_in_which_the_old_ones_placeholder_and_ca_are_worthless() {
    on_engines(&Engine::ALL, |engine| {
        let test_box: TestBox = api_box();
        let container = engine.detach(&test_box, &["--restart=always"], IDLE);
        let run = || status_of(&container.id).filter(|run| run["status"] == "running").map(|run| run["run"].clone());
        let first = run().unwrap();
        let keep = r#"echo "$API_KEY" >~/placeholder; cp "$SSL_CERT_FILE" ~/bundle"#;
        container.exec(&["sh", "-c", keep]).ok();
        signal(pid_of(&container, "supervisor"), Signal::SIGKILL);
        wait_until("a new run", || run().is_some_and(|run| run != first) && container.exec(&["true"]).code == 0);

        assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
        let mark = unique("old");
        let old =
            format!(r#"curl -sS -H "Authorization: Bearer $(cat ~/placeholder)" https://api.example.test/auth/{mark}"#);
        assert_ne!(container.exec(&["sh", "-c", &old]).ok(), "authorized");
        assert!(mock::requests(&mark).iter().all(|request| !format!("{request:?}").contains(mock::API_KEY)));
        let old = "curl -sS --capath /nowhere --cacert ~/bundle https://api.example.test/";
        container.exec(&["sh", "-c", old]).fails_with("certificate");
    });
}
