//! The workload's stdout and stderr.

use std::io::Read;
use std::process::Stdio;

use lab::{Bundle, Engine, TestBox};

use super::{POLICY, recorded};
use crate::hosts::runs_boxes;
use crate::runtime::terminal::{SHELL, converse};

fn recording(engine: Engine) -> TestBox {
    TestBox::of(engine, POLICY).api_credential().config("[activity]\noutput = true")
}

fn lines(test_box: &TestBox, stream: &str) -> Vec<String> {
    let records = recorded(test_box, "output").into_iter().filter(|record| record["log.iostream"] == stream);
    records.map(|record| record["agent_box.reason"].as_str().unwrap_or_default().into()).collect()
}

fn engines() -> impl Iterator<Item = Engine> {
    [Engine::Docker28, Engine::Podman, Engine::RootlessPodman5].into_iter().filter(|engine| runs_boxes(*engine))
}

#[test]
fn output_is_recorded_only_by_opt_in() {
    let test_box = TestBox::new(POLICY);
    assert_eq!(Engine::Docker28.sh(&test_box, "echo private | tr a-z A-Z").ok(), "PRIVATE");
    assert!(recorded(&test_box, "output").is_empty() && !test_box.journal().concat().contains("PRIVATE"));
}

#[test]
fn the_engine_and_the_journal_get_both_streams_to_the_last_byte() {
    let script = "echo key $API_KEY >/dev/stderr; seq -f %0999g 300; printf unfinished; exit 3";
    let expected: Vec<String> = (1..=300).map(|number| format!("{number:0999}")).chain(["unfinished".into()]).collect();
    for engine in engines() {
        let test_box = recording(engine);
        let output = engine.sh(&test_box, script);
        assert!(output.code == 3 && output.stdout == expected.join("\n"), "{engine:?} {}", output.stderr);
        assert!(output.stderr.contains("key agentbox"), "{}", output.stderr);
        assert!(lines(&test_box, "stdout") == expected);
        assert_eq!(lines(&test_box, "stderr"), ["key <credential api>"]);
    }
}

#[test]
fn a_terminal_is_recorded_and_keeps_its_size_typing_and_signals() {
    for engine in [Engine::Docker28, Engine::Podman] {
        let test_box = recording(engine);
        let shown = converse(engine.stock_image().command(&test_box, &["-it"], SHELL));
        // The shell prints its size at each SIGWINCH, and a client may pass one on before it resizes.
        let seen = Vec::from_iter(lines(&test_box, "stdout").into_iter().skip_while(|line| line == "30 100"));
        assert_eq!(seen[..3], ["ready", "typed", "got typed"], "{engine:?}");
        assert!(seen.iter().any(|line| line == "40 120"), "{seen:?}");
        assert_eq!(seen.concat(), shown[shown.find("ready").unwrap()..].replace(['\r', '\n'], ""), "{engine:?}");
    }
    for engine in engines() {
        let test_box = recording(engine);
        let output =
            engine.run(&test_box, &["-t"], &["sh", "-c", r"head -c 200000 /dev/zero | tr '\0' x; printf '\377\n'"]);
        assert!(output.stdout == "x".repeat(200_000) + "\u{fffd}\r\n", "{engine:?} {}", output.stdout.len());
        assert_eq!(lines(&test_box, "stdout").concat().len(), 200_000 + '\u{fffd}'.len_utf8());
    }
}

#[test]
fn a_reader_that_leaves_or_stalls_does_not_keep_the_workload() {
    let test_box = recording(Engine::Docker28);
    for leaves in [true, false] {
        let bundle = Bundle::new(&test_box, &["sh", "-c", "yes $(printf %0999d 0); exit 7"]);
        let mut run = bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]);
        let mut child = run.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
        if leaves {
            child.stdout = None;
        } else {
            lab::Run::run(&mut bundle.command(&["kill", &bundle.id, "KILL"])).ok();
        }
        let status = lab::wait_for("the workload's end", || child.try_wait().unwrap());
        assert_eq!(status.code(), Some(if leaves { 7 } else { 137 }));
    }
}
