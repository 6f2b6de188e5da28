//! What boxes cost while their workloads sleep, with containerd's shim as a fourth process.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lab::{Bundle, Engine, Run, Runtime};

use crate::engines::{ctr, ctr_run};
use crate::goals::Scores;
use crate::{Args, table};

const BOXES: usize = 50;
/// What their executables are called.
const PROGRAMS: [&str; 2] = ["agent-box", "containerd-shim-agent-box-v1"];
const PARTS: [&str; 3] = ["box-keeper", "box-netfence", "box-supervisor"];
/// For the first checkpoint.
const SETTLE: Duration = Duration::from_secs(3);

/// Containers that sleep, each in a box of its own, until this is dropped.
pub struct Sleepers {
    ids: Vec<String>,
    _files: Bundle,
}

impl Sleepers {
    pub fn start(count: usize) -> Self {
        // Docker brings its containerd up.
        Engine::Docker.cli(&["version"]).ok();
        let files = Bundle::new(Runtime::Runc, &[]);
        let ids: Vec<_> = (0..count).map(|_| lab::unique("idle")).collect();
        for id in &ids {
            ctr_run((&crate::proxy::bench_box()).into(), "--detach", &files)
                .args([id, "/bin/sleep", "infinity"])
                .run()
                .ok();
        }
        Self { ids, _files: files }
    }
}

impl Drop for Sleepers {
    fn drop(&mut self) {
        ctr(&["task", "delete", "--force"]).args(&self.ids).run();
        ctr(&["container", "delete"]).args(&self.ids).run();
    }
}

pub fn report(args: &Args) -> Result<Scores> {
    let _sleepers = Sleepers::start(BOXES);
    sleep(SETTLE);
    let kinds = our_processes()?;
    let total = |of: fn(&Path) -> Result<f64>| -> Result<Vec<f64>> {
        kinds.iter().map(|kind| kind.iter().map(|process| Ok(of(process)? / BOXES as f64)).sum()).collect()
    };
    let (start, before) = (Instant::now(), total(cpu_seconds)?);
    sleep(Duration::from_secs_f64(10.0 * args.seconds));
    let (elapsed, after) = (start.elapsed().as_secs_f64(), total(cpu_seconds)?);
    let cpu = after.iter().zip(before).map(|(after, before)| (after - before) / elapsed * 100.0).collect();

    table::columns(&["keeper", "netfence", "supervisor", "shim"].map(String::from));
    let mut scores = Scores::new();
    for (label, decimals, figures) in [("MB an idle box, PSS", 2, total(megabytes)?), ("% of a core", 4, cpu)] {
        table::line(label, &Vec::from_iter(figures.iter().map(|figure| table::figure(*figure, decimals))));
        scores.extend([figures[..PARTS.len()].iter().sum::<f64>(), figures.iter().sum()]);
    }
    Ok(scores)
}

/// Their folders in `/proc`: those of each part, and then the rest.
fn our_processes() -> Result<[Vec<PathBuf>; 4]> {
    let mut kinds: [Vec<_>; 4] = Default::default();
    for process in fs::read_dir("/proc")?.flatten().map(|entry| entry.path()) {
        if fs::read_link(process.join("exe")).is_ok_and(|exe| PROGRAMS.iter().any(|name| exe.ends_with(name))) {
            let name = fs::read_to_string(process.join("comm"))?;
            kinds[PARTS.iter().position(|part| *part == name.trim()).unwrap_or(PARTS.len())].push(process);
        }
    }
    let counts = kinds.each_ref().map(Vec::len);
    ensure!(counts == [BOXES; 4], "{BOXES} boxes have {counts:?} keepers, netfences, supervisors and shims");
    Ok(kinds)
}

fn megabytes(process: &Path) -> Result<f64> {
    let sizes = fs::read_to_string(process.join("smaps_rollup"))?;
    let kibibytes = sizes.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next());
    Ok(kibibytes.context("no PSS")?.parse::<f64>()? * 1024.0 / 1e6)
}

fn cpu_seconds(process: &Path) -> Result<f64> {
    let of_thread = |thread: fs::DirEntry| {
        let times = fs::read_to_string(thread.path().join("schedstat"))?;
        Ok(times.split(' ').next().context("no CPU time")?.parse::<f64>()? / 1e9)
    };
    fs::read_dir(process.join("task"))?.flatten().map(of_thread).sum()
}
