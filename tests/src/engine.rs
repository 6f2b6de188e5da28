//! The engines, and how each is told which runtime and box to use.

use std::path::Path;
use std::process::Command;

use crate::paths::{AGENT_BOX, CACHE, SEARCH, STATE};
use crate::{Container, Image, Output, Run, TestBox, User, command, daemon};

/// A container engine. Each starts on first use, once in a lab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Engine {
    /// The distribution's Docker, with its default socket and configuration files.
    Docker,
    /// Docker 28 or later, with containerd 2 and Compose.
    Docker28,
    /// The distribution's Podman, as root.
    Podman,
    /// Podman 5, as root.
    Podman5,
    /// The distribution's Podman, as a user of its own.
    RootlessPodman,
    /// Podman 5, as a user of its own.
    RootlessPodman5,
}

/// What runs a container. A `&TestBox` converts to one.
#[derive(Clone, Copy, Debug)]
pub enum Runtime<'a> {
    Runc,
    /// agent-box, with no box chosen.
    AgentBox,
    /// agent-box, with this box. The distribution's Docker knows only the names of [`TestBox`]es.
    Box(&'a str),
}

impl<'a> From<&'a TestBox> for Runtime<'a> {
    fn from(test_box: &'a TestBox) -> Self {
        Self::Box(test_box.name())
    }
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Docker, Self::Docker28, Self::Podman];

    /// The engine's command in the lab's shell.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Docker28 => "docker28",
            Self::Podman => "podman",
            Self::Podman5 => "podman5",
            Self::RootlessPodman => "rootless-podman",
            Self::RootlessPodman5 => "rootless-podman5",
        }
    }

    pub fn is_podman(self) -> bool {
        !matches!(self, Self::Docker | Self::Docker28)
    }

    /// Whose engine it is, unless root's.
    pub fn user(self) -> Option<User> {
        match self {
            Self::RootlessPodman => Some(User::ALL[0]),
            Self::RootlessPodman5 => Some(User::ALL[1]),
            _ => None,
        }
    }

    /// Runs the binary under test as the engine's owner.
    #[track_caller]
    pub fn agent_box(self, args: &[&str]) -> Output {
        self.as_owner(AGENT_BOX, args).run()
    }

    fn as_owner(self, program: &str, args: &[&str]) -> Command {
        self.user().map_or_else(|| command(program, args), |user| user.command(program, args))
    }

    /// Where `tests/setup.sh` put the engine.
    pub(crate) fn root(self) -> String {
        format!("{CACHE}/{}", self.name().trim_start_matches("rootless-"))
    }

    /// Runs `command` in the stock image, and removes the container.
    #[track_caller]
    pub fn run<'a>(self, runtime: impl Into<Runtime<'a>>, flags: &[&str], command: &[&str]) -> Output {
        self.stock_image().run(runtime, flags, command)
    }

    /// Runs a shell script in the stock image, and removes the container.
    #[track_caller]
    pub fn sh<'a>(self, runtime: impl Into<Runtime<'a>>, script: &str) -> Output {
        self.run(runtime, &[], &["sh", "-c", script])
    }

    /// Starts `command` in the stock image, in the background.
    #[track_caller]
    pub fn detach<'a>(self, runtime: impl Into<Runtime<'a>>, flags: &[&str], command: &[&str]) -> Container {
        self.stock_image().detach(runtime, flags, command)
    }

    pub fn stock_image(self) -> Image {
        Image { engine: self, name: Image::STOCK.into() }
    }

    /// The stock image's files, with Dockerfile instructions such as `ENV A=b`, `USER 1234` or `LABEL a=b`.
    pub fn image(self, changes: &[&str]) -> Image {
        daemon::ensure_started(self);
        Image::import(self, format!("localhost/{}", crate::unique("image")), changes)
    }

    /// Runs the engine's client: `docker ARGS` or `podman ARGS`.
    #[track_caller]
    pub fn cli(self, args: &[&str]) -> Output {
        self.command(args).run()
    }

    /// The engine's client, not yet run.
    pub fn command(self, args: &[&str]) -> Command {
        daemon::ensure_started(self);
        self.client(args)
    }

    /// The client's arguments up to the image, for `run` or `create`.
    pub fn launch_args(self, verb: &str, runtime: Runtime) -> Vec<String> {
        let choice = match (self, runtime) {
            (_, Runtime::Runc) => "--runtime=runc".into(),
            (_, Runtime::AgentBox) => "--runtime=agent-box".into(),
            (Self::Docker, Runtime::Box(name)) => format!("--runtime=agent-box-{name}"),
            (Self::Docker28, Runtime::Box(name)) => format!("--runtime=agent-box --annotation=io.agent-box.box={name}"),
            (_, Runtime::Box(name)) => format!("--runtime=agent-box --runtime-flag=box={name}"),
        };
        let line = if self.is_podman() {
            format!("{choice} {verb} --pull=never")
        } else {
            format!("{verb} --pull=never {choice}")
        };
        line.split(' ').map(String::from).collect()
    }

    /// The client, whether or not the engine is up.
    pub(crate) fn client(self, args: &[&str]) -> Command {
        if self.is_podman() {
            return self.program("podman", args);
        }
        let mut client = self.program("docker", args);
        client.env("DOCKER_HOST", self.docker_host()).env("DOCKER_CONFIG", self.client_config());
        client
    }

    /// One of the engine's own programs, such as `ctr`, which finds its siblings on `PATH`.
    pub fn program(self, name: &str, args: &[&str]) -> Command {
        let root = self.root();
        assert!(Path::new(&root).exists(), "{root} is missing: run `tests/setup.sh test`");
        let mut program = self.as_owner(name, args);
        let own = match self {
            Self::Docker28 => format!("{root}/usr/sbin:{root}/usr/bin"),
            Self::Podman5 | Self::RootlessPodman5 => format!("{root}/bin"),
            _ => "/usr/bin".into(),
        };
        if self.is_podman() && self != Self::Podman {
            let config = self.podman_config();
            program.env("CONTAINERS_CONF", format!("{config}/containers.conf"));
            program.env("CONTAINERS_STORAGE_CONF", format!("{config}/storage.conf"));
        }
        program.env("PATH", format!("{own}:{SEARCH}"));
        program
    }

    /// Kills a Docker's daemon, which all of the lab's tests share, and starts it again.
    pub fn crash(self) {
        daemon::crash_docker(self);
    }

    /// The socket of the containerd beneath a Docker.
    pub fn containerd_socket(self) -> &'static str {
        match self {
            Self::Docker => "/run/containerd/containerd.sock",
            Self::Docker28 => "/run/containerd28/containerd.sock",
            _ => panic!("Podman has no containerd"),
        }
    }

    /// The directory of a Podman's `containers.conf` and `storage.conf`.
    pub(crate) fn podman_config(self) -> String {
        if self == Self::Podman { "/etc/containers".into() } else { format!("/etc/{}", self.name()) }
    }

    pub(crate) fn docker_host(self) -> String {
        format!("unix:///run/{}.sock", self.name())
    }

    pub(crate) fn client_config(self) -> String {
        format!("{STATE}/{}-client", self.name())
    }
}
