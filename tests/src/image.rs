//! Images, and the containers made from them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::paths::{ROOTFS, STATE};
use crate::{Engine, Output, Run, Runtime, command};

/// An image in one engine's store.
pub struct Image {
    pub engine: Engine,
    pub name: String,
}

impl Image {
    /// The stock Debian image's name, on every engine.
    pub const STOCK: &str = "localhost/debian";

    /// Runs `command`, and removes the container.
    #[track_caller]
    pub fn run<'a>(&self, runtime: impl Into<Runtime<'a>>, flags: &[&str], command: &[&str]) -> Output {
        self.command(runtime, flags, command).run()
    }

    /// What [`Self::run`] runs, for a test that needs stdin or another timeout.
    pub fn command<'a>(&self, runtime: impl Into<Runtime<'a>>, flags: &[&str], command: &[&str]) -> Command {
        let mut run = self.engine.command(&[]);
        run.args(self.engine.launch_args("run", runtime.into())).arg("--rm").args(flags).arg(&self.name).args(command);
        run
    }

    /// Starts `command` in the background.
    #[track_caller]
    pub fn detach<'a>(&self, runtime: impl Into<Runtime<'a>>, flags: &[&str], command: &[&str]) -> Container {
        let mut run = self.engine.command(&[]);
        run.args(self.engine.launch_args("run", runtime.into())).arg("-d").args(flags).arg(&self.name).args(command);
        Container { engine: self.engine, id: run.run().ok().into() }
    }

    /// Unpacking the image takes each engine many seconds. So the engine imports a layer of one file, and the cached
    /// tree takes that layer's place in its store. Later imports of the same layer share it.
    pub(crate) fn import_stock(engine: Engine) {
        assert!(Path::new(ROOTFS).exists(), "{ROOTFS} is missing: run `tests/setup.sh test`");
        command("tar", &["-C", ROOTFS, "-cf", &layer_tar(engine), "etc/debian_version"]).run().ok();
        let stock = Self::import(engine, Self::STOCK.into(), &[]);
        if engine.user().is_some() {
            return stock.fill();
        }
        let layer = &stock.layer();
        let linked =
            fs::rename(layer, format!("{layer}.imported")).and_then(|()| std::os::unix::fs::symlink(ROOTFS, layer));
        linked.unwrap_or_else(|error| panic!("cannot replace the layer {layer}: {error}"));
    }

    /// The stock image with files of its own in the engine's store, which root's `--uidmap` needs.
    pub fn unpacked(engine: Engine) -> Self {
        crate::daemon::ensure_started(engine);
        let name = crate::unique("image");
        let tar = format!("/tmp/{name}.tar");
        // The owner's name makes the layer unlike any other.
        command("tar", &["-C", ROOTFS, "--owner", &format!("{name}:0"), "-cf", &tar, "etc/debian_version"]).run().ok();
        let image = Self::import_tar(engine, &tar, format!("localhost/{name}"), &[]);
        image.fill();
        image
    }

    fn layer(&self) -> String {
        self.engine.client(&["image", "inspect", "-f", "{{.GraphDriver.Data.UpperDir}}", &self.name]).run().ok().into()
    }

    /// Unpacks the cached tree into the image's layer. A user's files get ids from that user's range.
    fn fill(&self) {
        let mut tar = match self.engine.user() {
            Some(_) => self.engine.client(&["unshare", "tar"]),
            None => command("tar", &[]),
        };
        tar.args(["-C", &self.layer(), "--exclude=./dev/*", "-xf", &format!("{ROOTFS}.tar")]).run().ok();
    }

    pub(crate) fn import(engine: Engine, name: String, changes: &[&str]) -> Self {
        Self::import_tar(engine, &layer_tar(engine), name, changes)
    }

    fn import_tar(engine: Engine, tar: &str, name: String, changes: &[&str]) -> Self {
        let mut import = engine.client(&["import"]);
        let path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        for change in [path].iter().chain(changes) {
            import.args(["--change", change]);
        }
        import.args([tar, &name]).run().ok();
        Self { engine, name }
    }
}

fn layer_tar(engine: Engine) -> String {
    format!("{STATE}/{}-layer.tar", engine.name())
}

/// A detached container, removed on drop.
pub struct Container {
    pub engine: Engine,
    pub id: String,
}

impl Container {
    /// One field of `inspect`, such as `.State.Status`.
    #[track_caller]
    pub fn inspect(&self, field: &str) -> String {
        self.engine.cli(&["inspect", "-f", &["{{", field, "}}"].concat(), &self.id]).ok().into()
    }

    /// The main process, in the lab's PID namespace.
    #[track_caller]
    pub fn pid(&self) -> i32 {
        self.inspect(".State.Pid").parse().expect("a pid is a number")
    }

    #[track_caller]
    pub fn logs(&self) -> Output {
        self.engine.cli(&["logs", &self.id])
    }

    #[track_caller]
    pub fn exec(&self, command: &[&str]) -> Output {
        self.engine.command(&["exec", &self.id]).args(command).run()
    }

    /// Waits for the container to end, and gives its exit status.
    #[track_caller]
    pub fn wait(&self) -> i32 {
        self.engine.cli(&["wait", &self.id]).ok().parse().expect("an exit status is a number")
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Podman's `rm --force` first waits ten seconds for a polite stop.
        let at_once: &[&str] = if self.engine.is_podman() { &["--time=0"] } else { &[] };
        self.engine.command(&["rm", "--force"]).args(at_once).arg(&self.id).run();
    }
}
