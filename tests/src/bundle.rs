//! An OCI bundle, for calling a runtime with no engine in between.

use std::fs;
use std::process::Command;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use serde_json::{Value, json};

use crate::paths::{AGENT_BOX, ROOTFS};
use crate::{Output, Run, Runtime, command};

/// A bundle with a writable view of the stock image. On drop, its container and its files are removed.
pub struct Bundle {
    /// An unused container id.
    pub id: String,
    pub dir: String,
    /// The runtime's `--root`.
    pub root: String,
    /// The runtime's executable.
    pub program: String,
    box_name: Option<String>,
}

impl Bundle {
    /// runc's example spec, running `args` with no terminal. Its network namespace is new, and reaches no mock.
    pub fn new<'a>(runtime: impl Into<Runtime<'a>>, args: &[&str]) -> Self {
        crate::require_lab();
        let (program, box_name) = match runtime.into() {
            Runtime::Runc => ("runc", None),
            Runtime::AgentBox => (AGENT_BOX, None),
            Runtime::Box(name) => (AGENT_BOX, Some(name.into())),
        };
        let id = crate::unique("bundle");
        let dir = format!("/tmp/{id}");
        for part in ["rootfs", "upper", "work"] {
            fs::create_dir_all(format!("{dir}/{part}")).expect("/tmp is writable");
        }
        let layers = format!("lowerdir={ROOTFS},upperdir={dir}/upper,workdir={dir}/work");
        mount(Some("overlay"), &*format!("{dir}/rootfs"), Some("overlay"), MsFlags::empty(), Some(&*layers))
            .expect("the stock image mounts; `tests/setup.sh test` builds it");
        command("runc", &["spec", "--bundle", &dir]).run().ok();
        let bundle = Self { root: format!("/run/{id}"), id, dir, program: program.into(), box_name };
        bundle.edit(|spec| {
            spec["process"]["args"] = json!(args);
            spec["process"]["terminal"] = json!(false);
            spec["root"]["readonly"] = json!(false);
            spec["linux"]["cgroupsPath"] = json!(format!("/bundles/{}", bundle.id));
        });
        bundle
    }

    /// Changes `config.json`.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let path = format!("{}/config.json", self.dir);
        let mut spec = serde_json::from_slice(&fs::read(&path).expect("the spec exists")).expect("the spec is JSON");
        change(&mut spec);
        fs::write(path, spec.to_string()).expect("/tmp is writable");
    }

    /// `RUNTIME [--box NAME] --root ROOT ARGS`, not yet run.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut runtime = command(&self.program, &[]);
        runtime.args(self.box_name.iter().flat_map(|name| ["--box", name])).args(["--root", &self.root]).args(args);
        runtime
    }

    /// Calls `run`, `create`, `start`, `state`, `kill` or `delete` on this bundle's container.
    #[track_caller]
    pub fn call(&self, verb: &str) -> Output {
        match verb {
            "run" | "create" => self.command(&[verb, "--bundle", &self.dir, &self.id]).run(),
            _ => self.command(&[verb, &self.id]).run(),
        }
    }

    #[track_caller]
    pub fn state(&self) -> Value {
        serde_json::from_str(self.call("state").ok()).expect("the state is JSON")
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        // Whatever this cannot remove goes with the lab.
        let _ = self.command(&["delete", "--force", &self.id]).output();
        if umount2(&*format!("{}/rootfs", self.dir), MntFlags::MNT_DETACH).is_ok() {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}
