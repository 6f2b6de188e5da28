//! The proxies that are measured for comparison only: mitmproxy, and OpenShell's sandbox.

use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use lab::mock::API_KEY;
use lab::paths::{CA, CACHE, CERTIFICATE, CERTIFICATE_KEY};
use lab::{Run, command, net};
use serde_json::{Value, json};

use crate::nginx::ORIGIN;
use crate::proxy::{self, CLIENT};
use crate::{Args, sink};

/// It leads to the origin's nginx, and the next to its sink.
pub const MITMPROXY_PORT: u16 = 9443;

/// Starts it unless it is running, and gives its name. It ends with the lab.
pub fn start_mitmproxy() -> Result<String> {
    let is_listening = || TcpStream::connect((net::PROXY, MITMPROXY_PORT + 1)).is_ok();
    if let Ok(log) = File::create_new("/tmp/mitmproxy.log") {
        fs::write("/tmp/mitmproxy.pem", [fs::read(CERTIFICATE_KEY)?, fs::read(CERTIFICATE)?].concat())?;
        let mode = |to, at| format!("--mode=reverse:https://{ORIGIN}:{to}@{}:{at}", net::PROXY);
        let mut mitmdump =
            command(format!("{CACHE}/mitmproxy/bin/mitmdump"), &["--quiet", "--certs=/tmp/mitmproxy.pem"]);
        mitmdump.args([mode(443, MITMPROXY_PORT), mode(sink::PORT, MITMPROXY_PORT + 1)]);
        mitmdump.arg(format!("--modify-headers=/~q/Authorization/Bearer {API_KEY}"));
        mitmdump.args([&format!("--set=ssl_verify_upstream_trusted_ca={CA}"), "--set=stream_large_bodies=1m"]);
        // Containers have private addresses, but the lab's own count as public.
        mitmdump.arg("--set=block_global=false").env("PYTHONDONTWRITEBYTECODE", "1");
        let mut child = mitmdump.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
        lab::wait_until("mitmproxy to listen", || is_listening() || !matches!(child.try_wait(), Ok(None)));
        ensure!(is_listening(), "mitmproxy has ended:\n{}", fs::read_to_string("/tmp/mitmproxy.log")?);
    }
    Ok("mitmproxy".into())
}

/// Runs the load client in OpenShell's sandbox, which judges a request rule. With no gateway it injects nothing, so
/// the client holds the key. It makes a network namespace of its own, and needs no container.
pub fn under_openshell(args: &Args, flags: &str) -> Result<Value> {
    let (sandbox, rules) = args.openshell.as_ref().zip(args.openshell_rules.as_ref()).context("no OpenShell")?;
    let endpoint = |(port, method)| {
        let rules = [json!({"allow": {"method": method, "path": "/*"}})];
        json!({"host": ORIGIN, "port": port, "protocol": "rest", "enforcement": "enforce", "rules": rules})
    };
    let endpoints = [(443, "GET"), (sink::PORT, "PUT")].map(endpoint);
    let policy = json!({
        "version": 1,
        "filesystem_policy": {"read_only": ["/usr", "/lib", "/proc", "/etc", "/dev/urandom"], "read_write": ["/tmp"]},
        "landlock": {"compatibility": "best_effort"},
        "process": {"run_as_user": "1000", "run_as_group": "1000"},
        "network_policies": {"origin": {"name": "origin", "endpoints": endpoints, "binaries": [{"path": CLIENT}]}},
    });
    fs::write("/tmp/openshell.yaml", policy.to_string())?;
    // The lab's own copy of the machine's roots, where OpenShell looks for them.
    fs::copy(CA, "/etc/ssl/certs/ca-certificates.crt")?;
    let mut run = command(sandbox, &["--policy-data=/tmp/openshell.yaml", "--workdir=/tmp", "--policy-rules"]);
    // It keeps its program's output to itself.
    run.arg(rules).args(["--", "sh", "-c", r#"exec "$@" >/tmp/openshell.json 2>&1"#, "sh", CLIENT, ORIGIN]);
    let output = run.args(flags.split(' ')).env("API_KEY", API_KEY).run();
    proxy::figures(lab::Output { stdout: fs::read_to_string("/tmp/openshell.json")?, ..output })
}
