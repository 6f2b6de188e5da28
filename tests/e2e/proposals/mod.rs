//! An agent asks for more at `policy.local`, and the operator answers.

mod answers;
mod limits;

use lab::{Container, Engine, Output, TestBox};
use serde_json::{Value, json};

const POLICY: &str = "version: 1
network_policies:
  # Reading is enough for now.
  api:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: api.example.test, port: 443, access: read-only, deny_rules: [{ method: '*', path: /admin }] }]
";

/// An idle container, in which the test plays the agent.
struct Scene {
    engine: Engine,
    test_box: TestBox,
    container: Container,
}

impl Scene {
    fn new(engine: Engine, policy: &str) -> Self {
        let test_box = TestBox::of(engine, policy).api_credential();
        Self { engine, container: engine.detach(&test_box, &[], &["sleep", "600"]), test_box }
    }

    fn curl(&self, arguments: &[&str]) -> String {
        self.container.exec(&[&["curl", "-sS"], arguments].concat()).ok().to_owned()
    }

    fn status(&self, method: &str, url: &str) -> String {
        self.curl(&["-o", "/dev/null", "-w", "%{http_code}", "-X", method, url])
    }

    fn get(&self, path: &str) -> Value {
        parse(&self.curl(&[&format!("http://policy.local/v1/{path}")]))
    }

    fn post(&self, body: &str) -> Value {
        parse(&self.curl(&["--data-raw", body, "http://policy.local/v1/proposals"]))
    }

    /// Gives the id of a proposal that is left pending.
    #[track_caller]
    fn propose(&self, proposal: &Value) -> String {
        let answer = self.post(&proposal.to_string());
        assert_eq!(answer["status"], "pending", "{answer}");
        answer["id"].as_str().unwrap().to_owned()
    }

    fn operator(&self, arguments: &[&str]) -> Output {
        self.engine.agent_box(arguments)
    }

    /// What `proposals` now says to approve, `for_run` or `for_file`.
    #[track_caller]
    fn ticket(&self, id: &str, scope: &str) -> String {
        let all = parse(self.operator(&["proposals", self.test_box.name(), "--json"]).ok());
        let ticket = all.as_array().unwrap().iter().find(|it| it["id"] == id).and_then(|it| it[scope]["id"].as_str());
        ticket.unwrap_or_else(|| panic!("{id} has nothing {scope} in {all}")).to_owned()
    }

    fn logs(&self) -> String {
        self.operator(&["logs", self.test_box.name()]).ok().to_owned()
    }

    fn file(&self) -> String {
        std::fs::read_to_string(self.test_box.dir().join("policy.yaml")).unwrap()
    }

    /// Saves `policy.yaml`, and waits until the agent sees its first line in force.
    fn save(&self, text: &str) {
        let mark = format!("# {}\n", lab::unique("save"));
        self.test_box.write("policy.yaml", format!("{mark}{text}"));
        lab::wait_until("the reload", || self.curl(&["http://policy.local/v1/policy/current"]).starts_with(&mark));
    }
}

#[track_caller]
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn asking_for(endpoint: Value) -> Value {
    let rule = json!({ "binaries": [{ "path": "/usr/bin/curl" }], "endpoints": [endpoint] });
    json!({ "intent_summary": "the task needs it", "operations": [{ "addRule": { "ruleName": "api", "rule": rule } }] })
}

fn request(method: &str, host: &str, path: &str) -> Value {
    let rules = json!([{ "allow": { "method": method, "path": path } }]);
    asking_for(json!({ "host": format!("{host}.example.test"), "port": 443, "rules": rules }))
}

/// The ceiling binds every box of a machine, so this has a lab of its own.
#[test]
fn automatic_approval_needs_the_setting_a_boundary_containment_and_no_findings() {
    crate::install::in_own_lab(include_str!("automatic.sh"));
}
