//! What differs when the engine is a user's.

use lab::{Engine, Runtime, TestBox};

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
