//! What nerdctl asks of a runtime: CNI from a `createRuntime` hook that reads the state, its undoing in `poststop`, a
//! `binary://` log, and a hosts file that changes in place.

use std::fs;

use lab::{Bundle, Run, Runtime, TestBox, mock, net, paths, unique, wait_until};
use serde_json::{Value, json};

use super::ctr::{Ctr, OURS, RUNC};
use super::{MAIN_JOB, POLICY, read, script};

/// With a folder and `ADD` or `DEL`. After a stop there is no pid, and so no namespace.
const HOOK: &str = r#"set -e
cat >$1/state-$2
pid=$(grep -o '"pid": *[1-9][0-9]*' $1/state-$2 | tr -dc 0-9)
CNI_COMMAND=$2 CNI_CONTAINERID=c CNI_NETNS=${pid:+/proc/$pid/ns/net} CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni \
    /usr/lib/cni/bridge <$1/network.json >$1/result-$2"#;

#[test]
fn cni_hooks_wire_the_box_through_either_shim() {
    let (hook, logger) = (script(HOOK), script("exec 5>&-; cat <&4 >>$2 & cat <&3 >>$2; wait"));
    let policy = POLICY.replace("    binaries", "      - { host: peer.test, port: 80 }\n    binaries");
    let test_box = TestBox::new(&policy).api_credential();
    for mut ctr in Ctr::ours() {
        // As `nerdctl run --runtime` with runc, agent-box and io.containerd.agent-box.v1.
        for (shim, binary) in [(RUNC, Some("runc")), (RUNC, Some(paths::AGENT_BOX)), (OURS, None)] {
            println!("{ctr:?} {shim} {binary:?}");
            ctr.runtime = shim;
            let bundle = Bundle::new(Runtime::Runc, &["sh", "-c", "echo logged; exec sleep infinity"]);
            let (dir, task) = (&bundle.dir, ctr.task());
            let network = json!({
                "cniVersion": "1.0.0", "name": "lab", "type": "bridge", "bridge": "br-nerdctl", "isDefaultGateway": true,
                "ipam": { "type": "host-local", "subnet": "10.4.0.0/24", "dataDir": dir },
            });
            fs::write(format!("{dir}/network.json"), network.to_string()).unwrap();
            fs::write(format!("{dir}/hosts"), "127.0.0.1 localhost\n").unwrap();
            bundle.edit(|spec| {
                let hook = |verb| json!([{ "path": hook, "args": [hook, dir, verb], "env": ["PATH=/usr/bin:/bin"] }]);
                spec["hooks"] = json!({ "createRuntime": hook("ADD"), "poststop": hook("DEL") });
                spec["annotations"] = json!({ "nerdctl/state-dir": dir, "io.agent-box.box": test_box.name() });
                spec["root"]["path"] = json!(format!("{dir}/rootfs"));
                for (source, destination) in [(&*format!("{dir}/hosts"), "/etc/hosts"), ("/etc/resolv.conf", "/etc/resolv.conf")] {
                    let mount = json!({ "type": "bind", "source": source, "destination": destination, "options": ["bind", "rprivate"] });
                    spec["mounts"].as_array_mut().unwrap().push(mount);
                }
            });
            let mut run =
                ctr.command(&["run", "--detach", "--runtime", shim, "--config", &format!("{dir}/config.json")]);
            run.args(binary.map(|binary| format!("--runc-binary={binary}")));
            run.args([&format!("--log-uri=binary://{logger}?to={dir}/log"), &task.id]).run().ok();

            let state = |verb| serde_json::from_str::<Value>(&read(format!("{dir}/state-{verb}"))).unwrap();
            let (added, lease) = (state("ADD"), format!("{dir}/lab/10.4.0.2"));
            assert_eq!(added["pid"], task.wait_for("RUNNING"));
            assert!(added["id"] == *task.id && added["annotations"]["nerdctl/state-dir"] == **dir, "{added}");
            assert!(read(format!("{}/config.json", added["bundle"].as_str().unwrap())).contains("nerdctl/state-dir"));
            assert!(fs::exists(&lease).unwrap());
            // The address is used again at once, with another MAC.
            lab::command("ip", &["neighbour", "flush", "dev", "br-nerdctl"]).run().ok();
            wait_until("the logger's line", || read(format!("{dir}/log")) == "logged\n");

            if binary != Some("runc") {
                assert_eq!(task.exec(&[], MAIN_JOB).run().ok(), "authorized 403");
                assert!(!task.exec(&[], "cat /proc/net/dev").run().ok().contains("eth0"));
            }
            fs::write(format!("{dir}/hosts"), format!("127.0.0.1 localhost\n{} peer.test\n", net::PUBLIC)).unwrap();
            let mark = unique("peer");
            let call = format!("curl -sS http://peer.test/{mark}");
            wait_until("the new peer to answer", || {
                task.exec(&[], &call).run().stdout.contains("hello from peer.test")
            });
            let connection = mock::requests(&mark)[0].connection;
            let from = mock::connections().into_iter().find(|seen| seen.id == connection).unwrap().from;
            assert_eq!(from.ip().to_string(), "10.4.0.2");

            task.call(&["delete", "--force"]).ok();
            assert_eq!(state("DEL")["annotations"], added["annotations"]);
            assert!(!fs::exists(&lease).unwrap());
        }
    }
}
