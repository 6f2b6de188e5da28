//! A saved policy takes effect in running boxes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use lab::{Container, Engine, Run, Runtime, TestBox, agent_box, command, net, unique, wait_until};

const IDLE: &[&str] = &["sleep", "600"];
const API: &str = "{host: api.example.test, port: 443, access: read-only}";
const OTHER: &str = "{host: other.example.test, port: 443, access: read-only}";

fn policy(endpoints: &[&str]) -> String {
    format!(
        "version: 1\nnetwork_policies:\n  rule:\n    binaries: [{{path: '/**'}}]\n    endpoints: [{}]\n",
        endpoints.join(", ")
    )
}

fn hash(text: &str) -> String {
    command("sha256sum", &[]).run_with_stdin(text).ok()[..64].to_owned()
}

fn logs(test_box: &TestBox) -> String {
    agent_box(&["logs", test_box.name()]).ok().to_owned()
}

fn status(container: &Container, host: &str) -> String {
    container
        .exec(&["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", &format!("https://{host}.example.test/")])
        .ok()
        .to_owned()
}

#[track_caller]
fn wait_for_record(test_box: &TestBox, text: &str, times: usize) {
    wait_until(text, || logs(test_box).matches(text).count() >= times);
}

fn save(test_box: &TestBox, text: &str) {
    test_box.write("policy.yaml", text);
    wait_for_record(test_box, &format!("loaded  policy {}", hash(text)), 1);
}

#[test]
fn a_save_reaches_every_running_box_of_the_name_however_it_is_made() {
    let test_box = TestBox::new(&policy(&[API]));
    let containers = Engine::ALL.map(|engine| engine.detach(&test_box, &[], IDLE));
    let path = |name: &str| test_box.dir().join(name);
    let in_place = |text: &str| test_box.write("policy.yaml", text);
    let by_rename = |text: &str| {
        test_box.write("draft", text);
        fs::rename(path("draft"), path("policy.yaml")).unwrap();
    };
    // As the kubelet does: the file is a link through a link to a folder, and that second link is swapped.
    let by_link = |text: &str| {
        let folder = unique("version");
        fs::create_dir(path(&folder)).unwrap();
        test_box.write(&format!("{folder}/policy.yaml"), text);
        for (target, link) in [(&*folder, "data"), ("data/policy.yaml", "policy.yaml")] {
            if fs::read_link(path(link)).is_ok_and(|present| present.as_os_str() == target) {
                continue;
            }
            symlink(target, path("draft")).unwrap();
            fs::rename(path("draft"), path(link)).unwrap();
        }
    };
    let ways: [&dyn Fn(&str); 4] = [&in_place, &by_rename, &by_link, &by_link];
    for (round, save) in ways.into_iter().enumerate() {
        let (endpoint, expected) = if round % 2 == 0 { (OTHER, "200") } else { (API, "403") };
        let text = format!("{}# {round}\n", policy(&[endpoint]));
        save(&text);
        wait_for_record(&test_box, &format!("loaded  policy {}", hash(&text)), containers.len());
        assert!(containers.iter().all(|container| status(container, "other") == expected), "{round}");

        let last = agent_box(&["logs", test_box.name(), "--json"]).ok().lines().last().unwrap().to_owned();
        assert!(last.contains(&hash(&text)) && last.contains("other.example.test"), "{last}");
        assert_eq!(agent_box(&["policy", "show", test_box.name()]).stdout, text);
        let kept = format!("/var/lib/agent-box/boxes/{}/policies/{}.yaml", test_box.name(), hash(&text));
        assert_eq!(fs::read_to_string(kept).unwrap(), text);
    }
}

#[test]
fn a_file_that_is_still_open_for_writing_is_not_loaded() {
    let test_box = TestBox::new(&policy(&[API]));
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let half = "version: 1\nnetwork_policies:\n  rule:\n    binaries: [{path: '/**'}]\n    endpoints:\n    \
                - host: other.example.test\n      port: 443\n      access: full\n";
    let rest = "      deny_rules: [{method: '*', path: /}]\n";
    let mut file = File::create(test_box.dir().join("policy.yaml")).unwrap();
    file.write_all(half.as_bytes()).unwrap();
    wait_for_record(&test_box, "is still open for writing", 1);
    Engine::Docker28.run(&test_box, &[], &["true"]).fails_with("is open for writing");
    file.write_all(rest.as_bytes()).unwrap();
    drop(file);
    wait_for_record(&test_box, &format!("loaded  policy {}", hash(&format!("{half}{rest}"))), 1);
    assert_eq!(logs(&test_box).matches("loaded  policy").count(), 1);
    assert_eq!(status(&container, "other"), "403");
}

#[test]
fn a_bad_missing_or_exposed_file_is_refused_with_a_record_and_the_old_policy_stays() {
    let (text, shared) = (policy(&[API]), format!("/tmp/{}", unique("shared")));
    let test_box = TestBox::new(&text);
    fs::create_dir(&shared).unwrap();
    let container = Engine::Docker28.detach(&test_box, &["-v", &format!("{shared}:/shared")], IDLE);
    let path = test_box.dir().join("policy.yaml");

    test_box.write("policy.yaml", text.replace("access", "acess"));
    wait_for_record(&test_box, "policy.yaml:5:", 1);
    fs::remove_file(&path).unwrap();
    wait_for_record(&test_box, "No such file", 1);
    fs::write(format!("{shared}/policy.yaml"), policy(&[OTHER])).unwrap();
    symlink(format!("{shared}/policy.yaml"), &path).unwrap();
    wait_for_record(&test_box, "which the workload could change", 1);

    assert_eq!([status(&container, "api"), status(&container, "other")], ["200", "403"]);
    assert_eq!(agent_box(&["policy", "show", test_box.name()]).stdout, text);
    assert_eq!(logs(&test_box).matches(&format!("refused a change; policy {} stays", hash(&text))).count(), 3);
}

#[test]
fn a_change_that_needs_a_restart_says_so_and_the_rest_applies() {
    let test_box = TestBox::new(&policy(&[API]));
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    save(&test_box, &format!("{}process: {{run_as_user: 1500}}\n", policy(&[OTHER])));
    assert!(logs(&test_box).contains("the change to process needs a restart"));
    assert_eq!((&*status(&container, "other"), container.exec(&["id", "-u"]).ok()), ("200", "1000"));
    test_box.write("box.toml", "");
    wait_for_record(&test_box, "box.toml needs a restart", 1);
}

/// Opens connections of each kind and says which are alive; and again once `/tmp/1` exists.
const HOLDER: &str = r#"
import http.client, os, socket, time
from concurrent.futures import ThreadPoolExecutor
def get(connection, path):
    connection.request('GET', path)
    return connection.getresponse()
def tunnel(host):
    peer = socket.create_connection((host + '.example.test', 7000))
    return lambda: peer.send(b'\0') and peer.recv(1) == b'\0'
def kept(host):
    connection = http.client.HTTPSConnection(host + '.example.test')
    return lambda: (lambda reply: reply.read() and reply.status)(get(connection, '/kept'))
def stream(host):
    reply = get(http.client.HTTPSConnection(host + '.example.test'), '/slow/6000')
    def drain():
        reply.fp.raw._sock.settimeout(0.02)
        try:
            while reply.fp.raw._sock.recv(65536): pass
        except TimeoutError:
            return True
        return 'clean end'
    return drain
probes = [tunnel('api'), tunnel('private'), kept('api'), kept('other'), kept('a.wild'), stream('api'), stream('b.wild')]
def attempt(probe):
    try:
        # On a thread of its own: OpenSSL would report one connection's reset again for the next.
        return ThreadPoolExecutor(1).submit(probe).result()
    except (OSError, http.client.HTTPException):
        return 'ended'
for step in '12':
    print(step, *map(attempt, probes), flush=True)
    while not os.path.exists('/tmp/' + step): time.sleep(0.01)
"#;

#[test]
fn open_connections_are_judged_again() {
    let tunnels =
        |ips: &str| format!("{{host: api.example.test, port: 7000}}, {{host: private.example.test, port: 7000{ips}}}");
    let wild = "{host: '*.wild.example.test', port: 443, access: read-only}";
    let test_box = TestBox::new(&policy(&[&tunnels(""), API, "{host: other.example.test, port: 443}", wild]));
    let container = Engine::Docker28.detach(&test_box, &[], &["python3", "-c", HOLDER]);
    wait_until("the connections", || !container.logs().stdout.is_empty());

    let only_streams = "{host: '*.wild.example.test', port: 443, rules: [{allow: {method: GET, path: '/slow/**'}}]}";
    let only_kept = "{host: api.example.test, port: 443, rules: [{allow: {method: GET, path: /kept}}]}";
    save(&test_box, &policy(&[&tunnels(&format!(", allowed_ips: [{}]", net::DNS)), only_kept, OTHER, only_streams]));
    container.exec(&["touch", "/tmp/1"]).ok();
    wait_until("the second look", || container.logs().stdout.lines().count() == 2);
    // In turn: a tunnel that is still allowed, one whose address is not, a kept connection that is, one that now needs
    // inspection, one whose next request is denied, a stream that lost its rule, and one that did not.
    assert_eq!(
        container.logs().ok(),
        "1 True True 200 200 200 True True\n2 True ended 200 ended 403 ended True",
        "{}",
        logs(&test_box)
    );
    assert_eq!(logs(&test_box).matches("an open connection was ended").count(), 3);
}

#[test]
fn an_http2_stream_ends_with_an_error_when_its_rule_goes() {
    let test_box = TestBox::new(&policy(&[API]));
    let container =
        Engine::Podman.detach(&test_box, &[], &["curl", "-sN", "--http2", "https://api.example.test/slow/6000"]);
    wait_until("the stream", || !container.logs().stdout.is_empty());
    test_box.write("policy.yaml", policy(&[OTHER]));
    assert_eq!(container.wait(), 56);
}

#[test]
fn a_rule_that_expires_ends_its_connections() {
    let test_box = TestBox::new(&policy(&[API]));
    let container = Engine::Docker28.detach(&test_box, &[], &["curl", "-sN", "https://api.example.test/slow/6000"]);
    wait_until("the stream", || !container.logs().stdout.is_empty());
    let soon = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(5)).as_secs();
    let time = command("date", &["-u", "-d", &format!("@{soon}"), "+%FT%TZ"]).run();
    test_box.write("policy.yaml", format!("{}    expires: {}\n", policy(&[API]), time.ok()));
    assert_ne!(container.wait(), 0);
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() >= soon);
    let logs = logs(&test_box);
    assert!(
        logs.lines().any(|line| line.contains("an open connection was ended") && line.contains("expired")),
        "{logs}"
    );
}

#[test]
fn a_pinned_program_is_allowed_only_with_its_digest() {
    let digest = Engine::Docker28.run(Runtime::Runc, &[], &["sha256sum", "/usr/bin/curl"]).ok()[..64].to_owned();
    let test_box =
        TestBox::new(&policy(&[API]).replace("path: '/**'", &format!("path: /tmp/curl, sha256: '{digest}'")));
    let request = "/tmp/curl -s -o /dev/null -w '%{http_code} ' https://api.example.test/";
    let script = format!(
        "cp /usr/bin/curl /tmp; {request}; {request}; echo >>/tmp/curl; {request}; cp /usr/bin/curl /tmp; {request}"
    );
    for engine in Engine::ALL {
        assert_eq!(engine.sh(&test_box, &script).ok(), "200 200 403 200");
    }
}

#[test]
fn a_program_past_the_limit_matches_no_pin() {
    let grow = "cp /usr/bin/curl /tmp; truncate -s 2147483649 /tmp/curl";
    let digest =
        Engine::Docker28.sh(Runtime::Runc, &format!("{grow}; openssl sha256 -r /tmp/curl")).ok()[..64].to_owned();
    let test_box =
        TestBox::new(&policy(&[API]).replace("path: '/**'", &format!("path: /tmp/curl, sha256: '{digest}'")));
    let script = format!("{grow}; /tmp/curl -s -o /dev/null -w %{{http_code}} https://api.example.test/");
    assert_eq!(Engine::Docker28.sh(&test_box, &script).ok(), "403");
}

#[test]
fn a_run_with_denials_ends_with_a_short_list_on_stderr() {
    let test_box = TestBox::new(&policy(&[API]));
    let script = "for host in a a b c d e f g; do curl -s -o /dev/null https://$host.example.test/; done";
    for engine in [Engine::Docker, Engine::Docker28] {
        let output = engine.sh(&test_box, script);
        let lines: Vec<&str> = output.stderr.lines().collect();
        assert_eq!((output.ok(), lines.len()), ("", 7), "{output}");
        assert!(lines[0].starts_with("agent-box: 8 denials") && lines[0].contains("--denied"), "{output}");
        assert!(lines[1].starts_with("  2 x a.example.test:443 is denied") && lines[6] == "  and 2 more", "{output}");
        assert_eq!(engine.sh(&test_box, "curl -s https://api.example.test/").stderr, "");
    }
}
