//! A running box takes up a secret's new value.

use std::fs;
use std::os::unix::fs::symlink;

use lab::paths::AGENT_BOX;
use lab::{Engine, Run, TestBox, agent_box, command, unique, wait_until};

use super::{IDLE, POLICY, box_with, credential, folder, in_memory, made_up, pid_of, put, sent};

fn count(test_box: &TestBox, text: &str) -> usize {
    agent_box(&["logs", test_box.name()]).ok().matches(text).count()
}

#[track_caller]
fn wait_for_record(test_box: &TestBox, text: &str, times: usize) {
    wait_until(&format!("{times} of the record {text:?}"), || count(test_box, text) == times);
}

#[test]
fn files_and_the_store_are_followed_under_the_same_placeholder() {
    let (name, folder, values) = (unique("rotated"), folder(), [(); 6].map(|()| made_up()));
    let store = |value: &str| command(AGENT_BOX, &["secret", "set", &name]).run_with_stdin(value).ok().len();
    store(&values[0]);
    put(&format!("{folder}/first/key"), &values[1]);
    symlink("first", format!("{folder}/data")).unwrap();
    let file = format!("{folder}/data/key");
    let test_box = box_with(&format!("secret://{name}")).config(&credential("FILE", &format!("file://{file}")));
    let container = Engine::Docker.detach(&test_box, &[], IDLE);
    let now = |variable| sent(variable, |command| container.exec(command));
    assert_eq!([now("KEY"), now("FILE")], values[..2]);

    store(&format!("{}\n", values[2]));
    wait_for_record(&test_box, "[credentials.KEY] has a new value", 1);
    // As Kubernetes swaps a volume's files.
    put(&format!("{folder}/second/key"), &format!("\u{feff}{}\r\n", values[3]));
    symlink("second", format!("{folder}/next")).unwrap();
    fs::rename(format!("{folder}/next"), format!("{folder}/data")).unwrap();
    wait_for_record(&test_box, "[credentials.FILE] has a new value", 1);
    assert_eq!([now("KEY"), now("FILE")], values[2..4]);

    store(&values[2]);
    put(&file, &format!("{0}\n{0}\n", values[4]));
    wait_for_record(&test_box, &format!("[credentials.FILE] keeps its value: {file}: it has several lines"), 1);
    assert_eq!(now("FILE"), values[3]);

    assert_eq!(count(&test_box, "[credentials.KEY] has a new value"), 1);
    agent_box(&["secret", "rm", &name]).ok();
    wait_for_record(&test_box, "[credentials.KEY] is no longer sent", 1);
    assert_eq!(now("KEY"), "secret-removed-from-agent-box");
    store(&values[5]);
    wait_for_record(&test_box, "[credentials.KEY] has a new value", 2);
    assert_eq!(now("KEY"), values[5]);

    let values = values.each_ref().map(String::as_str);
    assert_eq!(in_memory(pid_of(&container.id, "keeper"), &values), [""; 0]);
    assert!(!test_box.journal().iter().any(|line| line.contains("made-up")));
}

#[test]
fn a_command_is_run_again_and_its_failure_keeps_the_value() {
    let (program, values) = (format!("{}/get", folder()), [(); 3].map(|()| made_up()));
    let replace = |script: String| {
        lab::install_script(format!("{program}.new"), &script);
        fs::rename(format!("{program}.new"), &program).unwrap();
    };
    replace(format!("echo {}", values[0]));
    let config = credential("KEY", &format!("cmd://{program}")) + "\n[commands]\nrefresh = '200ms'";
    let test_box = TestBox::new(POLICY).config(&config);
    let container = Engine::Podman.detach(&test_box, &[], IDLE);
    let now = || sent("KEY", |command| container.exec(command));
    assert_eq!(now(), values[0]);

    replace(format!("echo >> {program}.runs; echo {}; exit 1", values[1]));
    wait_until("three failures", || fs::read(format!("{program}.runs")).is_ok_and(|runs| runs.len() >= 3));
    assert_eq!((count(&test_box, "keeps its value"), now()), (1, values[0].clone()));

    replace(format!("echo {}", values[2]));
    wait_for_record(&test_box, "has a new value", 1);
    assert_eq!(now(), values[2]);
    assert!(!test_box.journal().iter().any(|line| line.contains("made-up")));
}
