//! Drives a containerd with `ctr`.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::sync::LazyLock;

use lab::{Engine, Output, Run, command, paths, unique, wait_for, wait_until};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::read;

pub const OURS: &str = "io.containerd.agent-box.v1";
pub const RUNC: &str = "io.containerd.runc.v2";
pub const NAMESPACE: &str = "shims";
pub const ENGINES: [Engine; 2] = [Engine::Docker, Engine::Docker28];
const IMAGE: &str = "localhost/shims:latest";

/// An archive of an image with all but `/usr`, which is mounted. Its labels name a box that does not exist, so no
/// container would start if they counted.
static ARCHIVE: LazyLock<String> = LazyLock::new(|| {
    let dir = format!("/tmp/{}", unique("archive"));
    fs::create_dir(&dir).unwrap();
    let layer = format!("{dir}/layer.tar");
    let files = ["bin", "lib", "lib64", "tmp", "etc/passwd", "etc/group"];
    command("tar", &["--ignore-failed-read", "-C", paths::ROOTFS, "-cf", &layer]).args(files).run().ok();
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": { "Env": ["PATH=/usr/bin"], "Labels": { "io.agent-box.box": "chosen-by-the-image" } },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(Sha256::digest(fs::read(layer).unwrap())))] },
    });
    let manifest = json!([{ "Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"] }]);
    fs::write(format!("{dir}/config.json"), config.to_string()).unwrap();
    fs::write(format!("{dir}/manifest.json"), manifest.to_string()).unwrap();
    command("tar", &["-C", &dir, "-cf", &format!("{dir}.tar"), "manifest.json", "config.json", "layer.tar"]).run().ok();
    format!("{dir}.tar")
});

/// The containerd of each Docker.
static SHARED: LazyLock<[Ctr; 2]> = LazyLock::new(|| {
    ENGINES.map(|engine| {
        engine.cli(&["version"]).ok();
        Ctr::with_image(engine, engine.containerd_socket())
    })
});

/// One containerd and one shim.
#[derive(Clone, Debug)]
pub struct Ctr {
    engine: Engine,
    socket: String,
    pub runtime: &'static str,
}

impl Ctr {
    pub fn with_image(engine: Engine, socket: &str) -> Self {
        let ctr = Self { engine, socket: socket.into(), runtime: OURS };
        ctr.call(&["images", "import", &ARCHIVE]).ok();
        ctr
    }

    /// Our shim, on each containerd.
    pub fn ours() -> [Self; 2] {
        SHARED.clone()
    }

    /// Both shims, on each containerd.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::ours().into_iter().flat_map(Self::both)
    }

    pub fn both(self) -> impl Iterator<Item = Self> {
        [RUNC, OURS].into_iter().map(move |runtime| Self { runtime, ..self.clone() }).inspect(|ctr| println!("{ctr:?}"))
    }

    /// Whether the output of a process that has ended is as it must be. Under runc's shim, `ctr` may drop its end.
    pub fn has_kept(&self, output: &str, expected: &str) -> bool {
        output == expected || self.runtime == RUNC && expected.starts_with(output)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut ctr = self.engine.program("ctr", &["--address", &self.socket, "--namespace", NAMESPACE]);
        ctr.args(args);
        ctr
    }

    #[track_caller]
    pub fn call(&self, args: &[&str]) -> Output {
        self.command(args).run()
    }

    /// A name for a container, which is removed on drop.
    pub fn task(&self) -> Task {
        Task { ctr: self.clone(), id: unique("task") }
    }

    #[track_caller]
    pub fn sh(&self, flags: &[&str], script: &str) -> Output {
        self.task().run(flags, &["sh", "-c", script]).arg("sh").run()
    }

    #[track_caller]
    pub fn detach(&self, flags: &[&str], script: &str) -> Task {
        let task = self.task();
        task.run(&[&["--detach"], flags].concat(), &["sh", "-c", script]).run().ok();
        task
    }

    /// Returns once the subscription is live.
    pub fn events(&self) -> Events {
        let path = format!("/tmp/{}", unique("events"));
        let child = Owned(self.command(&["events"]).stdout(File::create(&path).unwrap()).spawn().unwrap());
        wait_until("the first event", || {
            self.call(&["namespaces", "label", NAMESPACE, "probe=1"]).ok();
            !read(&path).is_empty()
        });
        Events { path, _child: child }
    }
}

pub struct Task {
    pub ctr: Ctr,
    pub id: String,
}

impl Task {
    pub fn run(&self, flags: &[&str], command: &[&str]) -> Command {
        let usr = format!("--mount=type=bind,src={}/usr,dst=/usr,options=rbind:ro", paths::ROOTFS);
        let mut run = self.ctr.command(&["run", "--runtime", self.ctr.runtime, &usr]);
        // `ctr` sets a CPU weight by default, which takes a controller that a lab may lack.
        run.arg("--cpu-shares=0").args(flags).args([IMAGE, &self.id]).args(command);
        run
    }

    /// `ctr tasks ARGS ID`.
    #[track_caller]
    pub fn call(&self, args: &[&str]) -> Output {
        self.ctr.command(&["tasks"]).args(args).arg(&self.id).run()
    }

    pub fn exec(&self, flags: &[&str], script: &str) -> Command {
        let mut exec = self.ctr.command(&["tasks", "exec", "--exec-id", &unique("exec")]);
        exec.args(flags).args([&self.id, "sh", "-c", script]);
        exec
    }

    /// The pid and the status, if containerd lists the task.
    pub fn listed(&self) -> Option<(i32, String)> {
        let list = self.ctr.call(&["tasks", "list"]);
        let mut row = list.ok().lines().find_map(|line| line.strip_prefix(&self.id))?.split_whitespace();
        Some((row.next()?.parse().ok()?, row.next()?.into()))
    }

    #[track_caller]
    pub fn wait_for(&self, status: &str) -> i32 {
        wait_for(&format!("{} to be {status}", self.id), || self.listed().filter(|(_, now)| now == status)).0
    }

    /// The pid of the running task's shim.
    pub fn shim(&self) -> i32 {
        let status = read(format!("/proc/{}/status", self.wait_for("RUNNING")));
        status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.call(&["delete", "--force"]);
        self.ctr.call(&["containers", "delete", &self.id]);
    }
}

/// A child that is killed on drop.
pub struct Owned(pub Child);

impl Owned {
    #[track_caller]
    pub fn code(&mut self) -> Option<i32> {
        wait_for("the client to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Events {
    path: String,
    _child: Owned,
}

impl Events {
    /// The task's events, such as `start` and `exit 3`, up to the first that is `last`.
    #[track_caller]
    pub fn until(&self, task: &Task, last: &str) -> Vec<String> {
        let describe = |line: &str| {
            let (topic, body) = line.split_once(" /tasks/")?.1.split_once(' ')?;
            let body = serde_json::from_str::<Value>(body).ok().filter(|body| body["container_id"] == *task.id)?;
            Some(body.get("exit_status").map_or(topic.into(), |status| format!("{topic} {status}")))
        };
        wait_for(&format!("the event {last} of {} in {}", task.id, self.path), || {
            let events: Vec<_> = read(&self.path).lines().filter_map(describe).collect();
            events.iter().position(|event| event == last).map(|at| events[..=at].to_vec())
        })
    }
}
