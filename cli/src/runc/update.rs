//! `update`: the new limits, from a file or from flags.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use oci_spec::runtime::LinuxResources;
use serde_json::json;

pub fn limits(args: &liboci_cli::Update) -> Result<LinuxResources> {
    ensure!(args.l3_cache_schema.is_none() && args.mem_bw_schema.is_none(), "Intel RDT classes are not supported");
    if let Some(path) = &args.resources {
        let text = if path == Path::new("-") { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
        let parse = || anyhow::Ok(serde_json::from_str(&text?)?);
        return parse().with_context(|| format!("cannot read limits from {}", path.display()));
    }
    let limits = json!({
        "memory": {"limit": args.memory, "reservation": args.memory_reservation, "swap": args.memory_swap},
        "cpu": {
            "shares": args.cpu_share,
            "quota": args.cpu_quota,
            "period": args.cpu_period,
            "realtimeRuntime": args.cpu_rt_runtime,
            "realtimePeriod": args.cpu_rt_period,
            "cpus": args.cpuset_cpus,
            "mems": args.cpuset_mems,
        },
        "pids": args.pids_limit.map(|limit| json!({"limit": limit})),
        "blockIO": args.blkio_weight.map(|weight| json!({"weight": weight})),
    });
    serde_json::from_value(limits).context("a limit is out of range")
}
