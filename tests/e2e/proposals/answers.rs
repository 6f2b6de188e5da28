//! From a denial to the retry.

use lab::{Engine, wait_until};
use serde_json::json;

use super::{POLICY, Scene, request};

const OTHER: &str = "https://other.example.test/docs";

#[test]
fn a_denials_ready_proposal_is_approved_for_the_run_and_then_to_the_file() {
    for engine in [Engine::Docker28, Engine::RootlessPodman].into_iter().filter(|it| crate::hosts::runs_boxes(*it)) {
        let scene = Scene::new(engine, POLICY);
        let name = scene.test_box.name();
        assert!(scene.curl(&[OTHER]).contains("To ask for it, see http://policy.local"));
        assert!(!scene.curl(&["https://api.example.test/admin"]).contains("policy.local"));
        assert_eq!(scene.curl(&["http://policy.local/v1/policy/current"]), POLICY.trim());
        let denials = scene.get("denials")["denials"].take();
        assert_eq!((&denials[0]["cause"], &denials[0]["proposal"]), (&json!("deny_rule"), &json!(null)), "{denials}");
        assert!(denials[2].is_null(), "{denials}");
        let id = scene.propose(&denials[1]["proposal"]);
        let waited = scene.get(&format!("proposals/{id}/wait?timeout=0"));
        assert_eq!(waited, json!({ "id": id, "status": "pending", "timed_out": true }));

        let (shown, ticket) = (scene.operator(&["proposals", name]), scene.ticket(&id, "for_run"));
        for said in ["adds:", "GET /docs on other.example.test:443", &format!("agent-box approve {ticket}\n")] {
            assert!(shown.ok().contains(said), "{said}: {shown}");
        }
        scene.operator(&["approve", &id]).fails_with("take the whole ID from there");
        assert_eq!(scene.status("GET", OTHER), "403");
        let wait_and_retry = format!("curl -sS 'http://policy.local/v1/proposals/{id}/wait?timeout=80' {OTHER}");
        let said = std::thread::scope(|scope| {
            let agent = scope.spawn(|| scene.container.exec(&["sh", "-c", &wait_and_retry]));
            scene.operator(&["approve", &ticket]).ok();
            agent.join().unwrap()
        });
        assert!(said.ok().contains(r#""status":"approved""#) && said.ok().contains("hello from other"), "{said}");
        assert_eq!([scene.status("POST", OTHER), scene.status("GET", &format!("{OTHER}/more"))], ["403", "403"]);
        assert_eq!(scene.file(), POLICY);
        wait_until("`policy show` to name the rule", || scene.operator(&["policy", "show", name]).ok().contains(&id));

        scene.save(POLICY);
        assert_eq!(scene.status("GET", OTHER), "200");
        let before = scene.file();
        scene.operator(&["approve", &scene.ticket(&id, "for_file"), "--file"]).ok();
        assert!(scene.file().strip_prefix(&before).is_some_and(|added| added.contains(&id)), "{}", scene.file());
        wait_until("the file alone to be in force", || {
            scene.operator(&["policy", "show", name]).stdout == scene.file()
        });
        assert_eq!(scene.operator(&["proposals", name]).ok(), "");
        assert_eq!(scene.status("GET", OTHER), "200");

        let (logs, by) = (scene.logs(), engine.user().map_or("root", |user| user.name));
        let approvals = ["run", "file"].map(|scope| format!("approval of {id} for the {scope} by {by}"));
        for said in approvals.into_iter().chain([format!("asked   proposal {id} by /usr/bin/curl")]) {
            assert!(logs.contains(&said), "{said}: {logs}");
        }
    }
}

#[test]
fn what_was_not_shown_is_not_applied_and_a_rejection_reaches_the_agent() {
    let scene = Scene::new(Engine::Docker28, POLICY);
    let post = "https://api.example.test/notes";
    let writing = POLICY.replace("access: read-only", "rules: [{ allow: { method: POST, path: /drafts } }]");
    let state = |id: &str| scene.get(&format!("proposals/{id}"));

    // Where POST is allowed on another path, it is no new method.
    scene.save(&writing);
    let id = scene.propose(&request("POST", "api", "/notes"));
    let [for_run, for_file] = ["for_run", "for_file"].map(|scope| scene.ticket(&id, scope));
    scene.save(POLICY);
    scene.operator(&["approve", &for_run]).fails_with("is not what proposal");
    scene.operator(&["approve", &for_file, "--file"]).fails_with("is not what proposal");
    let shown = scene.operator(&["proposals", scene.test_box.name()]);
    assert!(shown.ok().contains("credential reach:") && shown.ok().contains("new method:"), "{shown}");
    assert!(scene.file().ends_with(POLICY) && scene.status("POST", post) == "403");
    scene.save(&writing);
    scene.operator(&["approve", &for_run]).ok();
    wait_until("the approval", || scene.status("POST", post) == "200");
    scene.save(POLICY);
    assert!(state(&id)["rejection_reason"].as_str().unwrap().contains("lapsed"));
    assert_eq!(scene.status("POST", post), "403");

    let id = scene.propose(&request("POST", "api", "/notes"));
    scene.operator(&["approve", &scene.ticket(&id, "for_run")]).ok();
    wait_until("the approval", || scene.status("POST", post) == "200");
    scene.operator(&["reject", &id, " "]).fails_with("the reason is empty");
    scene.operator(&["reject", &id, "use the \"drafts\" API"]).ok();
    wait_until("the rejection", || state(&id)["rejection_reason"] == "use the \"drafts\" API");
    assert_eq!(scene.status("POST", post), "403");
    scene.operator(&["reject", &id, "again"]).fails_with("is open");

    // What a run leaves pending can still go to the file.
    let id = scene.propose(&request("GET", "other", "/docs"));
    let ticket = scene.ticket(&id, "for_run");
    scene.engine.cli(&["kill", &scene.container.inspect(".Id")]).ok();
    wait_until("the run's end", || scene.operator(&["proposals", scene.test_box.name()]).ok().contains("has ended"));
    scene.operator(&["approve", &ticket]).fails_with("add --file");
    scene.operator(&["approve", &ticket, "--file"]).ok();
    assert_eq!(scene.engine.run(&scene.test_box, &[], &["curl", "-sS", OTHER]).ok(), "hello from other.example.test");
    assert!(scene.logs().contains(&format!("approval of {id} for the file")));
    assert_eq!(scene.logs().matches("rejection of").count(), 2);
    scene.operator(&["verify", scene.test_box.name()]).ok();
    crate::records::assert_valid_ocsf(&scene.test_box);
}

#[test]
fn a_client_that_keeps_its_denied_connection_is_made_to_connect_again() {
    let scene = Scene::new(Engine::Docker28, POLICY);
    let agent = r#"
import http.client, json, select, urllib.request
def local(path, body=None):
    return json.load(urllib.request.urlopen("http://policy.local/v1/" + path, body and json.dumps(body).encode()))
kept = http.client.HTTPConnection("other.example.test")
def send():
    kept.request("PUT", "/item")
    response = kept.getresponse()
    response.read()
    print(response.status)
send()
local("proposals/%s/wait" % local("proposals", local("denials?last=1")["denials"][0]["proposal"])["id"])
# As connection pools check before they reuse one.
if select.select([kept.sock], [], [], 30)[0]:
    kept.close()
send()
"#;
    std::thread::scope(|scope| {
        let agent = scope.spawn(|| scene.container.exec(&["python3", "-c", agent]));
        let listed = || super::parse(scene.operator(&["proposals", scene.test_box.name(), "--json"]).ok());
        let ticket = lab::wait_for("the proposal", || listed()[0]["for_file"]["id"].as_str().map(String::from));
        scene.operator(&["approve", &ticket, "--file"]).ok();
        assert_eq!(agent.join().unwrap().ok(), "403\n200");
    });
}
