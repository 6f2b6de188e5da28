//! Work that never leaves the box, under runc and under agent-box.

use anyhow::Result;
use lab::{Engine, Runtime};

use crate::goals::Scores;
use crate::{Args, Row, table};

const ROWS: [(Row, &str, &str); 3] = [
    (Row::Compile, "compile", "ms to compile 40 C files"),
    (Row::Forks, "forks", "ms for a script of 3,000 programs"),
    (Row::Loopback, "loopback", "ms for 50,000 loopback echoes"),
];

pub fn report(args: &Args, row: Row) -> Result<Scores> {
    let (_, job, label) = ROWS.into_iter().find(|it| it.0 == row).expect("the row is a job");
    let test_box = crate::proxy::bench_box();
    table::header(&["runc".into(), "agent-box".into()]);
    // The stock image has no compiler, so this machine's is mounted where it finds its own parts.
    let flags = ["--user=1000", "--volume=/usr:/machine/usr:ro"];
    let measure = |runtime: &Runtime| {
        let command = ["python3", "-c", include_str!("../scripts/work.py"), job];
        Ok(Engine::Docker.run(*runtime, &flags, &command).ok().parse()?)
    };
    let medians = table::row(label, 0, table::alternate(&[Runtime::Runc, (&test_box).into()], args.rounds, measure)?);
    Ok(vec![medians[1] / medians[0]])
}
