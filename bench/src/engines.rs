//! The time that a user waits for an engine's command, under runc and under agent-box.

use std::process::Command;

use anyhow::Result;
use lab::{Bundle, Engine, Runtime};

use crate::goals::Scores;
use crate::start::time;
use crate::{Args, Row, table};

const ROWS: [(Row, &str); 4] = [
    (Row::DockerRun, "ms for docker run"),
    (Row::DockerExec, "ms for docker exec"),
    (Row::PodmanRun, "ms for podman run"),
    (Row::CtrRun, "ms for ctr run"),
];

const RUNS_A_ROUND: usize = 5;

pub fn report(args: &Args, row: Row) -> Result<Scores> {
    let (_, label) = ROWS.into_iter().find(|it| it.0 == row).expect("the row is an engine's");
    let test_box = crate::proxy::bench_box();
    table::header(&["runc".into(), "agent-box".into()]);
    let commands = [Runtime::Runc, (&test_box).into()].map(|runtime| prepare(row, runtime));
    let measure = |rounds| table::alternate(&commands, rounds, |command| time(command()));
    // Once unmeasured, to fill the caches.
    measure(1)?;
    let medians = table::row(label, 1, measure(args.rounds * RUNS_A_ROUND)?);
    Ok(vec![medians[1] / medians[0]])
}

pub fn ctr(args: &[&str]) -> Command {
    let mut ctr = Engine::Docker.program("ctr", &["--address", Engine::Docker.containerd_socket()]);
    ctr.args(args);
    ctr
}

/// Up to the container's id. `mode` is `--rm` or `--detach`.
pub fn ctr_run(runtime: Runtime, mode: &str, files: &Bundle) -> Command {
    // The default CPU weight takes a controller that a lab may lack.
    let mut ctr = ctr(&["run", mode, "--seccomp", "--cpu-shares=0", "--rootfs"]);
    if let Runtime::Box(name) = runtime {
        ctr.args(["--runtime=io.containerd.agent-box.v1", &format!("--annotation=io.agent-box.box={name}")]);
    }
    ctr.arg(format!("{}/rootfs", files.dir));
    ctr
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
                let mut ctr = ctr_run(runtime, "--rm", &files);
                ctr.args([&lab::unique("true"), "/bin/true"]);
                ctr
            })
        }
        _ => {
            let engine = if row == Row::PodmanRun { Engine::Podman } else { Engine::Docker };
            Box::new(move || engine.stock_image().command(runtime, &[], &["/bin/true"]))
        }
    }
}
