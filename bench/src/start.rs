//! The time that `run` of `/bin/true` takes, with the spec and seccomp profile that Docker wrote.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use lab::{Bundle, Engine, Run, Runtime, paths};
use serde_json::{Value, json};

use crate::{Args, table};

pub const RUNS_A_ROUND: usize = 10;

pub fn report(args: &Args) -> Result<()> {
    // The spec mounts this container's `hosts` and `resolv.conf`, so it stays until the end.
    let model = Engine::Docker.detach(Runtime::Runc, &[], &["sleep", "infinity"]);
    let path = format!("/run/containerd/io.containerd.runtime.v2.task/moby/{}/config.json", model.id);
    let spec: Value = serde_json::from_slice(&fs::read(&path).context(path)?)?;
    ensure!(spec["linux"]["seccomp"].is_object(), "Docker's spec has no seccomp profile");

    let mut legs = vec![bundle(Runtime::Runc, &spec)];
    let newer_runc = format!("{}/runc/bin/runc", paths::CACHE);
    if Path::new(&newer_runc).exists() {
        legs.push(bundle(Runtime::Runc, &spec));
        legs[1].program = newer_runc;
    } else {
        println!("\nrunc 1.4 is not measured: the set-up fetches it only where micromamba is installed.");
    }
    let version = |runc: &Bundle| runc.command(&["--version"]).run().ok().lines().take(1).collect::<String>();
    let mut names: Vec<_> = legs.iter().map(|runc| version(runc).replace("version ", "")).collect();
    if !args.baselines {
        legs.push(bundle((&crate::proxy::bench_box()).into(), &spec));
        names.push("agent-box".into());
    }
    table::header(&names);
    // Once unmeasured, to fill the caches.
    table::alternate(&legs, 1, time_run)?;
    table::row("ms to run /bin/true", 1, table::alternate(&legs, args.rounds * RUNS_A_ROUND, time_run)?);
    Ok(())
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
