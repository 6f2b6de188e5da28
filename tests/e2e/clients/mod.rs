//! Real clients, with nothing configured, against hosts whose TLS the box ends.

pub mod browser;
mod dns;
mod java;
mod layouts;
mod root;
mod tools;

use std::fs;
use std::sync::OnceLock;
use std::time::Duration;

use lab::{Container, Engine, Image, Output, Run, Runtime, TestBox, command, mock, unique};

/// A conda environment, which works only at its own path.
const CONDA: &str = "/var/cache/agent-box-lab/conda/envs/clients";
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// A browser or a JVM starts slowly on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// `api` is inspected, and `other` is tunnelled.
const POLICY: &str = "
version: 1
network_policies:
  all:
    endpoints:
      - { host: api.example.test, port: 443, protocol: rest, access: full }
      - { host: other.example.test, port: 443 }
    binaries:
      - { path: '/**' }
";

fn root_policy() -> String {
    format!("{POLICY}process: {{ run_as_user: root }}\n")
}

/// A name, and a shell command that requests `$URL` or something beneath it. The mock is no registry, so a
/// command that expects one ends in `|| true`, and only its request counts.
type Client<'a> = (&'a str, &'a str);

const CURL: Client = ("curl", "curl -sS $URL");
/// Clients whose parent has dropped the variables: OpenSSL with a named bundle, OpenSSL's defaults, and GnuTLS.
const BARE: [Client; 3] = [
    ("bare-curl", "env -i /usr/bin/curl -sS $URL"),
    ("bare-python", "env -i /usr/bin/python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' $URL"),
    ("bare-git", "env -i /usr/bin/git ls-remote $URL || true"),
];

/// Has `launch` run the clients, and asserts that each succeeded, with a request that was inspected and arrived.
#[track_caller]
fn assert_inspected(test_box: &TestBox, clients: &[Client], launch: impl FnOnce(&[&str]) -> Output) {
    let mark = unique("client");
    let line = |(name, client): &Client| {
        let url = format!("https://api.example.test/{mark}/{name}/");
        format!("(export URL={url}; {client}) 2>&1 </dev/null; echo \"== {name} exits $?\"\n")
    };
    let output = launch(&["sh", "-c", &format!("cd /tmp\n{}", clients.iter().map(line).collect::<String>())]);
    let journal = test_box.journal().join("\n");
    let has_failed = |name: &&str| {
        let path = format!("/{mark}/{name}/");
        let arrived = mock::requests(&path).iter().any(|request| request.tls);
        !(arrived && journal.contains(&path) && output.stdout.contains(&format!("== {name} exits 0\n")))
    };
    let failed: Vec<&str> = clients.iter().map(|(name, _)| *name).filter(has_failed).collect();
    assert!(failed.is_empty(), "{failed:?} failed:\n{output}\n{}", lab::agent_box(&["logs", test_box.name()]));
}

#[track_caller]
fn assert_under_run(image: &Image, test_box: &TestBox, flags: &[&str], clients: &[Client]) {
    assert_inspected(test_box, clients, |script| image.command(test_box, flags, script).run_with(b"", PATIENCE));
}

#[track_caller]
fn assert_under_exec(container: &Container, test_box: &TestBox, clients: &[Client]) {
    assert_inspected(test_box, clients, |script| exec(container, script));
}

#[track_caller]
fn assert_under_run_and_exec(image: &Image, flags: &[&str], clients: &[Client]) {
    let test_box = TestBox::new(POLICY);
    assert_under_run(image, &test_box, flags, clients);
    assert_under_exec(&idle(image, &test_box, flags), &test_box, clients);
}

fn idle(image: &Image, test_box: &TestBox, flags: &[&str]) -> Container {
    image.detach(test_box, flags, &["sleep", "infinity"])
}

#[track_caller]
fn exec(container: &Container, command: &[&str]) -> Output {
    container.engine.command(&["exec", &container.id]).args(command).run_with(b"", PATIENCE)
}

#[track_caller]
fn sh(container: &Container, script: &str) -> Output {
    exec(container, &["sh", "-ec", script])
}

fn restart(container: &Container) {
    container.engine.cli(&["restart", "-t", "0", &container.id]).ok();
}

/// The flag that mounts a path of the lab's at the same path, read-only.
fn shared(path: &str) -> String {
    format!("--volume={path}:{path}:ro")
}

/// The flags that mount the conda environment, and put it first on `PATH`.
fn conda() -> [String; 2] {
    [shared(CONDA), format!("--env=PATH={CONDA}/bin:{SYSTEM_PATH}")]
}

/// A new directory that every user can read.
fn folder() -> String {
    let folder = format!("/tmp/{}", unique("clients"));
    fs::create_dir(&folder).unwrap();
    folder
}

/// The stock image with Debian's Chromium, Java and Go. As with the stock one, a cached tree stands in for its layer.
pub fn debian_clients() -> &'static Image {
    static IMAGE: OnceLock<Image> = OnceLock::new();
    IMAGE.get_or_init(|| {
        let (engine, name, tar) = (Engine::Docker, "localhost/clients", format!("{}/layer.tar", folder()));
        let tree = format!("{}/clients-debian", lab::paths::CACHE);
        command("tar", &["-C", &tree, "-cf", &tar, "usr/bin/chromium"]).run().ok();
        engine.cli(&["import", "--change", &format!("ENV PATH={SYSTEM_PATH}"), &tar, name]).ok();
        let layer = engine.cli(&["image", "inspect", "-f", "{{.GraphDriver.Data.UpperDir}}", name]);
        fs::remove_dir_all(layer.ok()).unwrap();
        std::os::unix::fs::symlink(tree, layer.ok()).unwrap();
        Image { engine, name: name.into() }
    })
}

/// A box that is not told of the lab's CA, so that only the image can know it.
fn box_without_ca_files(policy: &str) -> TestBox {
    let test_box = TestBox::new(policy);
    test_box.write("box.toml", "");
    test_box
}
