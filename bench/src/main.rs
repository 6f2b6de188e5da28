//! `make bench`: agent-box beside nginx and runc, in one run, inside the lab.

mod credentials;
mod decide;
mod engines;
mod export;
mod jobs;
mod nginx;
mod prove;
mod prove_policies;
mod proxy;
mod report;
mod start;
mod table;
mod work;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};

/// Measures agent-box beside nginx and runc.
#[derive(Parser)]
struct Args {
    /// What to measure [default: everything]
    rows: Vec<Row>,
    /// How many samples each median is taken from; ten times as many for `run` and the engines' commands.
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    rounds: usize,
    /// How long one sample of HTTPS load or of events lasts.
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// How many decisions `report` reads. Each takes about 4 KB of the lab's memory.
    #[arg(long, default_value_t = 1_000_000)]
    decisions: usize,
    /// Leave agent-box out.
    #[arg(long)]
    baselines: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    Requests,
    Latency,
    Connections,
    Download,
    Http2,
    Credentials,
    Export,
    Events,
    Clone,
    Install,
    Compile,
    Forks,
    Loopback,
    Decide,
    Report,
    Prove,
    Run,
    DockerRun,
    DockerExec,
    PodmanRun,
    CtrRun,
}

impl Args {
    fn wants(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    lab::require_lab();
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cores = std::thread::available_parallelism()?;
    let cgroup = if lab::is_cgroup_v2() { 2 } else { 1 };
    let profile = if cfg!(debug_assertions) { "an unoptimised" } else { "a release" };
    println!("Linux {}, {cores} cores, cgroup v{cgroup}, {profile} build.", kernel.trim());
    println!("Medians of {} alternating rounds. Each ratio is of the last one measured.", args.rounds);
    proxy::report(&args)?;
    jobs::report(&args)?;
    work::report(&args)?;
    if args.wants(Row::Decide) {
        decide::report(&args)?;
    }
    if args.wants(Row::Report) {
        report::report(&args)?;
    }
    if args.wants(Row::Prove) {
        prove::report(&args)?;
    }
    if args.wants(Row::Run) {
        start::report(&args)?;
    }
    engines::report(&args)
}
