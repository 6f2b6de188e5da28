//! When a shim or containerd dies.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use lab::{Engine, Run, TestBox, agent_box, unique, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::ctr::{Ctr, ENGINES, OURS, Owned};
use super::{MAIN_JOB, POLICY, read};

/// A containerd that only one test uses.
pub struct Daemon {
    engine: Engine,
    dir: String,
    process: Option<Owned>,
    ctr: OnceCell<Ctr>,
}

impl Daemon {
    pub fn start(engine: Engine) -> Self {
        let dir = format!("/var/lib/{}", unique("containerd"));
        let config = format!(
            "version = 2\nroot = '{dir}/root'\nstate = '{dir}/state'\ngrpc.address = '{dir}/socket'\n\
             disabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt', 'io.containerd.nri.v1.nri']"
        );
        fs::create_dir(&dir).unwrap();
        fs::write(format!("{dir}/config.toml"), config).unwrap();
        let mut daemon = Self { engine, dir, process: None, ctr: OnceCell::new() };
        daemon.spawn();
        daemon
    }

    fn spawn(&mut self) {
        let mut containerd = self.engine.program("containerd", &["--config", &format!("{}/config.toml", self.dir)]);
        containerd
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(format!("{}/log", self.dir)).unwrap());
        self.process = Some(Owned(containerd.spawn().unwrap()));
        wait_until("containerd to listen", || UnixStream::connect(format!("{}/socket", self.dir)).is_ok());
    }

    /// Kills it, and starts it again.
    pub fn crash(&mut self) {
        self.process = None;
        self.spawn();
    }

    pub fn ctr(&self) -> Ctr {
        self.ctr.get_or_init(|| Ctr::with_image(self.engine, &format!("{}/socket", self.dir))).clone()
    }
}

fn has_ended(pid: impl std::fmt::Display) -> bool {
    read(format!("/proc/{pid}/cmdline")).is_empty()
}

#[test]
fn nothing_outlives_a_dead_shim() {
    for ctr in Ctr::all() {
        let events = ctr.events();
        let task = ctr.detach(&[], "exec sleep infinity");
        let runs = || serde_json::from_str::<Vec<Value>>(agent_box(&["status", "--json"]).ok()).unwrap();
        let run = || runs().into_iter().find(|run| run["container"] == *task.id);
        let mut pids = vec![Value::from(task.wait_for("RUNNING"))];
        if ctr.runtime == OURS {
            pids.extend(run().unwrap()["pids"].as_object().unwrap().values().cloned());
        }
        events.until(&task, "start");
        kill(Pid::from_raw(task.shim()), Signal::SIGKILL).unwrap();
        assert_eq!(events.until(&task, "delete 137"), ["create", "start", "exit 137", "delete 137"]);
        wait_until("every process to end", || pids.iter().all(has_ended));
        assert!(run().is_none() && !read("/proc/self/mounts").contains(&task.id));
        task.call(&["start", "--detach"]).ok();
    }
}

#[test]
fn tasks_and_their_exits_outlive_containerd() {
    let test_box = TestBox::new(POLICY).api_credential();
    let flags = ["--net-host", &format!("--annotation=io.agent-box.box={}", test_box.name())];
    for engine in ENGINES {
        let mut daemon = Daemon::start(engine);
        for ctr in daemon.ctr().both() {
            let [stays, ends] = [(); 2].map(|()| ctr.detach(&flags, "exec sleep infinity"));
            let [staying, ending] = [&stays, &ends].map(|task| task.wait_for("RUNNING"));
            daemon.process = None;
            kill(Pid::from_raw(ending), Signal::SIGKILL).unwrap();
            wait_until("the task to end", || has_ended(ending));
            daemon.spawn();

            // containerd 2 removes a task that ended while it was away, and 1.6 keeps it.
            wait_until("the task's end to be known", || match ends.listed() {
                Some((_, status)) => status == "STOPPED",
                None => engine == Engine::Docker28,
            });
            assert_eq!(stays.wait_for("RUNNING"), staying);
            let events = ctr.events();
            let script = if ctr.runtime == OURS { MAIN_JOB } else { "echo authorized 403" };
            let output = stays.exec(&[], script).run();
            assert!(ctr.has_kept(output.ok(), "authorized 403"), "{output}");
            stays.call(&["kill", "--signal=KILL"]).ok();
            events.until(&stays, "exit 137");
        }
    }
}
