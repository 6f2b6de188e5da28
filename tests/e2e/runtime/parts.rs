//! Each part has the rights in the architecture page's table, and a run ends with any of them.

use std::fs;

use lab::{Container, Engine, Run, command, is_cgroup_v2, mock, wait_until};

use super::{AUTHORIZE, IDLE, api_box, cgroups_named, is_alive, logs, pid_of, proc_status, status_of};

const PARTS: [&str; 3] = ["netfence", "supervisor", "keeper"];
const NONE: &str = "0000000000000000";

fn namespace(pid: impl std::fmt::Display, kind: &str) -> String {
    fs::read_link(format!("/proc/{pid}/ns/{kind}")).unwrap().display().to_string()
}

fn interfaces(pid: i32) -> Vec<String> {
    let table = fs::read_to_string(format!("/proc/{pid}/net/dev")).unwrap();
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned())).collect()
}

fn memory_holds(pid: i32, text: &str) -> bool {
    use std::os::unix::fs::FileExt;
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw")).any(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok() && String::from_utf8_lossy(&bytes).contains(text)
    })
}

fn on_every_engine(case: impl Fn(&Container)) {
    let test_box = api_box();
    for engine in Engine::ALL {
        println!("{engine:?}");
        case(&engine.detach(&test_box, &[], IDLE));
    }
}

#[test]
fn the_supervisor_is_a_sibling_container_with_only_the_engines_network() {
    on_every_engine(|container| {
        let (supervisor, workload) = (pid_of(container, "supervisor"), container.pid());
        for kind in ["mnt", "pid", "ipc", "uts", "net"] {
            assert_ne!(namespace(supervisor, kind), namespace(workload, kind), "{kind}");
            assert_ne!(namespace(supervisor, kind), namespace("self", kind), "{kind}");
        }
        assert!(interfaces(supervisor).contains(&"eth0".to_owned()));
        assert_eq!(fs::read_dir(format!("/proc/{supervisor}/root")).unwrap().count(), 0);
        let mounts = fs::read_to_string(format!("/proc/{supervisor}/mountinfo")).unwrap();
        assert!(mounts.lines().count() == 1 && mounts.contains(" / / ro,"), "{mounts}");
        for field in ["Uid", "Gid"] {
            assert_eq!(proc_status(supervisor, field), "65533 65533 65533 65533");
        }
        for field in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
            assert_eq!(proc_status(supervisor, field), NONE, "{field}");
        }
        assert_eq!(["Groups", "NoNewPrivs", "Seccomp"].map(|field| proc_status(supervisor, field)), ["", "1", "2"]);

        let open = fs::read_dir(format!("/proc/{supervisor}/fd"))
            .unwrap()
            .map(|entry| fs::read_link(entry.unwrap().path()).unwrap());
        let mut files: Vec<String> = open
            .filter(|path| path.is_absolute())
            .map(|path| path.file_name().unwrap().to_string_lossy().into())
            .collect();
        files.sort();
        files.dedup();
        assert_eq!(files, ["hosts", "null", "records-decisions-000001.jsonl", "resolv.conf"]);
    });
}

#[test]
fn the_netfence_can_trace_and_has_no_network_or_secret() {
    on_every_engine(|container| {
        assert_eq!(container.exec(&["sh", "-c", AUTHORIZE]).ok(), "authorized");
        let netfence = pid_of(container, "netfence");
        assert_eq!(namespace(netfence, "net"), namespace(container.pid(), "net"));
        assert_eq!(interfaces(netfence), ["lo"]);
        // CAP_SYS_PTRACE and CAP_KILL.
        assert_eq!(["CapEff", "CapBnd"].map(|field| proc_status(netfence, field)), ["0000000000080020"; 2]);
        assert_eq!(["NoNewPrivs", "Seccomp"].map(|field| proc_status(netfence, field)), ["1", "2"]);
        assert!(memory_holds(pid_of(container, "supervisor"), mock::API_KEY), "the search works");
        assert!(!memory_holds(netfence, mock::API_KEY) && !memory_holds(container.pid(), mock::API_KEY));
    });
}

#[test]
fn the_parts_are_in_their_own_limited_cgroup_and_off_the_engines_session() {
    on_every_engine(|container| {
        let cgroup = |pid| {
            let all = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
            let prefix = if is_cgroup_v2() { "0::" } else { ":memory:" };
            all.lines().find_map(|line| Some(line.split_once(prefix)?.1.to_owned())).unwrap()
        };
        let beside = format!("{}-agent-box", cgroup(container.pid()));
        for part in PARTS {
            let pid = pid_of(container, part);
            assert_eq!(cgroup(pid), beside, "{part}");
            assert_eq!(proc_status(pid, "NSsid"), proc_status(pid, "NSpid"), "{part}");
            let [stdin, stdout, stderr] = [0, 1, 2].map(|fd| fs::read_link(format!("/proc/{pid}/fd/{fd}")).unwrap());
            assert!(stdin.ends_with("null") && stdout.ends_with("null"), "{part}");
            if pid == pid_of(container, "keeper") {
                assert!(stderr.ends_with("null"), "{stderr:?}");
            } else {
                // The others' diagnostics go to the keeper, by a pipe that is not the engine's.
                let holds = |pid| {
                    let mut open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
                    open.any(|fd| fs::read_link(fd.path()).is_ok_and(|link| link == stderr))
                };
                assert!(stderr.to_string_lossy().starts_with("pipe:"), "{part} {stderr:?}");
                assert!(holds(pid_of(container, "keeper")) && !holds(container.pid()), "{part}");
            }
        }
        assert_eq!(namespace(pid_of(container, "keeper"), "net"), namespace("self", "net"));
        if !is_cgroup_v2() {
            assert_eq!(
                fs::read_to_string(format!("/sys/fs/cgroup/memory{beside}/memory.limit_in_bytes")).unwrap(),
                "1073741824\n"
            );
            assert_eq!(fs::read_to_string(format!("/sys/fs/cgroup/pids{beside}/pids.max")).unwrap(), "64\n");
        }
    });
}

#[test]
fn a_run_ends_when_any_part_dies() {
    for engine in Engine::ALL {
        for victim in PARTS {
            let test_box = api_box();
            let container = engine.detach(&test_box, &[], IDLE);
            let pids = PARTS.map(|part| pid_of(&container, part));
            command("kill", &["-KILL", &pid_of(&container, victim).to_string()]).run().ok();
            assert_eq!(container.wait(), 137, "{engine:?} {victim}");
            wait_until("the other parts to end", || !pids.into_iter().any(is_alive));
            let cause = match victim {
                "keeper" => "the keeper has died".into(),
                _ => format!("the {victim} was killed by signal 9"),
            };
            assert!(logs(&test_box).contains(&cause), "{}", logs(&test_box));
            assert!(container.logs().stderr.contains(&cause), "{engine:?} {}", container.logs());
        }
    }
}

#[test]
fn the_parts_end_with_the_workload_without_waiting_for_delete() {
    let bundle = lab::Bundle::new(&api_box(), &["true"]);
    super::lifecycle::start(&bundle);
    let pids = status_of(&bundle.id).unwrap()["pids"].clone();
    wait_until("the parts to end", || !PARTS.iter().any(|part| is_alive(pids[part].as_i64().unwrap() as i32)));
    assert_eq!(bundle.state()["status"], "stopped");
}

#[test]
fn an_engine_leaves_nothing_of_a_removed_box() {
    on_every_engine(|container| {
        let pids = PARTS.map(|part| pid_of(container, part));
        container.engine.cli(&["kill", &container.id]).ok();
        container.engine.cli(&["rm", "-f", &container.id]).ok();
        wait_until("the run to go", || status_of(&container.id).is_none());
        assert!(!pids.into_iter().any(is_alive));
        wait_until("its cgroups to go", || cgroups_named(&container.id).is_empty());
    });
}
