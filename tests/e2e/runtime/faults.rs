//! What a host does to a box: a full disk, a torn journal, a restart, a jumping clock, an upgrade.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, symlink};

use lab::paths::AGENT_BOX;
use lab::{Bundle, Container, Engine, Image, Run, TestBox, agent_box, command, mock, unique};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{AUTHORIZE, IDLE, api_box, host_folder, is_alive, logs, pid_of, signal};

/// Starts a box under Podman, with `runtime` for agent-box.
fn detach_with(runtime: &str, test_box: &TestBox, flags: &[&str]) -> Container {
    let choice = ["--runtime", runtime, "--runtime-flag", &format!("box={}", test_box.name())];
    let mut run = Engine::Podman.command(&choice);
    run.args(["run", "--pull=never", "-d"]).args(flags).arg(Image::STOCK).args(IDLE);
    Container { engine: Engine::Podman, id: run.run().ok().into() }
}

#[test]
fn a_full_disk_stops_egress_and_new_runs_until_there_is_room() {
    let (test_box, mark) = (api_box(), unique("full"));
    let journals = format!("/var/lib/agent-box/boxes/{}", test_box.name());
    fs::create_dir_all(&journals).unwrap();
    command("mount", &["-t", "tmpfs", "-o", "size=1m", "small", &journals]).run().ok();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let filler = format!("{journals}/filler");
    assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());

    let replies = container.exec(&["curl", "-sS", &format!("https://api.example.test/{mark}/[100-119]")]);
    let sent = mock::requests(&mark);
    assert!(sent.len() < 20, "{replies}");
    Engine::Docker28.run(&test_box, &[], &["true"]).fails_with("No space left on device");

    fs::remove_file(filler).unwrap();
    assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    drop(container);
    let logs = logs(&test_box);
    assert!(sent.iter().all(|request| logs.contains(&request.target)) && logs.contains("/auth"), "{logs}");
}

#[test]
fn a_torn_last_line_loses_no_other_record_and_is_not_taken_for_an_edit() {
    let test_box = api_box();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    let parts = ["keeper", "supervisor"].map(|part| pid_of(&container, part));
    [Signal::SIGSTOP, Signal::SIGKILL].iter().for_each(|&how| parts.iter().for_each(|&pid| signal(pid, how)));
    assert_eq!(container.wait(), 137);
    drop(container);
    let runs = format!("/var/lib/agent-box/boxes/{}/runs", test_box.name());
    for path in command("find", &[&runs, "-name", "records*.jsonl", "-size", "+0"]).run().ok().lines() {
        let half = &fs::read(path).unwrap()[..200];
        File::options().append(true).open(path).unwrap().write_all(half).unwrap();
    }

    assert_eq!(Engine::Docker28.sh(&test_box, AUTHORIZE).ok(), "authorized");
    assert_eq!(logs(&test_box).matches("api.example.test:443/auth").count(), 2, "{}", logs(&test_box));
    let verdict = agent_box(&["verify", test_box.name()]);
    assert!(verdict.ok().contains("crash"), "{verdict}");
}

#[test]
fn state_from_before_a_restart_names_no_process_of_today() {
    let bundle = Bundle::new(&api_box(), IDLE);
    super::lifecycle::start(&bundle);
    let path = format!("{}/{}/state.json", bundle.root, bundle.id);
    let state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    // Now the workload stands for a stranger who got the same pid at the same tick of a later boot.
    let mut stale = state.clone();
    for process in ["workload", "keeper"] {
        stale["pids"][process]["boot"] = json!(state["pids"][process]["boot"].as_u64().unwrap() + 1);
    }
    // Other tests' `status` reads it.
    let draft = format!("{path}.new");
    fs::write(&draft, stale.to_string()).and_then(|()| fs::rename(&draft, &path)).unwrap();

    assert_eq!(bundle.state()["status"], "stopped");
    bundle.command(&["kill", &bundle.id, "KILL"]).run().fails_with("container not running");
    bundle.command(&["exec", &bundle.id, "true"]).run().fails_with("it is stopped");
    assert!(is_alive(state["pids"]["workload"]["pid"].as_i64().unwrap() as i32));
    bundle.call("delete").ok();
    super::lifecycle::start(&bundle);
}

#[test]
fn a_rootless_users_run_folders_from_before_a_restart_are_removed() {
    let engine = Engine::RootlessPodman;
    let (test_box, user) = (TestBox::of(engine, super::POLICY), engine.user().unwrap());
    if !lab::is_cgroup_v2() {
        return engine.run(&test_box, &[], &["true"]).fails_with("rootless containers need cgroup v2");
    }
    let stale = format!("{}/.local/state/agent-box/running/{}", user.home(), unique("run"));
    user.command("mkdir", &["-p", &stale]).run().ok();
    symlink("1", format!("{stale}/boot")).unwrap();
    engine.run(&test_box, &[], &["true"]).ok();
    assert!(!fs::exists(stale).unwrap());
}

#[test]
fn a_run_outlasts_its_certificates_and_a_clock_that_jumps_either_way() {
    const DAY: i64 = 86_400;
    let (test_box, folder) = (api_box(), host_folder(0));
    let [offset, library, runtime] = ["offset", "clock.so", "agent-box"].map(|name| format!("{folder}/{name}"));
    fs::write(&offset, 0i64.to_ne_bytes()).unwrap();
    let compile = ["-shared", "-fPIC", &format!("-DOFFSET_FILE={offset:?}"), "-o", &library, "-xc", "-"];
    command("gcc", &compile).run_with_stdin(include_str!("clock.c")).ok();
    lab::install_script(&runtime, &format!("LD_PRELOAD={library} exec {AGENT_BOX} \"$@\""));
    let flags = ["-v", &format!("{folder}:{folder}:ro"), "-e", &format!("LD_PRELOAD={library}")];
    let container = detach_with(&runtime, &test_box, &flags);

    let mut expiries = Vec::new();
    for days in [0, 60, 20 * 365, -400, 0] {
        File::options().write(true).open(&offset).unwrap().write_all_at(&(days * DAY).to_ne_bytes(), 0).unwrap();
        let reply = container.exec(&["sh", "-c", &format!("{AUTHORIZE} -v")]);
        assert_eq!(reply.ok(), "authorized", "{days} days");
        expiries.push(reply.stderr.lines().find(|line| line.contains("expire date")).unwrap().to_owned());
    }
    assert!(expiries.windows(2).all(|pair| pair[0] != pair[1]), "{expiries:?}");
    drop(container);
    let logs = logs(&test_box);
    assert!(logs.matches("api.example.test:443/auth").count() == 5 && !logs.contains("not answered"), "{logs}");
}

#[test]
fn a_box_runs_on_and_takes_commands_after_the_binary_is_replaced() {
    let (test_box, folder) = (api_box(), host_folder(0));
    let (runtime, draft) = (format!("{folder}/agent-box"), format!("{folder}/draft"));
    // As a package manager does it. Each copy is another file, and longer than the last.
    let install = |padding: &str| {
        command("sh", &["-c", r#"cp "$1" "$2" && echo "$3" >>"$2""#, "sh", AGENT_BOX, &draft, padding]).run().ok();
        fs::rename(&draft, &runtime).unwrap();
    };
    install("old");
    let container = detach_with(&runtime, &test_box, &[]);
    let supervisor = pid_of(&container, "supervisor");
    install("the new one");

    assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
    for verb in ["pause", "unpause"] {
        Engine::Podman.cli(&[verb, &container.id]).ok();
    }
    test_box.write("policy.yaml", "version: 1\n");
    lab::wait_until("the reload", || container.exec(&["sh", "-c", AUTHORIZE]).stdout.contains("agent-box"));
    assert_eq!(pid_of(&container, "supervisor"), supervisor);
    let id = container.id.clone();
    drop(container);
    assert!(!is_alive(supervisor) && !agent_box(&["status", "--json"]).ok().contains(&id));
}
