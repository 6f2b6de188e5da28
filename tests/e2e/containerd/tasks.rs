//! The task service.

use lab::{Run, wait_until};
use serde_json::Value;

use super::ctr::{Ctr, Events, OURS, Task};
use super::read;

/// runc's shim sometimes ends before it has sent the last event, `delete`, so only ours is held to that one.
#[track_caller]
fn assert_events(events: &Events, task: &Task, expected: &str) {
    let mut expected: Vec<_> = expected.split(", ").collect();
    if task.ctr.runtime != OURS {
        expected.pop();
    }
    assert_eq!(events.until(task, expected.last().unwrap()), expected);
}

#[test]
fn a_short_tasks_output_status_and_events_arrive_in_order() {
    for ctr in Ctr::all() {
        let (events, task) = (ctr.events(), ctr.task());
        let output = task.run(&["--rm"], &["sh", "-c", "echo out; echo err >/dev/stderr; exit 3"]).run();
        assert!(output.code == 3 && ctr.has_kept(&output.stdout, "out\n"), "{output}");
        assert!(ctr.runtime != OURS || output.stderr.starts_with("err\n"), "{output}");
        assert_events(&events, &task, "create, start, exit 3, delete 3");
    }
}

#[test]
fn a_task_is_entered_paused_resumed_listed_and_killed() {
    for ctr in Ctr::all() {
        let events = ctr.events();
        let task = ctr.detach(&[], "exec sleep infinity");
        let (pid, shim) = (task.wait_for("RUNNING"), task.shim());
        let output = task.exec(&[], "echo inside; exit 5").run();
        assert!(output.code == 5 && ctr.has_kept(&output.stdout, "inside\n"), "{output}");

        assert_ne!(task.call(&["resume"]).code, 0);
        task.call(&["pause"]).ok();
        task.wait_for("PAUSED");
        task.call(&["resume"]).ok();
        task.call(&["delete"]).fails_with("failed precondition");

        ctr.call(&["tasks", "exec", "--detach", "--exec-id=second", &task.id, "sleep", "infinity"]).ok();
        let list = task.call(&["ps"]);
        assert!(list.ok().lines().count() == 3 && list.ok().contains("second"), "{list}");
        assert!(list.ok().lines().any(|line| line.starts_with(&format!("{pid} "))), "{list}");
        ctr.call(&["tasks", "exec", "--exec-id=second", &task.id, "true"]).fails_with("already exists");
        task.call(&["kill", "--exec-id=second"]).ok();
        events.until(&task, "exit 143");

        task.call(&["kill", "--signal=KILL"]).ok();
        task.wait_for("STOPPED");
        task.call(&["kill"]).fails_with("not found");
        assert_eq!(task.call(&["delete"]).code, 0);
        let expected = "create, start, exec-added, exec-started, exit 5, paused, resumed, exec-added, exec-started, \
                        exit 143, exit 137, delete 137";
        assert_events(&events, &task, expected);
        wait_until("the shim to end", || read(format!("/proc/{shim}/cmdline")).is_empty());
    }
}

#[test]
fn execs_end_before_the_task_does() {
    for ctr in Ctr::all() {
        let events = ctr.events();
        let task = ctr.detach(&[], "until [ -e /tmp/end ]; do sleep 0.05; done; exit 4");
        let exec = task.exec(&[], "touch /tmp/end; exec sleep infinity").run();
        assert_eq!(exec.code, 137, "{exec}");
        let seen = events.until(&task, "exit 4");
        // The older runc shim does not always keep this order.
        if ctr.runtime == OURS {
            assert_eq!(seen, ["create", "start", "exec-added", "exec-started", "exit 137", "exit 4"]);
        }
    }
}

#[test]
fn a_missing_command_is_an_error_and_leaves_nothing() {
    for ctr in Ctr::all() {
        let task = ctr.task();
        task.run(&[], &["no-such-command"]).run().fails_with("executable file not found");
        assert_eq!(task.listed(), None);
        assert!(!read("/proc/self/mounts").contains(&task.id));

        let task = ctr.detach(&[], "exec sleep infinity");
        ctr.call(&["tasks", "exec", "--exec-id=x", &task.id, "no-such-command"])
            .fails_with("executable file not found");
        // By its status: on a busy machine `ctr` 1.6 can drop a short exec's output, under runc too.
        assert_eq!(task.exec(&[], "exit 7").run().code, 7);
    }
}

#[test]
fn figures_have_the_cgroups_numbers() {
    for ctr in Ctr::all() {
        let task = ctr.detach(&[], "exec sleep infinity");
        let pid = task.wait_for("RUNNING");
        wait_until("the command", || read(format!("/proc/{pid}/comm")) == "sleep\n");
        let figures: Value = serde_json::from_str(task.call(&["metrics", "--format=json"]).ok()).unwrap();
        if lab::is_cgroup_v2() {
            // Without controllers runc's shim has no figures at all, although the kernel still counts CPU time.
            let is_counted = ctr.runtime == OURS || super::docker::has_controllers();
            assert_eq!(figures["cpu"]["usage_usec"].as_u64() > Some(0), is_counted, "{figures}");
        } else {
            assert_eq!(figures["pids"]["current"], 1, "{figures}");
            for number in ["/cpu/usage/total", "/memory/usage/usage", "/memory/hierarchical_memory_limit"] {
                assert!(figures.pointer(number).and_then(Value::as_u64) > Some(0), "{number} in {figures}");
            }
        }
    }
}

#[test]
fn running_out_of_memory_is_an_event_where_memory_can_be_limited() {
    const HOG: &str = "exec dd if=/dev/zero of=/dev/null bs=512M count=1";
    for ctr in Ctr::all() {
        let (events, task) = (ctr.events(), ctr.task());
        // The first process survives, so only the kernel's notice can cause the event.
        let script = format!("until [ -e /tmp/go ]; do sleep 0.05; done; ({HOG}); exec sleep infinity");
        let started = task.run(&["--detach", "--memory-limit=33554432"], &["sh", "-c", &script]).run();
        if !super::docker::has_controllers() {
            started.fails_with("memory");
            continue;
        }
        started.ok();
        // runc's shim watches for kills only once the task has started.
        events.until(&task, "start");
        std::fs::write(format!("/proc/{}/root/tmp/go", task.wait_for("RUNNING")), "").unwrap();
        assert_eq!(events.until(&task, "oom"), ["create", "start", "oom"]);
        task.wait_for("RUNNING");
    }
}

#[test]
fn a_checkpoint_is_refused_and_the_task_runs_on() {
    for ctr in Ctr::ours() {
        let task = ctr.detach(&[], "exec sleep infinity");
        task.call(&["checkpoint"]).fails_with("a box cannot be checkpointed");
        task.wait_for("RUNNING");
    }
}

/// On a containerd of its own, since every `ctr tasks list` calls every shim.
#[test]
fn an_idle_shim_never_wakes() {
    let daemon = super::recovery::Daemon::start(lab::Engine::Docker28);
    let task = daemon.ctr().detach(&[], "exec sleep infinity");
    let threads = format!("/proc/{}/task", task.shim());
    let switches = || {
        let statuses = std::fs::read_dir(&threads).unwrap().map(|thread| read(thread.unwrap().path().join("status")));
        statuses.map(|status| status.split_once("voluntary").unwrap_or_default().1.to_owned()).collect::<Vec<_>>()
    };
    wait_until("a second in which no thread of the shim runs", || {
        let before = switches();
        std::thread::sleep(std::time::Duration::from_secs(1));
        before == switches()
    });
}
