//! `scripts/echo_server.py`, and boxes that hold its secret.

use lab::{Container, Engine, TestBox, command, set_secret, unique};
use tempfile::TempDir;

use crate::protocols::Server;

/// Python and its libraries, from `tests/setup/protocols.sh`.
const TOOLS: &str = "/var/cache/agent-box-lab/conda/envs/protocols";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/credentials/scripts");

/// Shorter than its placeholder. Encoders change it, and the two alphabets of base64 differ on it.
pub const SECRET: &str = "sk-echo/7f3a+9c1e~~~5b2d4086=";

pub struct Echo {
    _server: Server,
    secret: &'static str,
    /// For HTTPS, WebSocket and gRPC.
    pub ports: Vec<String>,
    /// Its git repositories.
    pub folder: TempDir,
}

impl Echo {
    pub fn start(secret: &'static str) -> Self {
        let (script, folder) = (format!("{SCRIPTS}/echo_server.py"), tempfile::tempdir().unwrap());
        let mut server =
            Server::spawn(command(format!("{TOOLS}/bin/python"), &["-B", &script, secret]).arg(folder.path()), 0);
        Self { ports: server.line().split(' ').map(String::from).collect(), _server: server, secret, folder }
    }

    /// A box that may reach all its ports and `other.example.test`. The credential `echo`, with these further keys, is
    /// bound to the first `bound` of the ports.
    pub fn boxed(&self, bound: usize, keys: &str) -> TestBox {
        let (name, ports) = (unique("echo"), self.ports.join(", "));
        set_secret(&name, self.secret);
        let places: Vec<_> = self.ports[..bound].iter().map(|port| format!("origin.example.test:{port}")).collect();
        let policy = format!(
            "version: 1\nnetwork_policies:\n  test: {{binaries: [{{path: '/**'}}], endpoints: [{{host: other.example.test, \
             port: 443, access: full}}, {{host: origin.example.test, ports: [{ports}], access: full}}]}}"
        );
        TestBox::new(&policy).config(&format!(
            "[credentials.echo]\nsecret = 'secret://{name}'\nenv = 'KEY'\ndestinations = {places:?}\n{keys}"
        ))
    }

    /// Runs cases of `scripts/echo_client.py`, and leaves the container running.
    #[track_caller]
    pub fn passes(&self, test_box: &TestBox, cases: &[&str]) -> Container {
        let flags = [
            format!("-v{TOOLS}:{TOOLS}:ro"),
            format!("-v{SCRIPTS}:/scripts:ro"),
            format!("-ePORTS={}", self.ports.join(" ")),
            format!("-eLENGTH={}", self.secret.len()),
            format!("-eSTART={}", &self.secret[..9]),
        ];
        let container = Engine::Docker.detach(test_box, &flags.each_ref().map(String::as_str), &["sleep", "inf"]);
        container.exec(&[&[&*format!("{TOOLS}/bin/python"), "-B", "/scripts/echo_client.py"], cases].concat()).ok();
        assert!(!test_box.journal().concat().contains(&self.secret[9..]));
        container
    }
}
