//! One test's stand-ins for the vendors: a lab address, a CA, a server and a working directory of its own.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use lab::paths::{AGENT_BOX, SEARCH};
use lab::{Engine, Output, Run, TestBox, agent_box, command, wait_until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// The prefix that holds the agents, Node, Python, gh and Git LFS.
pub const TOOLS: &str = "/var/cache/agent-box-lab/agent-tools";
pub const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/agents");
/// The owner of the working directory.
pub const USER: u32 = 1234;
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Made up. The stand-ins accept no other.
pub const KEYS: [(&str, &str); 6] = [
    ("anthropic", "sk-ant-api03-lab-real"),
    ("openai", "sk-lab-real"),
    ("gemini", "AIza-lab-real"),
    ("github", "ghp_lab-real"),
    ("slack", "xoxb-lab-real"),
    ("grafana", "glsa_lab-real"),
];

const HOSTS: [&str; 15] = [
    "api.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "github.com",
    "api.github.com",
    "lfs.github.com",
    "github-cloud.githubusercontent.com",
    "github-cloud.s3.amazonaws.com",
    "slack.com",
    "grafana.example.com",
    "mirror.example.test",
    "files.example.test",
];

pub struct World {
    dir: TempDir,
    address: String,
    server: Child,
}

impl World {
    pub fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let address = format!("11.99.77.{}", NEXT.fetch_add(1, Ordering::Relaxed));
        command("ip", &["address", "add", &format!("{address}/32"), "dev", "lo"]).run().ok();

        let dir = tempfile::tempdir().unwrap();
        let path = |name| dir.path().join(name);
        let (ca, server) = certificates();
        fs::write(path("ca.pem"), ca).unwrap();
        fs::write(path("server.pem"), server).unwrap();
        fs::write(path("keys.json"), serde_json::Value::from_iter(KEYS).to_string()).unwrap();
        fs::create_dir(path("work")).unwrap();
        chown(path("work"), Some(USER), Some(USER)).unwrap();

        let mut server = python(&[&format!("{HERE}/vendors"), &address]);
        let server = server.current_dir(&dir).stderr(File::create(path("errors.log")).unwrap()).spawn().unwrap();
        let mut world = Self { dir, address, server };
        wait_until("the stand-ins to listen", || {
            assert!(world.server.try_wait().unwrap().is_none(), "the stand-ins ended");
            world.path("requests.log").exists()
        });
        world
    }

    /// A box as `init` makes it, which also trusts this world's CA.
    pub fn init(&self, presets: &[&str]) -> TestBox {
        let test_box = TestBox::unwritten();
        let said = agent_box(&[&["init", test_box.name()], presets].concat());
        for (name, key) in KEYS.iter().filter(|(name, _)| said.ok().contains(&format!("secret set {name}"))) {
            command(AGENT_BOX, &["secret", "set", name]).run_with_stdin(key).ok();
        }
        test_box.config(&self.trust())
    }

    pub fn trust(&self) -> String {
        format!("[upstream]\nca_files = [{:?}]", self.path("ca.pem"))
    }

    /// `NAME:ADDRESS`, for each vendor.
    pub fn hosts(&self) -> Vec<String> {
        HOSTS.iter().map(|host| format!("{host}:{}", self.address)).collect()
    }

    /// What stands in for an image with the tools, and for the vendors' DNS.
    pub fn flags(&self) -> Vec<String> {
        let hosts = self.hosts().into_iter().map(|host| format!("--add-host={host}"));
        hosts.chain([format!("--volume={TOOLS}:/usr/local:ro")]).collect()
    }

    /// The engine's command that runs a script in the mounted working directory.
    pub fn command(&self, engine: Engine, test_box: &TestBox, flags: &[&str], script: &str) -> Command {
        let (own, work) = (self.flags(), format!("--volume={}:/work", self.path("work").display()));
        let flags: Vec<_> = own.iter().map(String::as_str).chain([&*work, "-w/work"]).chain(flags.to_vec()).collect();
        engine.stock_image().command(test_box, &flags, &["sh", "-ec", script])
    }

    #[track_caller]
    pub fn sh(&self, engine: Engine, test_box: &TestBox, script: &str) -> Output {
        self.command(engine, test_box, &[], script).run_with(b"", PATIENCE)
    }

    /// Runs a script outside any box, in the world's folder.
    #[track_caller]
    pub fn outside(&self, script: &str) -> Output {
        let mut shell = command("sh", &["-ec", script]);
        shell.current_dir(&self.dir).env("PATH", format!("{SEARCH}:{TOOLS}/bin")).run_with(b"", PATIENCE)
    }

    /// Makes `acme/app` on GitHub, from the files that `script` leaves.
    pub fn repository(&self, script: &str) {
        let commit = "git add -A; git -c user.name=t -c user.email=t@example.test commit -qm first";
        self.outside(&format!(
            "git init -qb main seed; cd seed; {script}; {commit}; git clone -q --bare . ../git/acme/app.git"
        ))
        .ok();
    }

    /// The command that the model asks its shell tool to run.
    pub fn model_runs(&self, script: &str) {
        fs::write(self.path("command"), script).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| format!("cannot read {name}: {error}"))
    }

    /// A line of `STATUS METHOD HOST/TARGET` for each request that arrived.
    pub fn requests(&self) -> String {
        self.read("requests.log")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
        eprintln!("--- the stand-ins saw\n{}{}", self.requests(), self.read("errors.log"));
    }
}

pub fn python(args: &[&str]) -> Command {
    command(format!("{TOOLS}/bin/python3"), &[&["-B"], args].concat())
}

/// Runs `program` on a terminal. Each step awaits a text, then types.
#[track_caller]
pub fn on_terminal(steps: &[[&str; 2]], program: &Command) -> Output {
    let mut driver = python(&[&format!("{HERE}/terminal.py")]);
    driver.args(steps.concat()).arg("--").arg(program.get_program()).args(program.get_args());
    driver.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?)))).run_with(b"", PATIENCE)
}

/// What the box's runs were denied, as the operator reads it.
pub fn denials(name: &str) -> String {
    agent_box(&["logs", name, "--denied"]).ok().into()
}

/// The CA's certificate, and the server's with its key.
fn certificates() -> (String, String) {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "stand-in vendors");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let server = CertificateParams::new(HOSTS.map(String::from)).unwrap().signed_by(&key, &ca).unwrap();
    (ca.pem(), server.pem() + &key.serialize_pem())
}
