//! Protocols, failures and corporate networks.

mod corporate;
mod failures;
mod fidelity;
mod http;
mod ingress;
mod network;
mod streams;

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use lab::{Engine, Output, TestBox, agent_box, command, mock, net, set_secret, wait_until};

/// The programs of `tests/setup/protocols.sh`, at the same path in the lab and in a box.
const TOOLS: &str = "/var/cache/agent-box-lab/conda/envs/protocols";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/protocols/scripts");
const ORIGIN: &str = "origin.example.test";

pub fn tool(name: &str) -> String {
    format!("{TOOLS}/bin/{name}")
}

/// A box in which any program may reach these endpoints, each written without its braces.
pub fn allowing(endpoints: &[&str]) -> TestBox {
    let endpoints = endpoints.join("}, {");
    TestBox::new(&format!(
        "version: 1\nnetwork_policies:\n  test:\n    endpoints: [{{{endpoints}}}]\n    binaries: [{{path: '/**'}}]\n"
    ))
}

/// What `agent-box logs` prints.
pub fn logs(test_box: &TestBox) -> String {
    agent_box(&["logs", test_box.name()]).ok().into()
}

#[track_caller]
pub fn assert_logged(test_box: &TestBox, words: &[&str]) {
    let logs = logs(test_box);
    assert!(logs.lines().any(|line| words.iter().all(|word| line.contains(word))), "no {words:?} in:\n{logs}");
}

/// The most memory that the supervisor of a running box has had.
pub fn peak_mib(test_box: &TestBox) -> u64 {
    let runs: Vec<serde_json::Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    let pid = &runs.iter().find(|run| run["box"] == test_box.name()).unwrap()["pids"]["supervisor"];
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    peak.trim().parse::<u64>().unwrap() / 1024
}

/// Engine flags that mount the tools and the scripts.
pub fn mounts() -> [String; 2] {
    [format!("-v{TOOLS}:{TOOLS}:ro"), format!("-v{SCRIPTS}:/scripts:ro")]
}

#[track_caller]
fn with_tools(test_box: &TestBox, flags: &[&str], command: &[&str]) -> Output {
    let [tools, scripts] = mounts();
    Engine::Docker.run(test_box, &[&[&*tools, &scripts], flags].concat(), command)
}

/// Runs a case of `scripts/clients.py`.
#[track_caller]
fn case(test_box: &TestBox, name: &str, port: u16, arguments: &[&str]) -> Output {
    with_tools(
        test_box,
        &[],
        &[&[&*tool("python"), "/scripts/clients.py", name, &port.to_string()], arguments].concat(),
    )
}

/// A port of `origin.example.test` on which nothing listens.
fn free_port() -> u16 {
    // Below the ports that the kernel hands out, so that no other test gets it.
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A server on `origin.example.test`, ended on drop.
pub struct Server {
    child: Child,
    stdout: BufReader<ChildStdout>,
    pub port: u16,
}

impl Server {
    /// One of `scripts/servers.py`.
    fn start(arguments: &[&str]) -> Self {
        let mut server =
            Self::spawn(command(tool("python"), &["-B", &format!("{SCRIPTS}/servers.py")]).args(arguments), 0);
        server.port = server.line().parse().expect("the server prints its port");
        server
    }

    /// A program that is told its port.
    fn program(command: &mut Command, port: u16) -> Self {
        let server = Self::spawn(command, port);
        wait_until("the server to listen", || TcpStream::connect((net::ORIGIN, port)).is_ok());
        server
    }

    pub fn spawn(command: &mut Command, port: u16) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().expect("tests/setup.sh has run");
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, port }
    }

    pub fn line(&mut self) -> String {
        (&mut self.stdout).lines().next().expect("the server is running").unwrap()
    }

    fn endpoint(&self, settings: &str) -> String {
        format!("host: {ORIGIN}, port: {}, {settings}", self.port)
    }

    /// A box that allows this server, with the mock API's key bound to it as `KEY`.
    fn with_key(&self, settings: &str, others: &[&str]) -> TestBox {
        set_secret("api", mock::API_KEY);
        let destination = format!("destinations = ['{ORIGIN}:{}']", self.port);
        allowing(&[&[&*self.endpoint(settings)], others].concat())
            .config(&format!("[credentials.origin]\nsecret = 'secret://api'\nenv = 'KEY'\n{destination}"))
    }

    /// Runs a case against this server, in a box that allows just that.
    #[track_caller]
    fn passes(&self, name: &str, settings: &str) -> TestBox {
        let test_box = allowing(&[&self.endpoint(settings)]);
        case(&test_box, name, self.port, &[]).ok();
        test_box
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
