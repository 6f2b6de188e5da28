//! `make bench`: agent-box beside nginx, runc and other rivals, in one run, inside the lab.

mod chores;
mod commands;
mod credentials;
mod decide;
mod engines;
mod export;
mod goals;
mod grpc;
mod idle;
mod jobs;
mod nginx;
mod protocols;
mod prove;
mod prove_policies;
mod proxy;
mod report;
mod rivals;
mod sink;
mod start;
mod table;
mod work;

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use lab::Run;

use goals::Scores;

/// Begins the line in which a row's process hands over its scores.
const SCORES: &str = "scores: ";

/// Measures agent-box beside nginx and runc, and prints Markdown. Exits 1 if a row could not be measured.
#[derive(Parser)]
struct Args {
    /// What to measure [default: the rows that have a goal]
    rows: Vec<Row>,
    /// Measure every row.
    #[arg(long, conflicts_with = "rows")]
    all: bool,
    /// How many samples each median is taken from; ten times as many for `run`, and five for the engines' commands.
    #[arg(long, default_value_t = 5, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    rounds: usize,
    /// How long one sample of HTTPS load or of events lasts. Idle boxes are watched ten times as long.
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
    /// How many decisions `report` reads. Each takes about 4 KB of the lab's memory.
    #[arg(long, default_value_t = 1_000_000)]
    decisions: usize,
    /// OpenShell's `openshell-sandbox`, to measure beside the proxies.
    #[arg(long, value_name = "FILE", requires = "openshell_rules")]
    openshell: Option<PathBuf>,
    /// The `sandbox-policy.rego` of its source.
    #[arg(long, value_name = "FILE")]
    openshell_rules: Option<PathBuf>,
    /// Measure this row, in this process.
    #[arg(long, hide = true)]
    only: Option<Row>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    Requests,
    Http2,
    Connections,
    Latency,
    LoneLatency,
    Download,
    Upload,
    Tunnel,
    Run,
    DockerRun,
    DockerExec,
    PodmanRun,
    CtrRun,
    Compile,
    Forks,
    Loopback,
    Idle,
    Credentials,
    Export,
    Protocols,
    Events,
    Clone,
    Install,
    Decide,
    Report,
    Prove,
    Commands,
}

impl Row {
    fn measure(self, args: &Args) -> Result<Scores> {
        use Row::*;
        let without_goal = match self {
            Requests | Http2 | Connections | Latency | LoneLatency | Download | Upload => {
                return proxy::report(args, self);
            }
            Tunnel => return proxy::report_tunnel(args),
            Run => return start::report(args),
            DockerRun | DockerExec | PodmanRun | CtrRun => return engines::report(args, self),
            Compile | Forks | Loopback => return work::report(args, self),
            Idle => return idle::report(args),
            Credentials => credentials::report(args),
            Export => export::report(args),
            Protocols => protocols::report(args),
            Events | Clone | Install => jobs::report(args, self),
            Decide => decide::report(args),
            Report => report::report(args),
            Prove => prove::report(args),
            Commands => commands::report(args).and_then(|()| chores::report(args)),
        };
        without_goal.map(|()| Scores::new())
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no row is hidden").get_name().into()
    }
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    lab::require_lab();
    if let Some(row) = args.only {
        println!("{SCORES}{}", serde_json::to_string(&row.measure(&args)?)?);
        return Ok(ExitCode::SUCCESS);
    }
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cores = std::thread::available_parallelism()?;
    let cgroup = if lab::is_cgroup_v2() { 2 } else { 1 };
    let profile = if cfg!(debug_assertions) { "an unoptimised" } else { "a release" };
    println!("\nLinux {}, {cores} cores, cgroup v{cgroup}, {profile} build.", kernel.trim());
    println!("Medians of {} alternating rounds. Each ratio is of the last one measured.", args.rounds);

    let is_wanted = |row: &Row| args.rows.contains(row) || args.all || (args.rows.is_empty() && goals::has(*row));
    let (start, mut page, mut results) = (Instant::now(), table::Page::default(), Vec::new());
    for row in Row::value_variants().iter().copied().filter(is_wanted) {
        let scores = measure_apart(&args, row, &mut page).inspect_err(|error| {
            page.print(&format!("\n`{}` failed: {error:#}", row.name()));
            lab::command("sh", &["-c", "docker ps -aq | xargs -r docker rm -f"]).run();
        });
        results.push((row, scores.ok()));
    }
    goals::print(&results);
    println!("\nThat took {} s.", start.elapsed().as_secs());
    Ok(if results.iter().all(|(_, scores)| scores.is_some()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// In a process of its own, since the lab's library panics at a failure, and a row may hang.
fn measure_apart(args: &Args, row: Row, page: &mut table::Page) -> Result<Scores> {
    let patience = args.rounds as f64 * args.seconds.max(1.0) * if goals::has(row) { 30.0 } else { 120.0 } + 30.0;
    let mut child = Command::new("timeout");
    child.args(["--kill-after=5", &patience.to_string()]).arg(std::env::current_exe()?);
    child.args(std::env::args_os().skip(1)).args(["--only", &row.name()]);
    let output = child.stderr(Stdio::inherit()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (tables, scores) = printed.split_once(SCORES).unwrap_or((&printed, ""));
    page.print(tables);
    ensure!(output.status.success(), "{}", output.status);
    // JSON has null for what is not a number.
    Ok(serde_json::from_str::<Vec<Option<f64>>>(scores)?.into_iter().map(|score| score.unwrap_or(f64::NAN)).collect())
}
