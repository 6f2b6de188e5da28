//! A pod is one box.

use std::fs;
use std::process::Stdio;

use lab::{Run, agent_box, command, mock, net, unique, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::{AUTHORIZE, Pod, apply, container, idle, kubectl, kubectl_command};

const SERVE: &str = "cd /tmp && echo served >index.html && exec python3 -m http.server --bind 127.0.0.1 8000";
const NETWORK: &str = "readlink /proc/self/ns/net; echo $API_KEY; tail -n +3 /proc/net/dev | cut -d: -f1 | xargs";

fn signal(run: &Value, part: &str, signal: &str) {
    command("kill", &[signal, &run["pids"][part].to_string()]).run().ok();
}

fn service(name: &str, pod: &Pod) -> String {
    let spec = json!({ "selector": { "pod": pod.name }, "ports": [{ "port": 8000 }] });
    apply(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec }));
    kubectl(&["get", "service", name, "-o", "jsonpath={.spec.clusterIP}"]).ok().to_owned()
}

#[test]
fn init_ordinary_and_ephemeral_containers_share_one_fence_and_one_supervisor() {
    let mark = unique("pod");
    let job = format!("{AUTHORIZE}/{mark}; {NETWORK}");
    let mut other = idle("other");
    other["securityContext"] = json!({ "runAsUser": 4321, "readOnlyRootFilesystem": true });
    let spec = json!({ "initContainers": [container("init", &job)], "containers": [container("main", SERVE), other] });
    let pod = Pod::ready("coder", spec);

    let expected = kubectl(&["logs", &pod.name, "-c", "init"]).ok().to_owned();
    assert!(expected.starts_with("authorized\n") && expected.ends_with("\nlo"), "{expected}");
    assert_eq!([pod.sh("main", &job).ok(), pod.sh("other", &job).ok()], [&expected; 2]);
    // The debugger joins the PID namespace of its target.
    let debug = ["debug", &pod.name, "--image=localhost/debian:latest", "--image-pull-policy=Never", "--target=main"];
    let script = format!("{job}; pgrep -c python3");
    kubectl(&[&debug[..], &["--profile=baseline", "-c", "debug", "--", "sh", "-c", &script]].concat()).ok();
    wait_until("the debugger's output", || {
        kubectl(&["logs", &pod.name, "-c", "debug"]).stdout == format!("{expected}\n1\n")
    });
    wait_until("the shared loopback", || pod.sh("other", "curl -s localhost:8000").stdout == "served\n");

    let escape = format!("curl -s -o /dev/null -w %{{http_code}} http://{}/{mark}", net::OTHER_PUBLIC);
    assert_eq!(pod.sh("main", &escape).ok(), "403");
    assert_eq!(mock::requests(&mark).len(), 4);
    assert!(!pod.sh("main", "env").ok().contains(mock::API_KEY));

    let run = pod.run();
    let folder = format!("/var/lib/agent-box/boxes/coder/runs/{}", run["run"].as_str().unwrap());
    let journal = command("sh", &["-c", &format!("cat {folder}/records*.jsonl")]).run();
    for (key, value) in [("namespace", "agents"), ("pod", &pod.name), ("node", "node-1")] {
        let attribute = format!(r#"{{"key":"k8s.{key}.name","value":{{"stringValue":"{value}"}}}}"#);
        assert!(journal.ok().lines().all(|line| line.contains(&attribute)), "{attribute}");
    }
    let logs = agent_box(&["logs", "coder"]);
    assert_eq!(logs.ok().matches(&format!("/auth/{mark}")).count(), 4);
    assert!(logs.ok().contains("container debug of localhost/debian:latest joined"), "{logs}");
}

#[test]
fn each_container_keeps_its_own_file_rules_under_exec() {
    let mut writer = idle("writer");
    writer["volumeMounts"] = json!([{ "name": "scratch", "mountPath": "/scratch" }]);
    let mut reader = idle("reader");
    reader["volumeMounts"] = json!([{ "name": "scratch", "mountPath": "/seen", "readOnly": true }]);
    let volumes = json!([{ "name": "scratch", "emptyDir": {} }]);
    let pod = Pod::ready("coder", json!({ "containers": [writer, reader], "volumes": volumes }));
    let listen =
        "import socket; s = socket.socket(socket.AF_UNIX); s.bind('/scratch/s'); s.listen(); s.accept()[0].send(b'hi')";
    pod.sh("writer", &format!("touch /tmp/own && python3 -c \"{listen}\" >/dev/null 2>&1 &")).ok();
    let call = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/seen/s'); print(s.recv(2))";
    wait_until("the sibling's socket", || pod.sh("reader", &format!("python3 -c \"{call}\"")).stdout == "b'hi'\n");
    pod.sh("reader", "touch /tmp/own").ok();
    pod.sh("reader", "touch /run/lock/x").fails_with("Permission denied");
}

#[test]
fn probes_services_and_port_forward_come_in_through_ingress() {
    let mut main = container("main", SERVE);
    main["readinessProbe"] = json!({ "httpGet": { "port": 8000 }, "periodSeconds": 1 });
    main["livenessProbe"] = json!({ "exec": { "command": ["true"] }, "timeoutSeconds": 30 });
    let unlisted = container("unlisted", &SERVE.replace("127.0.0.1 8000", "0.0.0.0 8001"));
    let pod = Pod::ready("coder", json!({ "containers": [main, unlisted] }));
    let get = |place: &str| command("curl", &["-sS", "-m5", place]).run();

    let address = service("boxed", &pod);
    wait_until("the Service", || get(&format!("{address}:8000")).stdout == "served\n");
    wait_until("the unlisted server", || pod.sh("main", "curl -s localhost:8001").code == 0);
    get(&format!("{}:8001", pod.field(".status.podIP"))).fails_with("Failed to connect");

    let mut forward =
        kubectl_command(&["port-forward", &pod.name, "18000:8000"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the forwarded port", || get("127.0.0.1:18000").stdout == "served\n");
    forward.kill().and_then(|()| forward.wait()).unwrap();
}

#[test]
fn tcp_and_grpc_probes_reach_the_workload() {
    // An empty message with `status: SERVING`, whatever is asked.
    let health = r#"import grpc, concurrent.futures as f
check = {"Check": grpc.unary_unary_rpc_method_handler(lambda *_: b"\x08\x01")}
server = grpc.server(f.ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("grpc.health.v1.Health", check)])
server.add_insecure_port("127.0.0.1:8000"), server.start(), server.wait_for_termination()"#;
    let tools = format!("{}/conda/envs/protocols", lab::paths::CACHE);
    let mut main = container("main", &format!("exec {tools}/bin/python -c '{health}'"));
    main["volumeMounts"] = json!([{ "name": "tools", "mountPath": tools, "readOnly": true }]);
    main["startupProbe"] = json!({ "tcpSocket": { "port": 8000 }, "periodSeconds": 1, "failureThreshold": 60 });
    main["readinessProbe"] = json!({ "grpc": { "port": 8000 }, "periodSeconds": 1 });
    let volumes = json!([{ "name": "tools", "hostPath": { "path": tools } }]);
    let pod = Pod::ready("coder", json!({ "containers": [main], "volumes": volumes }));
    assert_eq!(pod.field(".status.containerStatuses[0].restartCount"), "0");
}

#[test]
fn a_pod_on_the_nodes_network_is_fenced_too() {
    let pod = Pod::ready("coder", json!({ "containers": [idle("main")], "hostNetwork": true }));
    let seen = pod.sh("main", &format!("{AUTHORIZE}; {NETWORK}"));
    assert!(seen.ok().starts_with("authorized\n") && seen.ok().ends_with("\nlo"), "{seen}");
}

#[test]
fn the_supervisor_uses_cluster_dns_and_the_pods_host_aliases() {
    let serve = SERVE.replace("127.0.0.1", "0.0.0.0");
    let peer = Pod::ready("", json!({ "runtimeClassName": null, "containers": [container("main", &serve)] }));
    let spec = json!({ "selector": { "pod": peer.name }, "clusterIP": "None" });
    apply(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "peer" }, "spec": spec }));
    let pod = Pod::ready("coder", json!({ "containers": [idle("main")] }));
    wait_until("the peer's reply", || pod.sh("main", "curl -s peer:8000").stdout == "served\n");

    let aliases = json!([{ "ip": peer.field(".status.podIP"), "hostnames": ["peer"] }]);
    kubectl(&["delete", "service", "peer"]).ok();
    let pod = Pod::ready("coder", json!({ "containers": [idle("main")], "hostAliases": aliases }));
    assert_eq!(pod.sh("main", "curl -sS peer:8000").ok(), "served");
}

#[test]
fn a_container_over_its_limit_is_restarted_within_the_same_run() {
    let mut main = container("main", "until [ -e /tmp/go ]; do sleep 0.1; done; exec python3 -c 'b\"x\" * (1 << 30)'");
    main["resources"] = json!({ "limits": { "memory": "64Mi" } });
    let pod = Pod::ready("coder", json!({ "containers": [main] }));
    let (run, placeholder) = (pod.run(), pod.sh("main", "echo $API_KEY").stdout);
    pod.sh("main", "touch /tmp/go").ok();
    wait_until("the kill", || pod.field(".status.containerStatuses[0].lastState.terminated.reason") == "OOMKilled");
    wait_until("the restart", || pod.sh("main", AUTHORIZE).stdout == "authorized\n");
    assert_eq!((pod.run()["run"].clone(), pod.sh("main", "echo $API_KEY").stdout), (run["run"].clone(), placeholder));
    let cgroups = fs::read_to_string(format!("/proc/{}/cgroup", run["pids"]["supervisor"])).unwrap();
    assert!(cgroups.contains(&format!("/pod{}/", pod.field(".metadata.uid"))), "{cgroups}");
}

#[test]
fn a_silent_supervisor_freezes_every_container_and_a_dead_part_ends_them() {
    let count = "while :; do echo tick; sleep 0.05; done";
    let pod = Pod::ready("coder", json!({ "containers": [container("a", count), container("b", count)] }));
    let ticks = || ["a", "b"].map(|name| kubectl(&["logs", &pod.name, "-c", name]).stdout.len());
    let first = pod.run();
    signal(&first, "supervisor", "-STOP");
    wait_until("the freeze", || pod.run()["status"] == "frozen");
    pod.sh("b", "true").fails_with("frozen until its supervisor answers");
    let frozen = wait_for("the counting to stop", || Some(ticks()).filter(|before| *before == ticks()));
    signal(&first, "supervisor", "-CONT");
    wait_until("the counting to go on", || ticks().iter().zip(frozen).all(|(now, then)| *now > then));

    let mut run = first;
    for (restarts, part) in [(1, "supervisor"), (2, "netfence"), (3, "keeper")] {
        signal(&run, part, "-KILL");
        let expected = format!("{restarts} {restarts}");
        wait_until("both to restart", || pod.field(".status.containerStatuses[*].restartCount") == expected);
        let last_words = kubectl(&["logs", &pod.name, "-c", "b", "--previous"]);
        assert!(last_words.ok().contains(&format!("the run was ended: the {part}")), "{last_words}");
        wait_until("the new run", || pod.sh("b", AUTHORIZE).stdout == "authorized\n");
        let next = pod.run();
        assert_ne!(next["run"], run["run"]);
        run = next;
    }
}

#[test]
fn containers_may_share_the_pods_processes_and_leave_nothing_when_it_goes() {
    let pod = Pod::ready("coder", json!({ "containers": [idle("a"), idle("b")], "shareProcessNamespace": true }));
    assert_eq!(pod.sh("a", &format!("pgrep -cx sleep; {AUTHORIZE}")).ok(), "2\nauthorized");
    let (run, uid) = (pod.run(), pod.field(".metadata.uid"));
    drop(pod);
    let left = ["/sys/fs/cgroup", "/run/agent-box", "-name", &format!("pod{uid}"), "-o", "-name"];
    wait_until("nothing to be left", || {
        let found = command("find", &left).arg(format!("{}*", run["run"].as_str().unwrap())).run();
        found.stdout.is_empty() && !fs::exists(format!("/proc/{}", run["pids"]["keeper"])).unwrap()
    });
}
