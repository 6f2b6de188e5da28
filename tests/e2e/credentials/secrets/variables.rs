//! `env://`.

use std::fs;

use lab::{Bundle, Container, Engine, Image, Run, TestBox, agent_box, command};
use serde_json::json;

use super::{IDLE, POLICY, box_with, credential, in_memory, made_up, pid_of, sent};

/// Starts an idle container, with the variable passed as a CI job passes it.
fn start(engine: Engine, choice: &[&str], name: &str, value: &str) -> Container {
    let mut run = engine.command(choice);
    run.args(["-d", "--pull=never", "-e", name, "-e", "KEPT=yes", Image::STOCK]).args(IDLE).env(name, value);
    Container { engine, id: run.run().ok().into() }
}

#[test]
fn a_variable_is_lifted_out_of_every_process_through_both_front_doors() {
    let test_box = box_with("env://CI_KEY_7F3A");
    let annotation = format!("--annotation=io.agent-box.box={}", test_box.name());
    for (engine, choice) in [
        (Engine::Docker, &["run", &format!("--runtime=agent-box-{}", test_box.name())][..]),
        (Engine::Docker28, &["run", "--runtime=io.containerd.agent-box.v1", &annotation]),
        (Engine::Podman, &["--runtime=agent-box", &format!("--runtime-flag=box={}", test_box.name()), "run"]),
    ] {
        // Engines write `<` and the newline as escapes, which a parser copies once more.
        let value = format!("<{}", made_up());
        let container = start(engine, choice, "CI_KEY_7F3A", &format!("{value}\n"));
        let first = fs::read_to_string(format!("/proc/{}/environ", container.pid())).unwrap();
        for seen in [&first, container.exec(&["env"]).ok()] {
            assert!(seen.contains("KEPT=yes") && !seen.contains("CI_KEY") && !seen.contains(&value), "{seen}");
        }
        let again = engine.cli(&["exec", "-e", "CI_KEY_7F3A=again", &container.id, "env"]);
        assert!(!again.ok().contains("CI_KEY"), "{again}");
        assert_eq!(sent("KEY", |command| container.exec(command)), value);
        assert_eq!(in_memory(pid_of(&container.id, "netfence"), &[&value]), [""; 0], "{engine:?}");
        assert_eq!(in_memory(pid_of(&container.id, "supervisor"), &[&value]), [&value], "{engine:?}");
        // What the docs say that the engine keeps.
        assert!(container.inspect(".Config.Env").contains(&value));
    }
}

#[test]
fn neither_the_state_nor_a_waiting_process_keeps_a_value() {
    let (test_box, value) = (TestBox::new(POLICY).config(&credential("SAME", "env://SAME")), made_up());
    let bundle = Bundle::new(&test_box, IDLE);
    bundle.edit(|spec| {
        let (given, copied) = (format!("SAME={value}"), format!("COPY={value}"));
        spec["process"]["env"].as_array_mut().unwrap().push(json!(given));
        spec["hooks"] = json!({ "poststop": [{ "path": "/bin/true", "env": [given, copied, "KEPT=yes"] }] });
    });
    bundle.command(&["create", "--bundle", &bundle.dir, &bundle.id]).env("SAME", &value).env("COPY", &value).run().ok();
    let grep = |text| command("grep", &["-rlF", "-D", "skip", text, &bundle.root, "/run/agent-box"]).run().stdout;
    assert_eq!((grep(&value), grep("KEPT=yes").is_empty()), (String::new(), false));
    for part in ["workload", "netfence"] {
        assert_eq!(in_memory(pid_of(&bundle.id, part), &[&value]), [""; 0], "{part}");
    }
    bundle.call("start").ok();
    assert!(bundle.command(&["exec", &bundle.id, "printenv", "SAME"]).run().ok().starts_with("agentbox"));
}

#[test]
fn a_variable_that_is_missing_or_empty_stops_the_start_by_name() {
    let test_box = box_with("env://CI_KEY");
    Engine::Docker.run(&test_box, &[], &["true"]).fails_with("env://CI_KEY: the container was not given it");
    Engine::Docker.run(&test_box, &["-e", "CI_KEY="], &["true"]).fails_with("env://CI_KEY: it is empty");
}

#[test]
fn init_names_variables_that_no_image_can_know() {
    let names = [(); 2].map(|()| {
        let test_box = TestBox::unwritten();
        let said = agent_box(&["init", test_box.name(), "slack", "--from-env"]).ok().to_owned();
        let config = fs::read_to_string(test_box.dir().join("box.toml")).unwrap();
        let name = config.split_once("env://").unwrap().1.split('"').next().unwrap().to_owned();
        assert!(
            said.contains(&format!("export {name}=\"$SLACK_BOT_TOKEN\"")) && !said.contains("secret set"),
            "{said}"
        );
        let output = Engine::Docker.run(&test_box, &["-e", &format!("{name}={}", made_up())], &["env"]);
        assert!(output.ok().contains("SLACK_BOT_TOKEN=xoxb-") && !output.ok().contains("made-up"), "{output}");
        name
    });
    assert!(names[0] != names[1] && names.iter().all(|name| name.len() == "SLACK_".len() + 12), "{names:?}");
}
