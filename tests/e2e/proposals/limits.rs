//! What an agent cannot do at `policy.local`.

use lab::{Engine, wait_until};
use serde_json::json;

use super::{POLICY, Scene, asking_for, parse, request};

#[test]
fn a_proposal_only_adds_rules_is_bounded_and_stays_text() {
    let own = "  own: { binaries: [{ path: '/**' }], endpoints: [{ host: policy.local, ports: [80, 443, 7000] }] }\n";
    let policy = format!("{POLICY}{own}");
    let scene = Scene::new(Engine::Podman, &policy);
    let page = scene.curl(&["http://policy.local"]);
    assert!(scene.curl(&["https://policy.local"]).contains("that name is the box's own"));
    scene.container.exec(&["curl", "-sS", "http://policy.local:7000"]).fails_with("(7)");
    assert!(!scene.logs().contains("allowed"), "{}", scene.logs());

    let api = |key: &str, value| asking_for(json!({ "host": "api.example.test", "port": 443, key: value })).to_string();
    let good = request("GET", "other", "/docs").to_string();
    let refused = [
        ("version: 1".into(), "not the JSON"),
        (good.replace("addRule", "removeRule"), "unknown variant"),
        (good.replace(r#""intent_summary""#, r#""process":{},"intent_summary""#), "unknown field"),
        (good.replace(r#""intent_summary""#, r#""status":"approved","intent_summary""#), "unknown field"),
        (good.replace(r#""api""#, r#""a: b\nprocess""#), "`ruleName` takes"),
        (good.replace("the task needs it", ""), "say why"),
        (good.replace("the task needs it", &"x".repeat(60_000)), "over 4096 bytes"),
        (api("acess", json!("full")), "unknown key"),
        // An endpoint with request rules outranks a tunnel.
        (api("tls", json!("skip")), "adds nothing"),
        (request("GET", "api", "/docs").to_string(), "adds nothing"),
        (request("GET", "api", "/admin").to_string(), "adds nothing"),
        (
            asking_for(
                json!({ "host": "other.example.test", "port": 443, "access": "read-only", "enforcement": "audit" }),
            )
            .to_string(),
            "may not weaken",
        ),
    ];
    for (body, why) in &refused {
        let answer = scene.post(body);
        assert!(answer["rejection_reason"].as_str().is_some_and(|reason| reason.contains(why)), "{why}: {answer}");
    }

    // The page's own example, as a shell would send it.
    let example = scene.propose(&parse(page.split_once("-d '").unwrap().1.split_once('\'').unwrap().0));
    let mut hostile = request("GET", "other", "/docs");
    let text = "\u{1b}[2J\nproposal 0 of box\u{202e}\"\nprocess: {run_as_user: root}";
    hostile["intent_summary"] = text.into();
    hostile["operations"][0]["addRule"]["rule"]["name"] = text.into();
    let id = scene.post(&format!("\u{feff}{hostile}\r\n"))["id"].as_str().unwrap().to_owned();
    for (method, path) in [("POST", format!("{id}/approve")), ("PUT", id.clone())] {
        assert_eq!(scene.status(method, &format!("http://policy.local/v1/proposals/{path}")), "404");
    }
    let shown = scene.operator(&["proposals", scene.test_box.name()]);
    assert_eq!(shown.ok().lines().filter(|line| !line.is_empty() && !line.starts_with("  ")).count(), 2, "{shown}");
    scene.operator(&["approve", &scene.ticket(&id, "for_file"), "--file"]).ok();
    for output in [shown.stdout, scene.logs(), scene.file()] {
        assert!(!output.contains(['\u{1b}', '\u{202e}']) && !output.contains("\nprocess"), "{output}");
    }
    assert!(scene.file().starts_with(&policy));
    assert_eq!(scene.get(&format!("proposals/{example}"))["status"], "pending");

    let flood = |body: &str, count: usize| {
        let urls = format!("http://policy.local/v1/proposals?[1-{count}]");
        scene.curl(&["--no-progress-meter", "--parallel", "--parallel-immediate", "--data-raw", body, &urls])
    };
    let answers = flood(&request("GET", "other", "/more").to_string(), 33);
    assert_eq!([r#""pending""#, "32 proposals are open"].map(|said| answers.matches(said).count()), [31, 2]);
    let made = refused.len() + 2 + 33;
    assert_eq!(flood("{}", 260 - made).matches("has made its 256 proposals").count(), 4);
    let recorded =
        || scene.logs().lines().filter(|it| it.contains("asked   proposal") || it.contains("refused proposal")).count();
    wait_until("a record of each, and one of the limit", || recorded() == 257);
}
