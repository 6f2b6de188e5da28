//! Boxes and keys come from the cluster, and come back with their node.

use std::fs;

use lab::{Run, agent_box, mock, unique, wait_until};
use serde_json::json;

use crate::cluster::{self, AUTHORIZE, POLICY, Pod, idle, kubectl, release, set_key};

const OTHER: &str = "curl -s -o /dev/null -w %{http_code} https://other.example.test/";

#[test]
fn a_changed_configmap_and_a_rotated_secret_reach_a_running_pod() {
    let pod = Pod::ready("coder", json!({ "containers": [idle("main")] }));
    let run = pod.run()["run"].clone();
    assert_eq!(pod.sh("main", OTHER).ok(), "403");
    let wider = POLICY.replace("host: peer, port: 8000", "host: other.example.test, port: 443");
    release(&json!({ "boxes": { "coder": { "policy": wider } } }));
    wait_until("the new policy", || pod.sh("main", &OTHER.replace("-s", "-sk")).stdout == "200");

    let (key, mark) = (unique("rotated-key"), unique("rotation"));
    set_key(&key);
    wait_until("the new key", || {
        pod.sh("main", &format!("{AUTHORIZE}/{mark}")).ok();
        mock::requests(&mark).last().unwrap().header("authorization") == Some(&format!("Bearer {key}"))
    });
    set_key(mock::API_KEY);

    // A new box, and a ceiling, each make a new installer with a new volume.
    release(
        &json!({ "boundary": POLICY, "boxes": { "wide": { "policy": wider, "config": "kubernetes.namespaces = ['*']" } } }),
    );
    wait_until("the first policy and key", || {
        pod.sh("main", &format!("{OTHER}; {AUTHORIZE}")).stdout == "403authorized\n"
    });
    let wide = Pod::apply(cluster::NAMESPACE, "wide", json!({ "containers": [idle("main")] }));
    wait_until("the ceiling's refusal", || wide.describe().contains("boundary.yaml"));
    release(&json!({}));

    assert_eq!((pod.run()["run"].clone(), pod.field(".status.containerStatuses[0].restartCount")), (run, "0".into()));
    let logs = agent_box(&["logs", "coder"]);
    assert!(!logs.ok().contains("needs a restart"), "{logs}");
}

#[test]
fn a_node_that_restarts_brings_its_boxes_back_as_new_runs() {
    let pod = Pod::ready("coder", json!({ "containers": [idle("main")] }));
    let (run, placeholder) = (pod.run()["run"].clone(), pod.sh("main", "echo $API_KEY").stdout);
    cluster::script("reboot");
    wait_until("the pod to work again", || pod.sh("main", AUTHORIZE).stdout == "authorized\n");
    assert_ne!(pod.run()["run"], run);
    assert_ne!(pod.sh("main", "echo $API_KEY").stdout, placeholder);
}

#[test]
fn removing_the_chart_leaves_no_box_and_containerd_as_it_was() {
    const CONFIG: &str = "/etc/containerd/config.toml";
    cluster::start();
    assert!(fs::read_to_string(CONFIG).unwrap().contains("agent-box"));
    wait_until("earlier pods to go", || agent_box(&["status", "--json"]).ok() == "[]");
    cluster::program("helm", &["uninstall", "agent-box"]).args(["--namespace", "kube-system", "--wait"]).run().ok();
    wait_until("the boxes to go", || !fs::exists("/etc/agent-box/boxes").unwrap());
    assert_eq!(kubectl(&["get", "runtimeclass", "-o", "name"]).ok(), "");
    agent_box(&["uninstall"]).ok();
    assert!(!fs::read_to_string(CONFIG).unwrap().contains("agent-box"));

    release(&json!({}));
    assert_eq!(Pod::ready("coder", json!({ "containers": [idle("main")] })).sh("main", AUTHORIZE).ok(), "authorized");
}
