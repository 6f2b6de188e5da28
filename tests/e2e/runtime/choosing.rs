//! The operator chooses the box, and nothing in an image does.

use lab::{Bundle, Engine, Run, Runtime, TestBox};
use serde_json::json;

use super::{POLICY, api_box};

const STATUS: &str = "curl -s -o /dev/null -w '%{http_code}' https://api.example.test/";

fn named_box() -> TestBox {
    let test_box = TestBox::new(POLICY);
    let name = format!("[agent.env]\nCHOSEN = '{}'", test_box.name());
    test_box.config(&name)
}

#[test]
fn with_no_choice_and_no_default_box_everything_is_denied() {
    // The demo writes a default box, but in a lab of its own.
    for engine in Engine::ALL {
        assert_eq!(engine.sh(Runtime::AgentBox, STATUS).ok(), "403");
    }
}

#[test]
fn an_unknown_or_malformed_name_is_an_error() {
    let unwritten = TestBox::unwritten();
    for engine in Engine::ALL {
        engine.run(&unwritten, &[], &["true"]).fails_with(&format!("there is no box named {}", unwritten.name()));
    }
    Engine::Docker28.run(Runtime::Box("../secrets"), &[], &["true"]).fails_with("is not a box's name");
}

#[test]
fn the_argument_wins_over_the_annotation() {
    let (argument, annotated) = (named_box(), named_box());
    let bundle = Bundle::new(&argument, &["printenv", "CHOSEN"]);
    bundle.edit(|spec| spec["annotations"] = json!({"io.agent-box.box": annotated.name()}));
    assert_eq!(bundle.call("run").ok(), argument.name());
    let mut without =
        lab::command(&bundle.program, &["--root", &bundle.root, "run", "--bundle", &bundle.dir, &bundle.id]);
    assert_eq!(without.run().ok(), annotated.name());
}

#[test]
fn an_images_labels_and_variables_choose_nothing() {
    let wide = named_box();
    let name = wide.name();
    for engine in Engine::ALL {
        let image = engine.image(&[&format!("LABEL io.agent-box.box={name}"), &format!("ENV AGENT_BOX={name}")]);
        assert_eq!(image.run(Runtime::AgentBox, &[], &["sh", "-c", &format!("printenv CHOSEN; {STATUS}")]).ok(), "403");
    }
}

#[test]
fn an_images_variables_do_not_displace_the_placeholder_or_the_trust() {
    for engine in Engine::ALL {
        let image = engine.image(&["ENV API_KEY=mine", "ENV CURL_CA_BUNDLE=/nowhere"]);
        assert_eq!(image.run(&api_box(), &[], &["sh", "-c", super::AUTHORIZE]).ok(), "authorized");
    }
}

#[test]
fn under_podman_the_annotation_does_not_count_until_install_has_vouched_for_it() {
    let annotation = format!("--annotation=io.agent-box.box={}", named_box().name());
    Engine::Podman.run(Runtime::AgentBox, &[&annotation], &["true"]).fails_with("--runtime-flag box=NAME");
}
