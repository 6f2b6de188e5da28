//! `agent-box policy prove` as a whole process, on pairs of policies that it must search to the end.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::prove_policies::{SHAPES, pair};
use crate::{Args, table};

const SIZES: [usize; 2] = [100, 1_000];
const FILES: [&str; 2] = ["/tmp/candidate.yaml", "/tmp/boundary.yaml"];

pub fn report(args: &Args) -> Result<()> {
    table::header(&SIZES.map(|size| format!("{size} rules")));
    for (name, shape) in SHAPES {
        let samples = table::alternate(&SIZES, args.rounds, |size| {
            FILES.iter().zip(pair(shape, *size)).try_for_each(|(file, text)| std::fs::write(file, text))?;
            let start = Instant::now();
            let output =
                Command::new("agent-box").args(["policy", "prove", FILES[0], "--boundary", FILES[1]]).output()?;
            ensure!(output.status.success(), "{name} is not within: {output:?}");
            Ok(start.elapsed().as_secs_f64() * 1e3)
        })?;
        table::row(&format!("{name}: prove ms"), 1, samples);
    }
    Ok(())
}
