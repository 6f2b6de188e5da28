//! `-it`: a terminal with its size, resizing, typing and Ctrl-C.

use std::process::Command;

use lab::{Run, command};
use serde_json::json;

use super::lifecycle::{on_both_runtimes, start};
use super::{IDLE, as_under_runc};

pub const SHELL: &[&str] = &["sh", "-c", "SHELL"];

/// Returns what the terminal showed.
#[track_caller]
pub fn converse(client: Command) -> String {
    let mut driver = command("python3", &["-c", include_str!("terminal.py")]);
    driver.arg(client.get_program()).args(client.get_args());
    driver.envs(client.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = driver.run();
    assert_eq!(output.ok(), "5");
    output.stderr
}

#[test]
fn run_and_exec_under_an_engine() {
    as_under_runc(|engine, runtime| {
        converse(engine.stock_image().command(runtime, &["-it"], SHELL));
        let container = engine.detach(runtime, &[], IDLE);
        converse(engine.command(&[&["exec", "-it", &container.id], SHELL].concat()));
    });
}

#[test]
fn run_and_exec_with_no_engine() {
    on_both_runtimes(IDLE, |bundle| {
        start(bundle);
        converse(bundle.command(&[&["exec", "-t", &bundle.id], SHELL].concat()));
    });
    on_both_runtimes(&["tty"], |bundle| {
        bundle.edit(|spec| spec["process"]["terminal"] = json!(true));
        let runtime = bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]);
        let mut driver = command("python3", &["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
        assert_eq!(driver.arg(runtime.get_program()).args(runtime.get_args()).run().ok(), "/dev/pts/0");
    });
}
