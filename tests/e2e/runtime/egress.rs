//! The main job: a policy, a credential and a record for everything that leaves.

use std::fs;

use lab::{Engine, TestBox, mock, net, unique};
use serde_json::Value;

use super::{AUTHORIZE, IDLE, POLICY, api_box, box_allowing, events, host_folder, logs, python, status_of};

/// A shell function: prints the status of a request, and the cause if the box refused it.
const ASK: &str =
    r#"ask() { curl -s -o /dev/null -w '%{http_code} %header{x-agent-box-cause}\n' "$@" | sed 's/ $//'; }"#;

fn ask(test_box: &TestBox, requests: &[&str]) -> Vec<String> {
    let script: String = requests.iter().map(|request| format!("; ask {request}")).collect();
    Engine::Docker28.sh(test_box, &format!("{ASK}{script}")).ok().lines().map(String::from).collect()
}

#[test]
fn an_allowed_request_carries_the_real_key_and_denials_explain_themselves() {
    for engine in Engine::ALL {
        let (test_box, mark) = (api_box(), unique("main"));
        let script = format!(
            "{AUTHORIZE}/{mark}; echo; curl -si -d x https://api.example.test/{mark}; curl -si https://{mark}.wild.example.test/; env"
        );
        let output = engine.sh(&test_box, &script);
        assert!(output.ok().starts_with("authorized\n") && !output.stdout.contains(mock::API_KEY), "{output}");
        let denials: Vec<&str> =
            output.stdout.lines().filter(|line| line.starts_with("HTTP/") && line.contains(" 403")).collect();
        assert_eq!(denials.len(), 2, "{output}");
        for said in ["rule api is read-only", "no rule names this host", "Fix for box"] {
            assert!(output.stdout.contains(said), "{output}");
        }

        let seen = mock::requests(&mark);
        assert_eq!(seen.len(), 1);
        assert_eq!(seen[0].header("authorization"), Some(&*format!("Bearer {}", mock::API_KEY)));
        assert!(mock::queries(&mark).is_empty(), "a denied name is never looked up");

        let logs = logs(&test_box);
        for line in [
            format!("allowed GET https://api.example.test:443/auth/{mark} by /usr/bin/curl, rule api, credential api"),
            format!("denied  POST https://api.example.test:443/{mark} by /usr/bin/curl"),
            format!("denied  connect {mark}.wild.example.test:443 by /usr/bin/curl"),
        ] {
            assert!(logs.contains(&line), "{line} in\n{logs}");
        }
        assert!(!test_box.journal().concat().contains(mock::API_KEY));
    }
}

#[test]
fn each_run_has_its_own_placeholder_and_ca() {
    let test_box = api_box();
    let describe = || Engine::Docker28.sh(&test_box, "echo $API_KEY; sha256sum <$SSL_CERT_FILE").ok().to_owned();
    let (first, second) = (describe(), describe());
    assert!(first.lines().zip(second.lines()).filter(|(a, b)| a != b).count() == 2, "{first}\n{second}");
    let stale = format!("API_KEY={}; {AUTHORIZE}", first.lines().next().unwrap());
    assert_ne!(Engine::Docker28.sh(&test_box, &stale).ok(), "authorized");
}

#[test]
fn a_credential_goes_only_in_its_header_over_tls_to_its_destinations() {
    let endpoints =
        "{host: api.example.test, ports: [80, 443], access: full}, {host: other.example.test, port: 443, access: full}";
    let key = format!("{}/key", host_folder(0));
    fs::write(&key, format!("{}\r\n", mock::API_KEY)).unwrap();
    let credential = format!(
        "[credentials.api]\nsecret = 'file://{key}'\nenv = 'API_KEY'\ndestinations = ['api.example.test/auth']"
    );
    let (test_box, mark) = (box_allowing(endpoints).config(&credential), unique("bound"));
    let bearer = |url: &str| format!(r#"-H "Authorization: Bearer $API_KEY" {url}/{mark}"#);
    let elsewhere =
        format!(r#"-H "X-Other: $API_KEY" -d "$API_KEY" "https://api.example.test/auth/{mark}?key=$API_KEY""#);
    let urls = [
        "https://api.example.test/auth",
        "http://api.example.test/auth",
        "https://other.example.test/auth",
        "https://api.example.test/else",
    ];
    let requests: Vec<String> = urls.into_iter().map(bearer).chain([elsewhere]).collect();
    assert_eq!(ask(&test_box, &requests.iter().map(String::as_str).collect::<Vec<_>>())[0], "200");
    let with_key: Vec<_> =
        mock::requests(&mark).into_iter().filter(|seen| format!("{seen:?}").contains(mock::API_KEY)).collect();
    assert!(with_key.len() == 1 && with_key[0].tls && with_key[0].target == format!("/auth/{mark}"), "{with_key:?}");
}

#[test]
fn rules_and_deny_rules_judge_the_path_as_it_is_forwarded() {
    let endpoint = "{host: api.example.test, port: 443, rules: [{allow: {method: GET, path: '/repos/**'}}], \
                    deny_rules: [{method: '*', path: '/repos/*/keys'}]}";
    let mark = unique("rules");
    let url = |path: &str| format!("--path-as-is https://api.example.test{path}");
    let requests =
        [url(&format!("/x/../repos//{mark}")), url("/repos/a/keys"), url("/repos/a/%6beys"), url("/repos/../admin")];
    let statuses = ask(&box_allowing(endpoint), &requests.each_ref().map(String::as_str));
    assert_eq!(statuses.iter().map(|line| &line[..3]).collect::<Vec<_>>(), ["200", "403", "403", "403"]);
    assert_eq!(mock::requests(&mark)[0].target, format!("/repos/{mark}"));
}

#[test]
fn a_rule_names_a_program_or_an_ancestor_by_its_path_in_the_container() {
    let with_binary = |path: &str| TestBox::new(&POLICY.replace("/usr/bin/curl", path));
    let request = "curl -s -o /dev/null -w '%{http_code} ' https://api.example.test/";
    let script = format!("{request}; timeout 60 {request}; cp /usr/bin/curl /tmp; /tmp/{request}");
    for engine in Engine::ALL {
        // /bin is a link to /usr/bin.
        assert_eq!(engine.sh(&with_binary("/bin/curl"), &script).ok(), "200 200 403");
        assert_eq!(engine.sh(&with_binary("/usr/bin/timeout"), &script).ok(), "403 200 403");
    }
}

#[test]
fn every_address_is_checked_after_the_name_resolves() {
    let hosts = ["private", "loopback", "linklocal", "'*.private", "'*.wild"].map(|label| {
        format!("{{host: {label}.example.test{}, port: 80}}", if label.starts_with('\'') { "'" } else { "" })
    });
    let mark = unique("address");
    let urls = ["private", "a.wild", "a.private", "loopback", "linklocal"]
        .map(|label| format!("http://{label}.example.test/{mark}"));
    let statuses = ask(&box_allowing(&hosts.join(", ")), &urls.each_ref().map(String::as_str));
    assert_eq!(statuses.iter().map(|line| &line[..3]).collect::<Vec<_>>(), ["200", "200", "403", "403", "403"]);
    assert_eq!(mock::requests(&mark).len(), 2);
}

#[test]
fn the_name_the_sni_and_the_host_must_agree() {
    let mark = unique("agree");
    let other_sni = format!("-k --connect-to ::api.example.test: https://other.example.test/{mark}");
    let other_host = format!("-H 'Host: other.example.test' https://api.example.test/{mark}");
    let plain = format!("-H 'Host: other.example.test' http://api.example.test/{mark}");
    for (endpoint, requests) in [
        ("{host: api.example.test, ports: [80, 443], access: full}", &[&*other_sni, &other_host, &plain][..]),
        ("{host: api.example.test, ports: [80, 443]}", &[&other_sni, &plain]),
    ] {
        let test_box = box_allowing(endpoint);
        assert!(ask(&test_box, requests).iter().all(|line| !line.starts_with('2')), "{endpoint}");
        assert_eq!(logs(&test_box).matches(" denied ").count(), requests.len(), "{}", logs(&test_box));
    }
    assert!(mock::requests(&mark).is_empty());
}

#[test]
fn an_endpoint_without_rules_or_a_credential_is_tunnelled_untouched() {
    let endpoints = format!(
        "{{host: other.example.test, ports: [443, {}]}}, {{host: api.example.test, port: 443, access: full}}",
        net::ECHO_PORT
    );
    let script = format!(
        "import socket, ssl
for host in ['other.example.test', 'api.example.test']:
    tls = ssl.create_default_context().wrap_socket(socket.create_connection((host, 443)), server_hostname=host)
    print('agent-box' in str(tls.getpeercert()['issuer']) and 'lab' not in str(tls.getpeercert()['issuer']))
echo = socket.create_connection(('other.example.test', {}))
echo.send(b'\\0ping')
print(echo.recv(5))
print(socket.socket().connect_ex(('other.example.test', {})), socket.socket().connect_ex(('{}', {0})))",
        net::ECHO_PORT,
        net::GREETING_PORT,
        net::OTHER_PUBLIC,
    );
    for engine in Engine::ALL {
        assert_eq!(python(engine, &box_allowing(&endpoints), &[], &script).ok(), "False\nTrue\nb'\\x00ping'\n13 13");
    }
}

#[test]
fn bodies_stream_over_a_pooled_and_verified_upstream_connection() {
    let test_box = box_allowing(
        "{host: api.example.test, port: 443, access: full}, {host: badcert.example.test, port: 443, access: full}",
    );
    let mark = unique("stream");
    let script = format!(
        "head -c 20000000 /dev/zero | curl -sS --http1.1 -T - -o /dev/null https://api.example.test/upload/{mark} \
             --next -sS --http1.1 https://api.example.test/bytes/20000000/{mark} | wc -c
         curl -sN https://api.example.test/slow/6000 | head -1 | wc -l
         curl -s -o /dev/null -w '%{{http_code}}' https://badcert.example.test/{mark}"
    );
    assert_eq!(Engine::Docker28.sh(&test_box, &script).ok(), "20000000\n1\n502");
    let seen = mock::requests(&mark);
    assert_eq!((seen.len(), seen[0].body_length, seen[0].connection), (2, 20_000_000, seen[1].connection));
}

#[test]
fn many_threads_can_connect_at_once_under_a_storm_of_signals() {
    let test_box = box_allowing(&format!("{{host: other.example.test, port: {}}}", net::ECHO_PORT));
    let script = format!(
        "import signal, socket
from concurrent.futures import ThreadPoolExecutor
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
address = (socket.gethostbyname('other.example.test'), {})
def echo(number):
    with socket.create_connection(address, None if number % 2 else 60) as peer:
        peer.send(b'\\0%04d' % number)
        return peer.recv(5) == b'\\0%04d' % number
print(sum(ThreadPoolExecutor(50).map(echo, range(400))), sum(map(echo, range(100))))
signal.setitimer(signal.ITIMER_REAL, 0)",
        net::ECHO_PORT
    );
    assert_eq!(python(Engine::Docker28, &test_box, &[], &script).ok(), "400 100");
    assert_eq!(logs(&test_box).matches("allowed connect").count(), 500);
}

#[test]
fn a_request_is_in_the_journal_before_the_server_has_answered_it() {
    let (test_box, mark) = (api_box(), unique("early"));
    let _container = Engine::Docker28.detach(
        &test_box,
        &[],
        &["curl", "-sN", &format!("https://api.example.test/slow/6000/{mark}?token=value")],
    );
    lab::wait_until("the request", || !mock::requests(&mark).is_empty());
    let event = events(&test_box).pop().unwrap();
    assert_eq!((&event["class_uid"], &event["metadata"]["version"]), (&4002.into(), &"1.8.0".into()), "{event}");
    assert_eq!(event["http_request"]["url"]["path"], format!("/slow/6000/{mark}"));
    for line in test_box.journal() {
        let request: Value = serde_json::from_str(&line).unwrap();
        assert!(
            (request["resourceLogs"].is_array() || request["resourceSpans"].is_array())
                && !line.contains("token=value")
        );
    }
}

#[test]
fn status_lists_a_run_with_its_policy_and_parts() {
    let test_box = api_box();
    let container = Engine::Docker28.detach(&test_box, &[], IDLE);
    let status = status_of(&container.id).unwrap();
    let hash = lab::Run::run(&mut lab::command("sha256sum", &[test_box.dir().join("policy.yaml").to_str().unwrap()]));
    assert_eq!((&status["box"], &status["policy"]), (&test_box.name().into(), &hash.stdout[..64].into()));
    assert_eq!(status["pids"]["workload"], container.pid());
    assert!(lab::agent_box(&["status"]).ok().contains(status["run"].as_str().unwrap()));
}

#[test]
fn files_saved_on_windows_load() {
    let test_box = api_box();
    for file in ["policy.yaml", "box.toml"] {
        let text = fs::read_to_string(test_box.dir().join(file)).unwrap();
        test_box.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(Engine::Docker.sh(&test_box, AUTHORIZE).ok(), "authorized");
}
