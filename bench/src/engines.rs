//! The time that a user waits for an engine's command, under runc and under agent-box.

use std::process::Command;

use anyhow::Result;
use lab::{Bundle, Engine, Runtime};

use crate::start::{RUNS_A_ROUND, time};
use crate::{Args, Row, table};

const ROWS: [(Row, &str); 4] = [
    (Row::DockerRun, "ms for docker run"),
    (Row::DockerExec, "ms for docker exec"),
    (Row::PodmanRun, "ms for podman run"),
    (Row::CtrRun, "ms for ctr run"),
];

pub fn report(args: &Args) -> Result<()> {
    let rows: Vec<_> = ROWS.into_iter().filter(|(row, _)| args.wants(*row)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let test_box = crate::proxy::bench_box();
    let legs = &[Runtime::Runc, (&test_box).into()][..if args.baselines { 1 } else { 2 }];
    table::header(&["runc".into(), "agent-box".into()][..legs.len()]);
    for (row, label) in rows {
        let commands: Vec<_> = legs.iter().map(|runtime| prepare(row, *runtime)).collect();
        let measure = |rounds| table::alternate(&commands, rounds, |command| time(command()));
        // Once unmeasured, to fill the caches.
        measure(1)?;
        table::row(label, 1, measure(args.rounds * RUNS_A_ROUND)?);
    }
    Ok(())
}

/// Gives the command to time, which runs `/bin/true` and leaves nothing behind.
fn prepare(row: Row, runtime: Runtime<'_>) -> Box<dyn Fn() -> Command + '_> {
    match row {
        Row::DockerExec => {
            let container = Engine::Docker.detach(runtime, &[], &["sleep", "infinity"]);
            Box::new(move || {
                let container = &container;
                container.engine.command(&["exec", &container.id, "/bin/true"])
            })
        }
        Row::CtrRun => {
            // Docker brings its containerd up.
            Engine::Docker.cli(&["version"]).ok();
            let files = Bundle::new(Runtime::Runc, &[]);
            Box::new(move || {
                let files = &files;
                let mut ctr = Engine::Docker.program("ctr", &["--address", Engine::Docker.containerd_socket()]);
                // The default CPU weight takes a controller that a lab may lack.
                ctr.args(["run", "--rm", "--seccomp", "--cpu-shares=0", "--rootfs"]);
                if let Runtime::Box(name) = runtime {
                    ctr.args([
                        "--runtime=io.containerd.agent-box.v1",
                        &format!("--annotation=io.agent-box.box={name}"),
                    ]);
                }
                ctr.args([&format!("{}/rootfs", files.dir), &lab::unique("true"), "/bin/true"]);
                ctr
            })
        }
        _ => {
            let engine = if row == Row::PodmanRun { Engine::Podman } else { Engine::Docker };
            Box::new(move || engine.stock_image().command(runtime, &[], &["/bin/true"]))
        }
    }
}
