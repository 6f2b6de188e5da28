//! The main job through the shim, and who chooses the box.

use std::fs;

use lab::{Run, TestBox, mock, unique};

use super::ctr::Ctr;
use super::{MAIN_JOB, POLICY};

#[test]
fn the_key_is_added_to_an_allowed_request_and_another_is_denied() {
    for ctr in Ctr::ours() {
        let test_box = TestBox::new(POLICY).api_credential();
        let flags = ["--net-host", &format!("--annotation=io.agent-box.box={}", test_box.name())];
        let output = ctr.sh(&flags, &format!("{MAIN_JOB}; env >&2"));
        assert_eq!(output.ok(), "authorized 403");
        assert!(output.stderr.contains("API_KEY=") && !output.stderr.contains(mock::API_KEY), "{output}");
        assert!(test_box.journal().iter().any(|record| record.contains("other.example.test")));
        assert_eq!(ctr.detach(&flags, "exec sleep infinity").exec(&[], MAIN_JOB).run().ok(), "authorized 403");
    }
}

#[test]
fn a_runtime_option_wins_over_the_annotation_and_a_mistyped_one_is_refused() {
    let [chosen, other] =
        ["chosen", "other"].map(|mark| TestBox::new(POLICY).config(&format!("[agent.env]\nMARK = '{mark}'")));
    let path = format!("/tmp/{}.toml", unique("options"));
    let flags = [&*format!("--runtime-config-path={path}"), &format!("--annotation=io.agent-box.box={}", other.name())];
    for ctr in Ctr::ours() {
        fs::write(&path, format!("\u{feff}Box = '{}'\r\n", chosen.name())).unwrap();
        assert_eq!(ctr.sh(&flags, "echo $MARK").ok(), "chosen");
        fs::write(&path, "Bx = 'a'").unwrap();
        ctr.sh(&flags, "true").fails_with("unknown field `Bx`");
    }
}

#[test]
fn an_images_label_does_not_choose_the_box() {
    for ctr in Ctr::ours() {
        let task = ctr.detach(&[], "true");
        assert!(ctr.call(&["containers", "info", &task.id]).ok().contains("chosen-by-the-image"));
        ctr.sh(&["--annotation=io.agent-box.box=chosen-by-the-image"], "true").fails_with("chosen-by-the-image");
        // nerdctl turns an image's label into an annotation if its name contains `nerdctl/`.
        let passed_on = ["nerdctl/io.agent-box.box", "io.agent-box.box.nerdctl/"];
        let flags = passed_on.map(|name| format!("--annotation={name}=chosen-by-the-image"));
        ctr.sh(&[&flags[0], &flags[1]], "true").ok();
    }
}
