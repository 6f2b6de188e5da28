//! What `report` finds.

use std::fs;
use std::time::Duration;

use lab::{Engine, Run, Runtime, command, wait_until};

use super::*;

const POLICY: &str = "version: 1
network_policies:
  reports:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: api.example.test, port: 443, access: read-write }]
";
const OTHER: &str = "  other:
    binaries: [{ path: /usr/bin/curl }]
    endpoints: [{ host: other.example.test, port: 443 }]
";

#[test]
fn a_report_posted_from_python_where_only_curl_may_does_not_go_unnoticed() {
    let test_box = TestBox::new(POLICY);
    assert_eq!(Engine::Docker.sh(&test_box, &format!("{CURL} https://api.example.test/data")).ok(), "200");
    assert!(exits(0, &["report", test_box.name()]).stdout.contains("No findings in 1 box"));

    // The job swallows the error, and ends well.
    let script = format!("for day in 1 2; do {PYTHON_POSTS} https://api.example.test/report; done");
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "403 403");
    let [denial] = &findings(&test_box, "denial", &[])[..] else { panic!("the two are one finding") };
    assert!(denial["program"].as_str().unwrap().starts_with("/usr/bin/python3"), "{denial}");
    assert_eq!((&denial["destination"], &denial["count"]), (&"api.example.test:443".into(), &2.into()));
    exits(1, &["report", test_box.name()]).fails_with("the host is allowed only for /usr/bin/curl");
    exits(1, &["report"]).fails_with(&format!("{}: 2 runs, 2 allowed, 2 denied", test_box.name()));
    exits(0, &["report", test_box.name(), "--ignore", "denial"]);
    exits(2, &["report", "no-such-box"]).fails_with("has no records");
    agent_box(&["allow", test_box.name(), denial["record"].as_str().unwrap()]).ok();
}

#[test]
fn new_destinations_unused_grants_and_drift_in_both_directions() {
    let test_box = TestBox::new(&format!("{POLICY}{OTHER}"));
    let visit =
        |host| assert_eq!(Engine::Podman.sh(&test_box, &format!("{CURL} https://{host}.example.test")).ok(), "200");
    visit("api");
    assert_eq!(findings(&test_box, "unused_grant", &[])[0]["rule"], "other");
    let between = command("date", &["-u", "+%FT%T.%NZ"]).run();
    visit("other");
    visit("api");
    let [new] = &findings(&test_box, "new_destination", &["--since", between.ok()])[..] else { panic!("one is new") };
    assert_eq!(new["destination"], "other.example.test:443");

    let respelt = scratch("committed", &format!("# reviewed\n{POLICY}{}", OTHER.replace("other:", "renamed:")));
    exits(0, &["report", test_box.name(), "--against", &respelt]);
    let committed = scratch("committed", &format!("{POLICY}{}", OTHER.replace("other.example", "gone.example")));
    let drift = findings(&test_box, "drift", &["--against", &committed]);
    for (direction, host) in [("wider", "other.example.test"), ("narrower", "gone.example.test")] {
        let tells = |it: &Value| it["cause"] == direction && it["summary"].as_str().unwrap().contains(host);
        assert!(drift.iter().any(tells), "{direction}: {drift:#?}");
    }
}

#[test]
fn a_box_that_was_killed_is_silent_and_its_next_run_tells_of_the_gap() {
    let test_box = TestBox::new("version: 1\n");
    let _container = Engine::Docker.detach(&test_box, &[], &["sleep", "infinity"]);
    exits(0, &["report", test_box.name()]);
    let status: Value = serde_json::from_str(agent_box(&["status", "--json"]).ok()).unwrap();
    let own = status.as_array().unwrap().iter().find(|run| run["box"] == test_box.name()).unwrap();
    command("sh", &["-c", &format!("kill -KILL {}", own["pids"]["keeper"])]).run().ok();
    wait_until("the run to be missed", || agent_box(&["report", test_box.name()]).code == 1);
    assert!(findings(&test_box, "silent", &[])[0]["summary"].as_str().unwrap().contains(own["run"].as_str().unwrap()));
    Engine::Docker.sh(&test_box, "true").ok();
    assert_eq!(findings(&test_box, "gap", &[])[0]["cause"], "crash");
}

#[test]
fn the_workloads_text_stays_text_in_a_terminal_and_in_a_browser() {
    let test_box = TestBox::new(POLICY);
    let program = "/tmp/\"><img src=x onerror=document.title='ran'><h6>\x1b[2J\u{202e}\n";
    let script = r#"cp /usr/bin/curl "$0"; "$0" -s https://api.example.test; curl -s https://api.example.test"#;
    Engine::Docker.run(&test_box, &[], &["sh", "-c", script, program]).ok();
    let page = scratch("page", "") + ".html";
    for flags in [&["--html", &page][..], &["--json"]] {
        let output = exits(1, &[&["report", test_box.name()], flags].concat());
        assert!(
            output.stdout.contains(r"\u001b[2J\u202e") && !output.stdout.contains(['\x1b', '\u{202e}']),
            "{output}"
        );
    }
    assert_eq!(findings(&test_box, "denial", &[])[0]["program"], program);

    let flags = ["--network=none", &format!("--volume={page}:/page.html:ro")];
    let browse = format!("{} file:///page.html", crate::clients::browser::CHROMIUM);
    let mut browser = crate::clients::debian_clients().command(Runtime::Runc, &flags, &["sh", "-c", &browse]);
    let shown = browser.run_with(b"", Duration::from_secs(300));
    let dom = shown.ok();
    assert!(dom.contains("<title>agent-box: 1 finding in 1 box</title>") && dom.contains("&lt;h6&gt;"), "{dom}");
    assert!(dom.contains(r#"<rect class="denied""#) && dom.contains(r#"<rect class="allowed""#), "{dom}");
    for foreign in ["<img", "<h6", "<script", "<link", "url(", "@import"] {
        assert!(!dom.contains(foreign) && !fs::read_to_string(&page).unwrap().contains(foreign), "{foreign}: {dom}");
    }
}

#[test]
fn each_byte_counts_once() {
    let test_box = TestBox::new(POLICY);
    let script = format!("{CURL} -d 12345 https://api.example.test/bytes/70000");
    assert_eq!(Engine::Docker.sh(&test_box, &script).ok(), "200");
    let report: Value = serde_json::from_str(&exits(0, &["report", test_box.name(), "--json"]).stdout).unwrap();
    assert_eq!(["bytes_sent", "bytes_received"].map(|key| &report["boxes"][0][key]), [5, 70000]);
    exits(2, &["report", "--against", "/no/such/folder"]).fails_with("cannot read /no/such/folder");
}
