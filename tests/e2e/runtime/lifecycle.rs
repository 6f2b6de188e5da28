//! create, start, state, kill, delete and run, called directly and compared with runc.

use std::fs;
use std::path::Path;

use lab::{Bundle, Run, Runtime, wait_until};
use serde_json::{Value, json};

use super::{IDLE, api_box, cgroups_named, host_folder, is_alive, status_of};

pub fn on_both_runtimes(args: &[&str], case: impl Fn(&Bundle)) {
    let test_box = api_box();
    for runtime in [Runtime::Runc, (&test_box).into()] {
        println!("{runtime:?}");
        case(&Bundle::new(runtime, args));
    }
}

pub fn start(bundle: &Bundle) {
    bundle.call("create").ok();
    bundle.call("start").ok();
}

#[test]
fn a_container_is_created_then_running_then_stopped_then_gone() {
    on_both_runtimes(&["sh", "-c", "touch /tmp/ran; exec sleep 600"], |bundle| {
        let (pid_file, ran) = (format!("{}/pid", bundle.dir), format!("{}/rootfs/tmp/ran", bundle.dir));
        bundle.command(&["create", "--bundle", &bundle.dir, "--pid-file", &pid_file, &bundle.id]).run().ok();
        let state = bundle.state();
        assert_eq!(
            (&state["status"], &state["id"], &state["bundle"]),
            (&json!("created"), &json!(bundle.id), &json!(bundle.dir))
        );
        assert_eq!(state["pid"].to_string(), fs::read_to_string(pid_file).unwrap());
        assert!(!Path::new(&ran).exists());
        bundle.call("create").fails_with("exists");

        bundle.call("start").ok();
        wait_until("the command to run", || Path::new(&ran).exists());
        assert_eq!(bundle.state()["status"], "running");
        bundle.call("start").fails_with("running");
        bundle.call("delete").fails_with("running");

        // The first process of a PID namespace ignores what it does not handle.
        bundle.call("kill").ok();
        assert_eq!(bundle.state()["status"], "running");
        bundle.command(&["kill", &bundle.id, "KILL"]).run().ok();
        wait_until("the container to stop", || bundle.state()["status"] == "stopped");
        bundle.call("kill").fails_with("container not running");

        bundle.call("delete").ok();
        bundle.call("state").fails_with("does not exist");
        bundle.command(&["delete", "--force", &bundle.id]).run().ok();
    });
}

#[test]
fn run_passes_stdio_and_the_exit_code() {
    on_both_runtimes(&["sh", "-c", "cat; echo problem >&2; exit 7"], |bundle| {
        let output = bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]).run_with_stdin("text");
        assert_eq!((output.code, &*output.stdout, &*output.stderr), (7, "text", "problem\n"));
        bundle.call("state").fails_with("does not exist");
    });
}

#[test]
fn run_passes_signals_on() {
    on_both_runtimes(&["sh", "-c", "trap 'exit 9' TERM; touch /tmp/ready; sleep 600 & wait"], |bundle| {
        let mut runtime = bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]).spawn().unwrap();
        wait_until("the trap", || Path::new(&format!("{}/rootfs/tmp/ready", bundle.dir)).exists());
        lab::command("kill", &[&runtime.id().to_string()]).run().ok();
        assert_eq!(runtime.wait().unwrap().code(), Some(9));
    });
}

#[test]
fn an_error_reaches_the_log_in_runcs_format() {
    on_both_runtimes(&["no-such-command"], |bundle| {
        let log = format!("{}/log.json", bundle.dir);
        let create = ["--log", &log, "--log-format", "json", "create", "--bundle", &bundle.dir, &bundle.id];
        bundle.command(&create).run().fails_with("executable file not found in $PATH");
        let entry: Value = serde_json::from_str(fs::read_to_string(log).unwrap().lines().last().unwrap()).unwrap();
        assert!(entry["level"] == "error" && entry["time"].is_string(), "{entry}");
        assert!(
            entry["msg"].as_str().unwrap().contains(r#"exec: "no-such-command": executable file not found"#),
            "{entry}"
        );
        assert_eq!(cgroups_named(&bundle.id), [""; 0]);
        bundle.call("state").fails_with("does not exist");
    });
}

#[test]
fn hooks_run_in_order_with_the_engines_bundle() {
    on_both_runtimes(&["true"], |bundle| {
        let folder = host_folder(0);
        let stages = ["prestart", "createRuntime", "poststart", "poststop"];
        bundle.edit(|spec| {
            for stage in stages {
                let script = format!("cat >{folder}/{stage}; echo {stage} >>{folder}/order");
                spec["hooks"][stage] =
                    json!([{"path": "/bin/sh", "args": ["sh", "-c", script], "env": ["PATH=/usr/bin"]}]);
            }
            spec["annotations"] = json!({"key": "value"});
        });
        bundle.call("run").ok();
        assert_eq!(fs::read_to_string(format!("{folder}/order")).unwrap().lines().collect::<Vec<_>>(), stages);
        for stage in stages {
            let state: Value = serde_json::from_slice(&fs::read(format!("{folder}/{stage}")).unwrap()).unwrap();
            assert_eq!(
                (&state["bundle"], &state["annotations"]["key"]),
                (&json!(bundle.dir), &json!("value")),
                "{stage}"
            );
            assert!(stage == "poststop" || state["pid"].as_i64() > Some(0), "{stage}: {state}");
        }
    });
}

#[test]
fn the_device_filter_holds() {
    on_both_runtimes(&["sh", "-c", "head -c1 /dev/zero | wc -c; head -c1 /dev/other"], |bundle| {
        // A second node for /dev/loop-control, which no rule allows.
        let device = json!({"path": "/dev/other", "type": "c", "major": 10, "minor": 237, "fileMode": 0o666});
        bundle.edit(|spec| spec["linux"]["devices"] = json!([device]));
        let output = bundle.call("run");
        output.fails_with("Operation not permitted");
        assert_eq!(output.stdout, "1\n");
    });
}

#[test]
fn nothing_is_left_after_delete_from_any_state() {
    let test_box = api_box();
    for state in ["created", "running", "paused"] {
        let bundle = Bundle::new(&test_box, IDLE);
        for verb in ["create", "start", "pause"]
            .into_iter()
            .take(1 + ["created", "running", "paused"].iter().position(|name| *name == state).unwrap())
        {
            bundle.call(verb).ok();
        }
        let status = status_of(&bundle.id).unwrap();
        assert_eq!(status["status"], state);
        assert!(cgroups_named(&bundle.id).iter().any(|cgroup| cgroup.ends_with("-agent-box")));

        bundle.command(&["delete", "--force", &bundle.id]).run().ok();
        for (part, pid) in status["pids"].as_object().unwrap() {
            assert!(!is_alive(pid.as_i64().unwrap() as i32), "{state}: {part}");
        }
        assert_eq!(cgroups_named(&bundle.id), [""; 0], "{state}");
        assert_eq!(fs::read_dir(&bundle.root).unwrap().count(), 0, "{state}");
        assert!(!Path::new("/run/agent-box/runs").join(status["run"].as_str().unwrap()).exists(), "{state}");
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert_eq!(mounts.lines().filter(|line| line.contains(&bundle.id)).count(), 1, "only the test's own root");
    }
}

#[test]
fn a_start_whose_poststart_hook_fails_leaves_nothing_running() {
    let bundle = Bundle::new(&api_box(), IDLE);
    bundle.edit(|spec| spec["hooks"] = json!({"poststart": [{"path": "/bin/false"}]}));
    bundle.call("create").ok();
    bundle.call("start").fails_with("a poststart hook failed");
    wait_until("the container to stop", || bundle.state()["status"] == "stopped");
}

#[test]
fn signals_that_the_runtime_was_started_ignoring_reach_the_workload() {
    let bundle = Bundle::new(&api_box(), &["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]);
    let runtime = bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]);
    let mut shell = lab::command("sh", &["-c", r#"trap '' INT QUIT HUP; exec "$@""#, "sh"]);
    let output = shell.arg(runtime.get_program()).args(runtime.get_args()).run();
    assert_eq!(output.ok(), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000");
}
