//! Docker, with the shim's name as its runtime.

use lab::{Container, Engine, Image, Run, TestBox, unique, wait_until};

use super::ctr::{OURS, RUNC};
use super::{MAIN_JOB, POLICY, read};

const DOCKER: Engine = Engine::Docker28;

pub fn has_controllers() -> bool {
    !lab::is_cgroup_v2() || read("/sys/fs/cgroup/cgroup.controllers").contains("memory")
}

fn run(runtime: &str, flags: &[&str], command: &[&str]) -> std::process::Command {
    let mut run = DOCKER.command(&["run", "--pull=never", "--runtime", runtime]);
    run.args(flags).arg(Image::STOCK).args(command);
    run
}

#[test]
fn the_main_job_runs() {
    let test_box = TestBox::new(POLICY).api_credential();
    let flags = ["--rm", &format!("--annotation=io.agent-box.box={}", test_box.name())];
    assert_eq!(run(OURS, &flags, &["sh", "-c", MAIN_JOB]).run().ok(), "authorized 403");
}

#[test]
fn stdin_terminals_and_statuses_are_as_under_runc() {
    for runtime in [RUNC, OURS] {
        assert_eq!(run(runtime, &["--rm", "-i"], &["cat"]).run_with_stdin("piped").ok(), "piped");
        assert_eq!(run(runtime, &["--rm", "-t"], &["tty"]).run().stdout, "/dev/pts/0\r\n");
        assert_eq!(run(runtime, &["--rm"], &["no-such-command"]).run().code, 127);
    }
}

#[test]
fn a_container_is_entered_restarted_and_removed_while_paused() {
    for runtime in [RUNC, OURS] {
        let id = run(runtime, &["-d"], &["sh", "-c", "echo up; exec sleep infinity"]).run().ok().into();
        let container = Container { engine: DOCKER, id };
        let id = &*container.id;
        assert_eq!(DOCKER.command(&["exec", "-i", id, "cat"]).run_with_stdin("piped").ok(), "piped");
        assert_eq!(container.exec(&["no-such-command"]).code, 127);
        assert!(DOCKER.cli(&["top", id]).ok().contains("sleep infinity"));
        DOCKER.cli(&["restart", "-t0", id]).ok();
        wait_until("the second start's line", || container.logs().ok() == "up\nup");
        DOCKER.cli(&["pause", id]).ok();
        DOCKER.cli(&["rm", "--force", id]).ok();
    }
}

#[test]
fn a_limit_is_updated_and_its_kill_is_reported_where_memory_can_be_limited() {
    let script = "until [ -e /tmp/go ]; do sleep 0.05; done; exec dd if=/dev/zero of=/dev/null bs=256M count=1";
    for runtime in [RUNC, OURS] {
        let container = Container { engine: DOCKER, id: unique("limited") };
        run(runtime, &["-d", "--name", &container.id], &["sh", "-c", script]).run().ok();
        DOCKER.cli(&["update", "--memory=32m", "--memory-swap=32m", &container.id]).ok();
        container.exec(&["touch", "/tmp/go"]);
        // Without the controller, Docker drops the limit with a warning.
        assert_eq!(container.wait(), if has_controllers() { 137 } else { 0 });
        // runc's shim may report the kill after the exit.
        if runtime == OURS {
            assert_eq!(container.inspect(".State.OOMKilled"), has_controllers().to_string());
        }
    }
}
