//! Configures and starts an engine. The daemons end with the lab.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use serde_json::json;

use crate::paths::{AGENT_BOX, CACHE, STATE};
use crate::{Engine, Image, Run, command, net, test_box, wait_until};

pub(crate) fn ensure_started(engine: Engine) {
    crate::require_lab();
    let mark = |suffix| format!("{STATE}/{}.{suffix}", engine.name());
    let lock = File::create(mark("lock")).and_then(|file| file.lock().map(|()| file));
    let _lock = lock.expect("the lab's state is writable");
    if Path::new(&mark("ready")).exists() {
        return;
    }
    assert!(File::create_new(mark("tried")).is_ok(), "{engine:?} failed to start earlier: see the first failure");
    match engine {
        Engine::Docker => start_docker(engine, "containerd", 30),
        Engine::Docker28 => start_docker(engine, "containerd28", 28),
        _ => configure_podman(engine),
    }
    Image::import_stock(engine);
    write(&mark("ready"), "");
}

/// The two Dockers share a network namespace, so each has its own bridge and `172.SUBNET`, and neither has iptables.
fn start_docker(engine: Engine, containerd: &str, subnet: u8) {
    let (name, socket) = (engine.name(), engine.containerd_socket());
    let config = format!(
        r#"version = 2
root = "/var/lib/{containerd}"
state = "/run/{containerd}"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
grpc.address = "{socket}"
"#
    );
    spawn(engine, "containerd", "--config", &format!("/etc/{containerd}/config.toml"), &config, socket);

    let bridge = format!("br-{name}");
    make_bridge(&bridge, 172, subnet);
    let mut config = json!({
        "hosts": [engine.docker_host()],
        "containerd": socket,
        "data-root": format!("/var/lib/{name}"),
        "exec-root": format!("/run/{name}"),
        "pidfile": format!("/run/{name}.pid"),
        "group": "root",
        "storage-driver": "overlay2",
        "features": { "containerd-snapshotter": false },
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "cgroup-parent": format!("/{name}"),
        "bridge": bridge,
        "default-address-pools": [{ "base": format!("172.{}.0.0/16", subnet + 1), "size": 24 }],
        "iptables": false,
        "ip6tables": false,
        "ip-masq": false,
        "dns": [net::DNS],
        "runtimes": { "agent-box": { "path": AGENT_BOX } },
    });
    if engine == Engine::Docker {
        // Registered beforehand, because a reload replaces the aliases' scripts under running containers.
        for name in test_box::names() {
            config["runtimes"][format!("agent-box-{name}")] =
                json!({ "path": AGENT_BOX, "runtimeArgs": ["--box", name] });
        }
    }
    let plugins = ["libexec", "lib"].map(|lib| format!("{CACHE}/{name}/usr/{lib}/docker/cli-plugins"));
    write(&format!("{}/config.json", engine.client_config()), &json!({ "cliPluginsExtraDirs": plugins }).to_string());
    let (path, socket) = (format!("/etc/{name}/daemon.json"), format!("/run/{name}.sock"));
    spawn(engine, "dockerd", "--config-file", &path, &format!("{config:#}"), &socket);
    let version = engine.client(&["version"]).run();
    assert!(version.code == 0, "{version}\n{}", fs::read_to_string(log_path(engine, "dockerd")).unwrap_or_default());
}

pub(crate) fn crash_docker(engine: Engine) {
    let name = engine.name();
    let pid = fs::read_to_string(format!("/run/{name}.pid")).expect("the daemon has started");
    let pid = Pid::from_raw(pid.trim().parse().expect("a pid is a number"));
    kill(pid, Signal::SIGKILL).and_then(|()| waitpid(pid, None)).expect("the daemon is this process's child");
    let path = format!("/etc/{name}/daemon.json");
    let config = fs::read_to_string(&path).expect("the daemon has started");
    spawn(engine, "dockerd", "--config-file", &path, &config, &format!("/run/{name}.sock"));
    engine.client(&["version"]).run().ok();
}

fn configure_podman(engine: Engine) {
    // Podman's defaults raise these limits, which takes a capability that many CI runners lack.
    let [files, processes] =
        [Resource::RLIMIT_NOFILE, Resource::RLIMIT_NPROC].map(|of| getrlimit(of).expect("limits exist").1.min(20_000));
    let pids_limit = if crate::is_cgroup_v2() || engine.user().is_some() { 0 } else { 2048 };
    let (root, dir) = (engine.root(), engine.podman_config());
    let (run, data) = match engine.user() {
        Some(user) => (format!("/run/user/{}/containers", user.id), format!("{}/.local/share/containers", user.home())),
        None if engine == Engine::Podman => ("/run/containers".into(), "/var/lib/containers".into()),
        None => ("/run/podman5".into(), "/var/lib/podman5".into()),
    };
    let networks = format!("{data}/networks");
    // The two Podmans of root share a network namespace and `/dev/shm`, so the newer has its own bridge and locks.
    let (own_network, own_engine) = match engine {
        Engine::Podman5 | Engine::RootlessPodman5 => (
            format!(
                r#"[network]
default_network = "podman5"
network_config_dir = "{networks}"
firewall_driver = "none"
default_rootless_network_cmd = "slirp4netns"
"#
            ),
            format!(
                r#"conmon_path = ["{root}/bin/conmon"]
helper_binaries_dir = ["{root}/bin", "{root}/lib/podman", "{root}/libexec/podman"]
tmp_dir = "{run}/libpod"
lock_type = "file"
"#
            ),
        ),
        _ => Default::default(),
    };
    let config = format!(
        r#"[containers]
default_ulimits = ["nofile={files}:{files}", "nproc={processes}:{processes}"]
pids_limit = {pids_limit}
log_driver = "k8s-file"
{own_network}
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
runtime_supports_json = ["runc", "agent-box"]
{own_engine}
[engine.runtimes]
agent-box = ["{AGENT_BOX}"]
"#
    );
    if engine == Engine::Podman {
        make_bridge("podman0", 10, 88);
    }
    if engine == Engine::Podman5 {
        make_bridge("br-podman5", 10, 87);
        let network = json!({
            "name": "podman5",
            "id": "5".repeat(64),
            "driver": "bridge",
            "network_interface": "br-podman5",
            "subnets": [{ "subnet": "10.87.0.0/16" }],
        });
        write(&format!("{networks}/podman5.json"), &network.to_string());
    }
    write(&format!("{dir}/containers.conf"), &config);
    let storage = format!(
        r#"[storage]
driver = "overlay"
runroot = "{run}/storage"
graphroot = "{data}/storage"
"#
    );
    write(&format!("{dir}/storage.conf"), &storage);
}

/// A bridge for `A.B.0.0/16`. Without an address of its own it would take a port's, and running containers would lose
/// their gateway when that went. The idle port keeps Podman from removing it.
fn make_bridge(name: &str, a: u8, b: u8) {
    let script = format!(
        "link add {name} address 02:00:00:00:00:{b} up type bridge
         address add {a}.{b}.0.1/16 dev {name}
         link add idle{b} master {name} type veth peer name idle{b}-peer\n"
    );
    command("ip", &["-batch", "-"]).run_with_stdin(&script).ok();
}

/// Starts a daemon with `config` saved at `path`, and waits until it listens on `socket`.
fn spawn(engine: Engine, program: &str, flag: &str, path: &str, config: &str, socket: &str) {
    write(path, config);
    let log_path = log_path(engine, program);
    let log = File::options().create(true).append(true).open(&log_path).expect("the lab's state is writable");
    let mut daemon = engine.program(program, &[flag, path]);
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).current_dir("/").process_group(0);
    let mut daemon = daemon.spawn().unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
    wait_until(&format!("{program} to listen on {socket}"), || {
        let running = matches!(daemon.try_wait(), Ok(None));
        assert!(running, "{program} exited:\n{}", fs::read_to_string(&log_path).unwrap_or_default());
        UnixStream::connect(socket).is_ok()
    });
}

fn log_path(engine: Engine, program: &str) -> String {
    format!("{STATE}/{}-{program}.log", engine.name())
}

fn write(path: &str, contents: &str) {
    let parent = Path::new(path).parent().expect("the path names a file");
    fs::create_dir_all(parent)
        .and_then(|()| fs::write(path, contents))
        .unwrap_or_else(|error| panic!("{path}: {error}"));
}
