//! The time that `run` of `/bin/true` takes, with the spec and seccomp profile that Docker wrote.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lab::{Bundle, Engine, Run, Runtime, paths};
use serde_json::{Value, json};

use crate::goals::Scores;
use crate::{Args, table};

const RUNS_A_ROUND: usize = 10;

pub fn report(args: &Args) -> Result<Scores> {
    // The spec mounts this container's `hosts` and `resolv.conf`, so it stays until the end.
    let model = Engine::Docker.detach(Runtime::Runc, &[], &["sleep", "infinity"]);
    let path = format!("/run/containerd/io.containerd.runtime.v2.task/moby/{}/config.json", model.id);
    let spec: Value = serde_json::from_slice(&fs::read(&path).context(path)?)?;
    ensure!(spec["linux"]["seccomp"].is_object(), "Docker's spec has no seccomp profile");

    // conda-forge's crun refuses cgroup v1.
    let rivals = [("crun", lab::is_cgroup_v2()), ("runc", true)].into_iter().filter(|(_, runs)| *runs);
    let mut legs = vec![bundle(Runtime::Runc, &spec)];
    for (name, _) in rivals {
        let mut rival = bundle(Runtime::Runc, &spec);
        rival.program = format!("{}/{name}/bin/{name}", paths::CACHE);
        if name == "crun" {
            // That build has no eBPF for the device filter, and wants controllers that a lab may lack.
            rival.edit(|spec| spec["linux"]["resources"] = json!({}));
        }
        legs.push(rival);
    }
    let version = |runc: &Bundle| runc.command(&["--version"]).run().ok().lines().take(1).collect::<String>();
    let mut names: Vec<_> = legs.iter().map(|runc| version(runc).replace("version ", "")).collect();
    legs.push(bundle((&crate::proxy::bench_box()).into(), &spec));
    names.push("agent-box".into());
    table::header(&names);
    // Once unmeasured, to fill the caches.
    table::alternate(&legs, 1, time_run)?;
    let medians = table::row("ms to run /bin/true", 1, table::alternate(&legs, args.rounds * RUNS_A_ROUND, time_run)?);
    Ok(vec![medians[legs.len() - 1] / medians[legs.len() - 2]])
}

fn bundle(runtime: Runtime, dockers: &Value) -> Bundle {
    let bundle = Bundle::new(runtime, &[]);
    bundle.edit(|spec| {
        let own = std::mem::replace(spec, dockers.clone());
        spec["root"] = own["root"].clone();
        spec["linux"]["cgroupsPath"] = own["linux"]["cgroupsPath"].clone();
        spec["process"]["args"] = json!(["/bin/true"]);
        // Docker's hook wires up the network of the container that it knows.
        spec["hooks"] = json!({});
    });
    bundle
}

fn time_run(bundle: &Bundle) -> Result<f64> {
    time(bundle.command(&["run", "--bundle", &bundle.dir, &lab::unique("true")]))
}

/// In milliseconds.
pub fn time(mut run: Command) -> Result<f64> {
    let start = Instant::now();
    let status = run.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
    let took = start.elapsed();
    ensure!(status.success(), "{run:?} failed: {status}");
    Ok(took.as_secs_f64() * 1e3)
}
