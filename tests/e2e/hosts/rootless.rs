//! What differs when the engine is a user's.

use lab::mock::API_KEY;
use lab::{Engine, Run, Runtime, TestBox};

use super::{POLICY, runs_boxes};

const ENGINES: [Engine; 2] = [Engine::RootlessPodman, Engine::RootlessPodman5];
const AUTHORIZE: &str = r#"curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth"#;

#[test]
fn other_users_groups_ranges_and_networks_work_as_under_runc() {
    for engine in ENGINES.into_iter().filter(|engine| runs_boxes(*engine)) {
        let test_box = TestBox::of(engine, POLICY).api_credential();
        for flags in [
            &["--user=1234:1234", "--group-add=77", "--network=host"][..],
            &["--userns=keep-id", "--group-add=77", "--network=host"],
            &["--userns=keep-id", "--user=0", "--read-only"],
            &["--uidmap=0:1:65536"],
        ] {
            let plain = engine.run(Runtime::Runc, flags, &["sh", "-c", "id -u; id -G"]);
            let boxed = engine.run(&test_box, flags, &["sh", "-c", &format!("id -u; id -G; {AUTHORIZE}")]);
            assert_eq!(boxed.ok(), format!("{}\nauthorized", plain.ok()), "{boxed}");
        }
    }
}

#[test]
fn a_user_whom_podman_adds_to_the_image_has_a_writable_home() {
    for engine in ENGINES.into_iter().filter(|engine| runs_boxes(*engine)) {
        let script = "touch ~/file && echo ~ && id -un";
        let output = engine.run(&TestBox::of(engine, POLICY), &["--userns=keep-id"], &["sh", "-c", script]);
        assert_eq!(output.ok(), format!("/home/agent\n{}", engine.user().unwrap().name));
    }
}

#[test]
fn the_machines_boxes_are_not_the_users() {
    for engine in ENGINES.into_iter().filter(|engine| runs_boxes(*engine)) {
        let boxes = format!("{}/.config/agent-box/boxes", engine.user().unwrap().home());
        engine.run(&TestBox::new(POLICY), &[], &["true"]).fails_with(&boxes);
    }
}

#[test]
fn a_secret_comes_from_a_variable_or_from_a_program_in_the_users_home() {
    let engine = Engine::RootlessPodman5;
    if runs_boxes(engine) {
        let (user, name) = (engine.user().unwrap(), lab::unique("tool"));
        let script = format!("#!/bin/sh\n[ $HOME = {} ] && echo {API_KEY}\n", user.home());
        let program = format!("{}/.local/bin/{name}", user.home());
        user.command("install", &["-Dm700", "/dev/stdin", &program]).run_with_stdin(&script).ok();
        for source in [&format!("cmd://{name}"), "env://GIVEN"] {
            let credential = format!("secret = '{source}'\nenv = 'API_KEY'\ndestinations = ['api.example.test']");
            let test_box = TestBox::of(engine, POLICY).config(&format!("[credentials.api]\n{credential}"));
            let flags = if source.starts_with("env") { &["-eGIVEN"][..] } else { &[] };
            let mut run = engine.stock_image().command(&test_box, flags, &["sh", "-c", AUTHORIZE]);
            assert_eq!(run.env("GIVEN", API_KEY).run().ok(), "authorized");
        }
    }
}
