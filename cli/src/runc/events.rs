//! `events`: a container's resource use and out-of-memory kills, one JSON object a line, in runc's format.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use libcgroups::stats::{MemoryData, Stats};
use serde_json::{Value, json};
use shim::Runtime;

/// How often the count of out-of-memory kills is read.
const OOM_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The time between figures, such as 5s or 200ms
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    interval: Duration,
    /// Print the figures once, and exit
    #[arg(long)]
    stats: bool,
    container_id: String,
}

pub fn run(runtime: &Runtime, args: &Args) -> Result<()> {
    ensure!(!args.interval.is_zero(), "--interval must be more than zero");
    let container = runtime.container(&args.container_id)?;
    let workload = container.workload().context("container not running")?;
    let print_stats = || -> Result<()> {
        Ok(writeln!(
            io::stdout(),
            "{}",
            json!({"type": "stats", "id": container.id(), "data": describe(&container.stats()?)})
        )?)
    };
    if args.stats {
        return print_stats();
    }
    let counter = container.oom_counter()?;
    let (mut kills, mut next) = (counter.read(), Instant::now() + args.interval);
    loop {
        let ended = shim::has_ended(&workload, OOM_INTERVAL.min(next.saturating_duration_since(Instant::now())));
        let now = counter.read();
        if now > kills {
            writeln!(io::stdout(), "{}", json!({"type": "oom", "id": container.id()}))?;
            kills = now;
        }
        if ended {
            return Ok(());
        }
        if Instant::now() >= next {
            print_stats()?;
            next += args.interval;
        }
    }
}

fn describe(Stats { cpu, memory, pids, .. }: &Stats) -> Value {
    let entry = |data: &MemoryData| json!({"limit": data.limit, "usage": data.usage, "max": data.max_usage, "failcnt": data.fail_count});
    json!({
        "cpu": {
            "usage": {
                "total": cpu.usage.usage_total,
                "percpu": cpu.usage.per_core_usage_total,
                "kernel": cpu.usage.usage_kernel,
                "user": cpu.usage.usage_user,
            },
            "throttling": {
                "periods": cpu.throttling.periods,
                "throttledPeriods": cpu.throttling.throttled_periods,
                "throttledTime": cpu.throttling.throttled_time,
            },
        },
        "memory": {
            "cache": memory.cache,
            "usage": entry(&memory.memory),
            "swap": entry(&memory.memswap),
            "kernel": entry(&memory.kernel),
            "kernelTCP": entry(&memory.kernel_tcp),
            "raw": memory.stats,
        },
        "pids": {"current": pids.current, "limit": pids.limit},
    })
}
