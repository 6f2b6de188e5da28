//! The cluster, its release of the chart, and pods.

use std::fs;
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use lab::{Output, Run, agent_box, command, mock, paths, unique, wait_for};
use serde_json::{Value, json};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
pub const NAMESPACE: &str = "agents";
pub const AUTHORIZE: &str = r#"curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth"#;
/// `/bin/curl` is a link, which only the pod's own containers can resolve.
pub const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: read-only }, { host: peer, port: 8000 }]
    binaries: [{ path: /bin/curl }]
";

pub fn program(name: &str, args: &[&str]) -> Command {
    let mut program = command(format!("{}/kubernetes/bin/{name}", paths::CACHE), args);
    program.env("KUBECONFIG", "/var/lib/cluster/config").args(["--namespace", NAMESPACE]);
    program
}

/// The namespace's flag comes first, so that `args` may end in `-- COMMAND` or name another.
pub fn kubectl_command(args: &[&str]) -> Command {
    let mut kubectl = program("kubectl", &[]);
    kubectl.args(args);
    kubectl
}

#[track_caller]
pub fn kubectl(args: &[&str]) -> Output {
    kubectl_command(args).run()
}

#[track_caller]
pub fn apply(object: &Value) {
    kubectl_command(&["apply", "-f", "-"]).run_with_stdin(&object.to_string()).ok();
}

pub fn script(verb: &str) {
    command(format!("{HERE}/kubernetes/cluster.sh"), &[verb]).run_with(b"", Duration::from_secs(600)).ok();
}

pub fn set_key(value: &str) {
    let metadata = json!({ "name": "keys", "namespace": "kube-system" });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { "api": value } });
    kubectl_command(&["-n", "kube-system", "apply", "-f", "-"]).run_with_stdin(&secret.to_string()).ok();
}

/// Installs or upgrades the chart, with `more` laid over the usual values.
pub fn release(more: &Value) {
    let config = |kubernetes: &str| {
        format!(
            "[kubernetes]\nnamespaces = ['{NAMESPACE}']\n{kubernetes}\n[upstream]\nca_files = ['{}']\n[ingress]\n\
             ports = [8000]\n[credentials.api]\nsecret = 'secret://api'\nenv = 'API_KEY'\n\
             destinations = ['api.example.test']\n",
            paths::CA
        )
    };
    let usual = json!({
        "image": "localhost/agent-box:latest",
        "restartCommand": "kill $(cat /var/lib/cluster/containerd.pid)",
        "secrets": { "api": { "name": "keys", "key": "api" } },
        "boxes": {
            "coder": { "policy": POLICY, "config": config("") },
            "operator": { "policy": POLICY, "config": config("service_account_token = true") },
            "laptop": { "policy": POLICY },
        },
    });
    let mut helm = program("helm", &["upgrade", "--install", "agent-box", &format!("{HERE}/../packaging/chart")]);
    for values in [&usual, more] {
        let file = format!("/tmp/{}.json", unique("values"));
        fs::write(&file, values.to_string()).unwrap();
        helm.args(["--values", &file]);
    }
    helm.args(["--namespace", "kube-system", "--wait"]).run().ok();
    kubectl(&["-n", "kube-system", "rollout", "status", "daemonset/agent-box"]).ok();
}

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        script("up");
        assert!(!fs::exists(paths::AGENT_BOX).unwrap());
        kubectl(&["create", "namespace", NAMESPACE]).ok();
        set_key(mock::API_KEY);
        release(&json!({}));
    });
}

pub fn container(name: &str, script: &str) -> Value {
    json!({ "name": name, "image": "localhost/debian:latest", "imagePullPolicy": "Never", "command": ["sh", "-c", script] })
}

pub fn idle(name: &str) -> Value {
    container(name, "exec sleep infinity")
}

/// Deleted on drop.
pub struct Pod {
    pub name: String,
    namespace: &'static str,
}

impl Pod {
    /// `spec` without a `runtimeClassName` gets ours.
    pub fn apply(namespace: &'static str, box_name: &str, mut spec: Value) -> Self {
        start();
        let name = unique("pod");
        spec.as_object_mut().unwrap().entry("runtimeClassName").or_insert("agent-box".into());
        spec["terminationGracePeriodSeconds"] = 0.into();
        let annotations = json!({ "io.agent-box.box": box_name });
        let metadata = json!({ "name": name, "labels": { "pod": name }, "annotations": annotations });
        let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec });
        kubectl_command(&["-n", namespace, "create", "-f", "-"]).run_with_stdin(&pod.to_string()).ok();
        Self { name, namespace }
    }

    #[track_caller]
    pub fn ready(box_name: &str, spec: Value) -> Self {
        let pod = Self::apply(NAMESPACE, box_name, spec);
        let waited = kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", "pod", &pod.name]);
        assert!(waited.code == 0, "{}", pod.describe());
        pod
    }

    pub fn describe(&self) -> String {
        kubectl(&["-n", self.namespace, "describe", "pod", &self.name]).stdout
    }

    /// By JSONPath.
    pub fn field(&self, path: &str) -> String {
        kubectl(&["get", "pod", &self.name, "-o", &format!("jsonpath={{{path}}}")]).ok().to_owned()
    }

    #[track_caller]
    pub fn sh(&self, container: &str, script: &str) -> Output {
        kubectl(&["exec", &self.name, "-c", container, "--", "sh", "-c", script])
    }

    /// The pod's live runs, as `status` lists them.
    pub fn runs(&self) -> Vec<Value> {
        let all: Vec<Value> = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
        all.into_iter()
            .filter(|run| run["pod"] == format!("{NAMESPACE}/{}", self.name) && run["status"] != "stopped")
            .collect()
    }

    #[track_caller]
    pub fn run(&self) -> Value {
        wait_for("the pod's one run", || <[Value; 1]>::try_from(self.runs()).ok().map(|[run]| run))
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        kubectl(&["-n", self.namespace, "delete", "pod", &self.name]);
    }
}
