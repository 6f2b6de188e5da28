//! Which pods may use a box, and what of the cluster's they may see.

use lab::wait_until;
use serde_json::{Value, json};

use crate::cluster::{NAMESPACE, Pod, idle, kubectl};

const TOKEN: &str = "cat /var/run/secrets/kubernetes.io/serviceaccount/token";

#[track_caller]
fn assert_refused(namespace: &'static str, box_name: &str, spec: Value, reason: &str) {
    let pod = Pod::apply(namespace, box_name, spec);
    wait_until(reason, || pod.describe().contains(reason));
    assert!(!pod.describe().contains("State:          Running"), "{}", pod.describe());
}

#[test]
fn a_box_admits_only_the_namespaces_that_it_names() {
    let spec = json!({ "containers": [idle("main")] });
    assert_refused("default", "coder", spec.clone(), "box coder is not for pods of namespace default");
    assert_refused(NAMESPACE, "laptop", spec.clone(), "box laptop is not for pods of namespace agents");
    assert_refused(NAMESPACE, "default", spec.clone(), "box default is not for pods of namespace agents");
    assert_refused(NAMESPACE, "missing", spec, "there is no box named missing");
}

#[test]
fn the_service_account_token_is_hidden_unless_the_box_shows_it() {
    let spec = json!({ "containers": [idle("main")] });
    Pod::ready("coder", spec.clone()).sh("main", TOKEN).fails_with("No such file");
    assert!(Pod::ready("operator", spec).sh("main", TOKEN).ok().starts_with("eyJ"));

    let token = json!({ "name": "own", "projected": { "sources": [{ "serviceAccountToken": { "path": "deep/t" } }] } });
    for mount in [json!({}), json!({ "subPath": "deep/t" })] {
        let mut main = idle("main");
        main["volumeMounts"] = json!([{ "name": "own", "mountPath": "/own", "subPath": mount["subPath"] }]);
        let spec = json!({ "containers": [main], "volumes": [token] });
        assert_refused(NAMESPACE, "coder", spec, "/own holds a service-account token");
    }

    let token = kubectl(&["create", "token", "default"]);
    kubectl(&["create", "secret", "generic", "copied", &format!("--from-literal=t={}", token.ok())]).ok();
    let mut main = idle("main");
    main["volumeMounts"] = json!([{ "name": "copied", "mountPath": "/copied" }]);
    let spec = json!({ "containers": [main], "volumes": [{ "name": "copied", "secret": { "secretName": "copied" } }] });
    assert_refused(NAMESPACE, "coder", spec, "/copied holds a service-account token");
}

#[test]
fn a_pod_cannot_mount_the_boxes_secrets_or_take_more_rights() {
    let mut main = idle("main");
    main["volumeMounts"] = json!([{ "name": "host", "mountPath": "/host", "readOnly": true }]);
    let volumes = json!([{ "name": "host", "hostPath": { "path": "/var/lib/kubelet/pods" } }]);
    let spec = json!({ "containers": [main], "volumes": volumes });
    assert_refused(NAMESPACE, "coder", spec, "would show the workload agent-box's configuration and secrets");

    let mut main = idle("main");
    main["securityContext"] = json!({ "capabilities": { "add": ["NET_ADMIN"] } });
    assert_refused(NAMESPACE, "coder", json!({ "containers": [main] }), "a box has no capabilities");
    assert_refused(NAMESPACE, "coder", json!({ "containers": [idle("main")], "hostPID": true }), "own PID namespace");
}
