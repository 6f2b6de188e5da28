//! The rest of runc's command line.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use lab::{Bundle, Run, agent_box, is_cgroup_v2};
use serde_json::{Value, json};

use super::lifecycle::{on_both_runtimes, start};
use super::{IDLE, api_box};

fn parsed(bundle: &Bundle, args: &[&str]) -> Value {
    serde_json::from_str(bundle.command(args).run().ok()).unwrap()
}

#[test]
fn list_and_ps_show_the_container_and_only_its_processes() {
    on_both_runtimes(IDLE, |bundle| {
        start(bundle);
        assert_eq!(bundle.command(&["list", "-q"]).run().ok(), bundle.id);
        assert_eq!(parsed(bundle, &["list", "--format", "json"])[0]["status"], "running");
        assert!(bundle.command(&["list"]).run().ok().starts_with("ID "));
        assert_eq!(parsed(bundle, &["ps", "--format", "json", &bundle.id]), json!([bundle.state()["pid"]]));
        let table = bundle.command(&["ps", &bundle.id]).run();
        assert!(table.ok().lines().count() == 2 && table.ok().contains("PID"), "{table}");
    });
}

#[test]
fn pause_freezes_until_resume() {
    on_both_runtimes(IDLE, |bundle| {
        start(bundle);
        let (file, frozen) = match is_cgroup_v2() {
            true => (format!("/sys/fs/cgroup/bundles/{}/cgroup.events", bundle.id), "frozen 1"),
            false => (format!("/sys/fs/cgroup/freezer/bundles/{}/freezer.state", bundle.id), "FROZEN"),
        };
        bundle.call("pause").ok();
        assert_eq!(bundle.state()["status"], "paused");
        assert!(fs::read_to_string(&file).unwrap().contains(frozen));
        bundle.command(&["exec", &bundle.id, "true"]).run().fails_with("paused");
        bundle.call("resume").ok();
        assert_eq!(bundle.state()["status"], "running");
        assert!(!fs::read_to_string(&file).unwrap().contains(frozen));
    });
}

#[test]
fn update_changes_a_limit_or_says_that_it_cannot() {
    on_both_runtimes(IDLE, |bundle| {
        start(bundle);
        let by_flag = bundle.command(&["update", "--pids-limit", "33", &bundle.id]).run();
        let limit =
            format!("/sys/fs/cgroup{}/bundles/{}/pids.max", if is_cgroup_v2() { "" } else { "/pids" }, bundle.id);
        // A cgroup v2 lab usually has no controllers.
        let Ok(value) = fs::read_to_string(&limit) else { return by_flag.fails_with("pids.max") };
        assert_eq!((by_flag.code, &*value), (0, "33\n"));
        bundle.command(&["update", "--resources", "-", &bundle.id]).run_with_stdin(r#"{"pids": {"limit": 44}}"#).ok();
        assert_eq!(fs::read_to_string(limit).unwrap(), "44\n");
    });
}

#[test]
fn events_gives_figures_and_out_of_memory_kills() {
    on_both_runtimes(IDLE, |bundle| {
        if !is_cgroup_v2() {
            bundle.edit(|spec| spec["linux"]["resources"]["memory"] = json!({"limit": 32 << 20}));
        }
        start(bundle);
        let once = parsed(bundle, &["events", "--stats", &bundle.id]);
        assert!(once["type"] == "stats" && once["data"]["cpu"]["usage"]["total"].as_u64() > Some(0), "{once}");

        // runc gives up streaming where there is no memory controller, as in a cgroup v2 lab.
        if is_cgroup_v2() && bundle.program == "runc" {
            return;
        }
        let mut events =
            bundle.command(&["events", "--interval", "50ms", &bundle.id]).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(events.stdout.take().unwrap()).lines().take(2000);
        let mut kinds = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["type"].clone());
        assert_eq!(kinds.next().unwrap(), "stats");
        if !is_cgroup_v2() {
            assert_eq!(bundle.command(&["exec", &bundle.id, "python3", "-c", "b'x' * (1 << 28)"]).run().code, 137);
            assert!(kinds.any(|kind| kind == "oom"));
        }
        events.kill().unwrap();
        events.wait().unwrap();
    });
}

#[test]
fn exec_takes_runcs_flags() {
    on_both_runtimes(IDLE, |bundle| {
        start(bundle);
        let output = bundle
            .command(&["exec", "--cwd", "/usr", "-e", "A=b c", &bundle.id, "sh", "-c", "echo $PWD $A; exit 3"])
            .run();
        assert_eq!((output.code, &*output.stdout), (3, "/usr b c\n"), "{output}");
        bundle.command(&["exec", &bundle.id, "no-such-command"]).run().fails_with("executable file not found");
    });
}

#[test]
fn features_lists_no_hook_that_is_refused() {
    let features: Value = serde_json::from_str(agent_box(&["features"]).ok()).unwrap();
    let hooks = features["hooks"].as_array().unwrap();
    assert!(hooks.contains(&json!("createRuntime")) && !hooks.contains(&json!("startContainer")));
}

#[test]
fn checkpoint_is_refused_and_the_container_runs_on() {
    let bundle = Bundle::new(&api_box(), IDLE);
    start(&bundle);
    bundle
        .command(&["checkpoint", "--image-path", "/tmp/unused", &bundle.id])
        .run()
        .fails_with("cannot be checkpointed");
    assert_eq!(bundle.state()["status"], "running");
}
