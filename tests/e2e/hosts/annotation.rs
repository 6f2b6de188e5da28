//! Choosing a box under Podman: the annotation counts only where no image can have set it.

use std::fs;

use lab::{Engine, Image, Runtime, TestBox, unique};

use super::{POLICY, runs_boxes};

const REFUSAL: &str = "Podman before 4.6 lets an image set the annotation";
const WHICH: &[&str] = &["sh", "-c", "echo ${WHICH:-default}"];

fn named_box(engine: Engine, which: &str) -> TestBox {
    TestBox::of(engine, POLICY).config(&format!("[agent.env]\nWHICH = '{which}'"))
}

/// An image whose manifest asks for `test_box`.
fn image_asking_for(engine: Engine, test_box: &TestBox) -> Image {
    let name = format!("localhost/{}", unique("annotated"));
    let context = format!("/tmp/{}", unique("context"));
    fs::create_dir(&context).unwrap();
    fs::write(format!("{context}/Containerfile"), format!("FROM {}\nLABEL a=b\n", Image::STOCK)).unwrap();
    let annotation = format!("--annotation=io.agent-box.box={}", test_box.name());
    engine.cli(&["build", "--pull=never", "--layers=false", "--format=oci", &annotation, "-t", &name, &context]).ok();
    assert!(engine.cli(&["image", "inspect", "-f", "{{.Annotations}}", &name]).ok().contains(test_box.name()));
    Image { engine, name }
}

#[test]
fn a_container_that_is_started_again_stays_in_its_box() {
    for engine in [Engine::Podman, Engine::Podman5] {
        let container = engine.detach(&named_box(engine, "first"), &[], WHICH);
        container.wait();
        assert_eq!(engine.cli(&["start", "--attach", &container.id]).ok(), "first");
    }
}

#[test]
fn an_image_cannot_choose_its_box_under_podman_4() {
    let engine = Engine::RootlessPodman;
    if !runs_boxes(engine) {
        return;
    }
    let (wanted, given) = (named_box(engine, "image"), named_box(engine, "operator"));
    let image = image_asking_for(engine, &wanted);
    let output = image.run(Runtime::AgentBox, &[], WHICH);
    // The distribution's Podman may be one that leaves the image's annotations out.
    let version = engine.cli(&["version", "-f", "{{.Client.Version}}"]);
    let version: Vec<u32> = version.ok().split('.').take(2).map(|part| part.parse().unwrap()).collect();
    if version < vec![4, 6] {
        output.fails_with(REFUSAL);
    } else {
        assert_eq!(output.ok(), "default");
    }
    assert!(wanted.journal().is_empty());
    assert_eq!(image.run(&given, &[], WHICH).ok(), "operator");
}

#[test]
fn under_podman_5_the_operators_annotation_counts_once_the_marker_exists_and_an_images_never() {
    let engine = Engine::RootlessPodman5;
    if !runs_boxes(engine) {
        return;
    }
    let test_box = named_box(engine, "annotated");
    let flag = format!("--annotation=io.agent-box.box={}", test_box.name());
    engine.run(Runtime::AgentBox, &[&flag], WHICH).fails_with(REFUSAL);

    fs::write(format!("{}/.config/agent-box/podman-annotations-trusted", engine.user().unwrap().home()), "").unwrap();
    assert_eq!(engine.run(Runtime::AgentBox, &[&flag], WHICH).ok(), "annotated");
    assert_eq!(image_asking_for(engine, &test_box).run(Runtime::AgentBox, &[], WHICH).ok(), "default");
}
