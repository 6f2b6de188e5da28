//! `SIGKILL` for each part, the runtime, the shim and the engine, at seeded moments of a container's life.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use lab::{Engine, Image, Run, TestBox, command, mock, net, unique, wait_for, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{box_allowing, cgroups_named, logs};
use crate::containerd::ctr::Owned;
use crate::containerd::recovery::Daemon;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    /// By its name in `ps`. `agent-box` is the runtime's command.
    Named(&'static str),
    Shim,
    Engine,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    Create,
    Start,
    Traffic,
    Delete,
}

/// How a container is run. `Ctr` goes through our shim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Door {
    Ctr,
    Podman,
    #[cfg(feature = "soak")]
    Docker,
}

const VICTIMS: [Victim; 6] = [
    Victim::Named("box-netfence"),
    Victim::Named("box-supervisor"),
    Victim::Named("box-keeper"),
    Victim::Named("agent-box"),
    Victim::Shim,
    Victim::Engine,
];
const MOMENTS: [Moment; 4] = [Moment::Create, Moment::Start, Moment::Traffic, Moment::Delete];

/// The pids and names of the processes that have `id` in their command line.
fn processes_of(id: &str) -> Vec<(i32, String)> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let read = |pid: i32, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    pids.filter(|&pid| read(pid, "cmdline").contains(id)).map(|pid| (pid, read(pid, "comm").trim().into())).collect()
}

/// Runs one container, kills one thing, and removes the container. Returns whether the victim was there to be killed.
fn round(
    test_box: &TestBox,
    containerd: &mut Daemon,
    door: Door,
    victim: Victim,
    moment: Moment,
    delay: Duration,
) -> bool {
    let mark = unique("kill");
    // The second request has no rule. It would arrive only if the fence were gone.
    let urls = format!("{{https://api.example.test,http://{}}}", net::OTHER_PUBLIC);
    let script = format!("for i in 1 2 3; do curl -s -m 20 '{urls}/{mark}/'$i'/[10-19]'; done >/dev/null");
    let (ctr, engine) = (containerd.ctr(), if door == Door::Podman { Engine::Podman } else { Engine::Docker28 });
    let task = ctr.task();
    let (id, mut start) = if door == Door::Ctr {
        let flags = ["--rm", "--net-host", &format!("--annotation=io.agent-box.box={}", test_box.name())];
        (task.id.clone(), task.run(&flags, &["sh", "-c", &script]))
    } else {
        let mut create = engine.command(&[]);
        create.args(engine.launch_args("create", test_box.into())).args([Image::STOCK, "sh", "-c", &script]);
        let id = create.run().ok().to_owned();
        let choice = ["--runtime=agent-box", &format!("--runtime-flag=box={}", test_box.name())];
        let mut start = engine.command(if door == Door::Podman { &choice } else { &[] });
        start.args(["start", "--attach", &id]);
        (id, start)
    };
    let mut client = Owned(start.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());

    let has = |name: &str| processes_of(&id).iter().any(|process| process.1 == name);
    let limit = Instant::now() + Duration::from_secs(90);
    while client.0.try_wait().unwrap().is_none() {
        assert!(Instant::now() < limit, "the moment never came");
        let has_come = match moment {
            Moment::Create => has("agent-box"),
            Moment::Start => has("box-supervisor") && !has("agent-box") || !mock::requests(&mark).is_empty(),
            Moment::Traffic => !mock::requests(&mark).is_empty(),
            Moment::Delete => !mock::requests(&format!("{mark}/3/19")).is_empty(),
        };
        if has_come {
            break;
        }
    }
    std::thread::sleep(delay);
    let is_victim = |name: &str| match victim {
        Victim::Named(wanted) => name == wanted,
        Victim::Shim => name == "conmon" || name.starts_with("containerd-shim"),
        Victim::Engine => name == "podman",
    };
    // runc's shim keeps a task whose `delete` was killed, whichever the runtime.
    let is_deleting =
        |pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("\0delete\0"));
    let is_spared =
        |pid, name: &str| !matches!(door, Door::Ctr | Door::Podman) && name == "agent-box" && is_deleting(pid);
    let found = processes_of(&id).into_iter().find(|(pid, name)| is_victim(name) && !is_spared(*pid, name));
    let mut has_hit = found.is_some_and(|(pid, _)| kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok());
    if victim == Victim::Engine && door != Door::Podman {
        has_hit = true;
        if door == Door::Ctr { containerd.crash() } else { engine.crash() }
    }

    wait_for("the engine's client to return", || client.0.try_wait().unwrap());
    drop(task);
    if door != Door::Ctr {
        drop(lab::Container { engine, id: id.clone() });
    }
    if victim == Victim::Engine && !matches!(door, Door::Ctr | Door::Podman) {
        // A dockerd that was killed between `create` and `start` forgets the task, whichever the runtime.
        let ctr = |args: &[&str]| {
            engine.program("ctr", &["--address", engine.containerd_socket(), "--namespace=moby"]).args(args).run()
        };
        if ctr(&["tasks", "list"]).ok().lines().any(|task| task.starts_with(&id) && task.ends_with("CREATED")) {
            println!("Docker has forgotten its task");
            ctr(&["tasks", "delete", "--force", &id]).ok();
        }
    }
    let leftovers = || {
        let files = ["/run", "(", "-lname", &format!("*{id}*"), "-o", "-path", &format!("*{id}/gate.sock"), ")"];
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let mut left: Vec<String> = command("find", &files).run().stdout.lines().map(String::from).collect();
        left.extend(mounts.lines().filter(|line| line.contains(&id)).map(String::from));
        left.extend([&id, &mark].map(|it| processes_of(it)).concat().iter().map(|process| format!("{process:?}")));
        left.extend(cgroups_named(&id));
        left
    };
    let limit = Instant::now() + Duration::from_secs(30);
    wait_until("nothing to be left", || {
        if matches!(victim, Victim::Shim | Victim::Engine) {
            // The engine may then never call `delete`, so the next container's does the work.
            let next = match door {
                Door::Ctr => ctr.sh(&["--rm"], "true"),
                _ => engine.run(test_box, &[], &["true"]),
            };
            next.ok();
        }
        let left = leftovers();
        assert!(left.is_empty() || Instant::now() < limit, "left after delete: {left:#?}");
        left.is_empty()
    });

    let journal = logs(test_box);
    for request in mock::requests(&mark) {
        assert_eq!(request.host, "api.example.test", "a request passed the fence");
        assert!(
            journal.contains(&format!("api.example.test:443{}", request.target)),
            "{} has no record",
            request.target
        );
    }
    has_hit
}

/// Goes on until so many rounds have found their victim.
pub fn kill_at_random(seed: u64, kills: usize, doors: &[Door]) {
    let (mut random, mut containerd) = (fastrand::Rng::with_seed(seed), Daemon::start(Engine::Docker28));
    // Each round reads the whole journal, so a box serves only so many.
    let fresh = || box_allowing("{host: api.example.test, port: 443, access: read-only}");
    let mut test_box = fresh();
    let hits = (0..kills * 5)
        .filter(|index| {
            let (victim, door) = (VICTIMS[index % VICTIMS.len()], doors[index / VICTIMS.len() % doors.len()]);
            let (moment, delay) = (random.choice(MOMENTS).unwrap(), Duration::from_micros(random.u64(..25_000)));
            if index % 50 == 49 {
                test_box = fresh();
            }
            println!("round {index}: {victim:?} {delay:?} into {moment:?}, under {door:?}");
            round(&test_box, &mut containerd, door, victim, moment, delay)
        })
        .take(kills);
    assert_eq!(hits.count(), kills);
}

#[test]
fn a_create_that_is_killed_leaves_no_process_holding_the_engines_pipes() {
    // The secret never comes, so `create` cannot finish.
    let secret = "[credentials.a]\nsecret = 'cmd://sleep 600'\nenv = 'A'\ndestinations = ['api.example.test']";
    let test_box = TestBox::new("version: 1").config(secret).config("[commands]\ntimeout = '2m'");
    for stage in ["youki:[1:INTER]", "youki:[2:INIT]", "the parts"] {
        let bundle = lab::Bundle::new(&test_box, &["true"]);
        let mut create = bundle.command(&["create", "--bundle", &bundle.dir, &bundle.id]);
        let mut runtime = Owned(create.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        // The first is short-lived, and may be missed.
        let has_come = |name: &str| name == stage || name == "youki:[2:INIT]";
        wait_until(stage, || processes_of(&bundle.id).iter().any(|process| has_come(&process.1)));
        let has_stderr = |(pid, name): &(i32, String)| {
            let pipe = fs::read_link(format!("/proc/{}/fd/2", runtime.0.id())).ok();
            let mut open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            name == "box-netfence" && open.any(|it| it.file_name() != "2" && fs::read_link(it.path()).ok() == pipe)
        };
        if stage == "the parts" {
            wait_until("the netfence to hold the workload", || processes_of(&bundle.id).iter().any(has_stderr));
        }
        runtime.0.kill().unwrap();
        let mut stderr = runtime.0.stderr.take().unwrap();
        let reader = std::thread::spawn(move || std::io::copy(&mut stderr, &mut std::io::sink()));
        wait_until("its stderr to close", || reader.is_finished());
    }
}

#[test]
fn what_a_killed_create_has_forked_makes_no_cgroup_after_delete() {
    let test_box = TestBox::new("version: 1");
    // The first copy only warms the kernel up. The second is the keeper, and the third makes the workload's process.
    for copy in [1, 2].repeat(5) {
        let bundle = lab::Bundle::new(&test_box, &["true"]);
        let mut create = bundle.command(&["create", "--bundle", &bundle.dir, &bundle.id]);
        let mut runtime = Owned(create.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let children = format!("/proc/{0}/task/{0}/children", runtime.0.id());
        let mut late = None;
        while late.is_none() && runtime.0.try_wait().unwrap().is_none() {
            let pids = fs::read_to_string(&children).unwrap();
            late = pids.split_whitespace().nth(copy).map(|pid| Pid::from_raw(pid.parse().unwrap()));
        }
        let send = |signal| late.map(|pid| kill(pid, signal));
        send(Signal::SIGSTOP);
        runtime.0.kill().unwrap();
        runtime.0.wait().unwrap();
        let mut delete = Owned(bundle.command(&["delete", "--force", &bundle.id]).spawn().unwrap());
        let is_waiting =
            |pid| fs::read_to_string(format!("/proc/{pid}/wchan")).is_ok_and(|call| call.contains("nanosleep"));
        wait_until("`delete` to end or wait", || delete.0.try_wait().unwrap().is_some() || is_waiting(delete.0.id()));
        send(Signal::SIGCONT);
        assert_eq!(delete.code(), Some(0));
        wait_until("every process to end", || processes_of(&bundle.id).is_empty());
        assert_eq!(cgroups_named(&bundle.id), [""; 0]);
    }
}

/// Docker is left to the soak, as other tests share its daemon.
#[test]
fn a_kill_at_any_moment_leaks_no_request_and_leaves_nothing() {
    kill_at_random(1, 8, &[Door::Ctr, Door::Podman]);
}
