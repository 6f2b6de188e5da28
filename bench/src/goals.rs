//! What agent-box must reach and what it aims for, beside what was measured.

use crate::{Row, table};

/// A figure for each of a row's goals, in their order here.
pub type Scores = Vec<f64>;

/// The row, the work, what it is a ratio to or else its unit, the must and the aim.
type Goal = (Row, &'static str, &'static str, f64, f64);

const GOALS: [Goal; 22] = [
    (Row::Requests, "requests/s, 32 kept connections", "÷ nginx", 0.75, 1.0),
    (Row::Http2, "requests/s, HTTP/2", "÷ nginx", 0.75, 1.0),
    (Row::Connections, "new TLS connections/s", "÷ nginx", 0.8, 1.0),
    (Row::Latency, "latency added, median", "÷ what nginx adds", 1.3, 1.0),
    (Row::Latency, "latency added, p99", "÷ what nginx adds", 1.3, 1.0),
    (Row::LoneLatency, "the same after a pause, median", "÷ what nginx adds", 1.3, 1.0),
    (Row::LoneLatency, "the same after a pause, p99", "÷ what nginx adds", 1.3, 1.0),
    (Row::Download, "download, inspected", "÷ nginx", 1.0, 1.25),
    (Row::Upload, "upload, inspected", "÷ nginx", 1.0, 1.25),
    (Row::Tunnel, "download, tunnelled", "÷ direct", 0.75, 0.9),
    (Row::Run, "time for `run` of `/bin/true`", "÷ runc 1.4", 0.8, 0.5),
    (Row::DockerRun, "time for `docker run`", "÷ runc", 1.05, 0.9),
    (Row::DockerExec, "time for `docker exec`", "÷ runc", 1.05, 0.9),
    (Row::PodmanRun, "time for `podman run`", "÷ runc", 1.05, 0.9),
    (Row::CtrRun, "time for `ctr run`", "÷ runc", 1.05, 0.9),
    (Row::Compile, "time for a compile", "÷ runc", 1.1, 1.02),
    (Row::Forks, "time for a fork-heavy script", "÷ runc", 1.1, 1.02),
    (Row::Loopback, "time for loopback traffic", "÷ runc", 1.1, 1.02),
    (Row::Idle, "idle memory a box", "MB", 10.0, 5.0),
    (Row::Idle, "the same with containerd's shim", "MB", 10.0, 5.0),
    (Row::Idle, "idle CPU a box", "%", 0.1, 0.02),
    (Row::Idle, "the same with containerd's shim", "%", 0.1, 0.02),
];

pub fn has(row: Row) -> bool {
    GOALS.iter().any(|goal| goal.0 == row)
}

/// A row that failed has no scores.
pub fn print(results: &[(Row, Option<Scores>)]) {
    if results.iter().any(|(row, _)| has(*row)) {
        table::columns(&["unit", "must", "aim", "measured", "reaches"].map(String::from));
    }
    for (row, scores) in results {
        for (index, &(_, work, unit, must, aim)) in GOALS.iter().filter(|goal| goal.0 == *row).enumerate() {
            let score = scores.as_ref().map_or(f64::NAN, |scores| scores[index]);
            // The aim lies on the better side of the must.
            let reaches = |goal| if aim > must { score >= goal } else { score <= goal };
            let verdict = [(aim, "the aim"), (must, "the must")].into_iter().find(|(goal, _)| reaches(*goal));
            let figure = table::figure(score, if unit == "%" { 3 } else { 2 });
            let verdict = verdict.map_or("**neither**", |(_, name)| name);
            table::line(work, &[unit.into(), must.to_string(), aim.to_string(), figure, verdict.into()]);
        }
    }
}
