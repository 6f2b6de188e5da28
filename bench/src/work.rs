//! Work that never leaves the box, under runc and under agent-box.

use anyhow::Result;
use lab::{Engine, Runtime};

use crate::{Args, Row, table};

const ROWS: [(Row, &str, &str); 3] = [
    (Row::Compile, "compile", "ms to compile 40 C files"),
    (Row::Forks, "forks", "ms for a script of 3,000 programs"),
    (Row::Loopback, "loopback", "ms for 50,000 loopback echoes"),
];

pub fn report(args: &Args) -> Result<()> {
    let rows: Vec<_> = ROWS.into_iter().filter(|(row, ..)| args.wants(*row)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let test_box = crate::proxy::bench_box();
    let legs = &[Runtime::Runc, (&test_box).into()][..if args.baselines { 1 } else { 2 }];
    table::header(&["runc".into(), "agent-box".into()][..legs.len()]);
    // The stock image has no compiler, so this machine's is mounted where it finds its own parts.
    let flags = ["--user=1000", "--volume=/usr:/machine/usr:ro"];
    for (_, job, label) in rows {
        let measure = |runtime: &Runtime| {
            let command = ["python3", "-c", include_str!("../scripts/work.py"), job];
            Ok(Engine::Docker.run(*runtime, &flags, &command).ok().parse()?)
        };
        table::row(label, 0, table::alternate(legs, args.rounds, measure)?);
    }
    Ok(())
}
