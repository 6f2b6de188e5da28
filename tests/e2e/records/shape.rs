//! A decision's record and its span.

use std::sync::Arc;

use lab::{Engine, TestBox};
use records::{Action, Event, Key, attribute};
use serde_json::{Value, json};

use super::{assert_valid_ocsf, runs};

const POLICY: &str = "version: 1
network_policies:
  api:
    endpoints: [{ host: api.example.test, port: 443, access: read-write, deny_rules: [{ method: GET, path: /no }] }]
    binaries: [{ path: /usr/bin/curl }]
  reading:
    endpoints: [{ host: api.example.test, port: 443, access: read-only, deny_rules: [{ method: GET, path: /no }] }]
    binaries: [{ path: /usr/bin/curl }]
  tunnel:
    endpoints: [{ host: other.example.test, port: 443, tls: skip }]
    binaries: [{ path: /usr/bin/curl }]
";
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// The log records or spans of a box, each with its own and its resource's attributes as further members.
fn items(test_box: &TestBox, [resources, scopes, items]: [&str; 3]) -> Vec<Value> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut all = Vec::new();
    for line in test_box.journal() {
        let resource = &serde_json::from_str::<Value>(&line).unwrap()[resources][0];
        for mut item in list(&resource[scopes][0][items]) {
            for pair in [list(&item["attributes"]), list(&resource["resource"]["attributes"])].concat() {
                let value = pair["value"].as_object().unwrap().values().next().unwrap();
                let texts = || list(&value["values"]).iter().map(|it| it["stringValue"].clone()).collect();
                item[pair["key"].as_str().unwrap()] = if value.is_object() { texts() } else { value.clone() };
            }
            all.push(item);
        }
    }
    all
}

fn log_records(test_box: &TestBox) -> Vec<Value> {
    items(test_box, ["resourceLogs", "scopeLogs", "logRecords"])
}

#[test]
fn each_decision_is_an_ocsf_event_and_a_span() {
    let test_box = TestBox::new(POLICY).api_credential();
    let script = format!(
        "cd /tmp; head -c 3000 /dev/zero >body
        curl -sS -o out -H 'traceparent: 00-{TRACE}-{CALLER}-01' 'https://api.example.test/bytes/70000?key=hunter2'
        curl -sS -o out -H 'X-Note: hunter2' --data-binary @body https://api.example.test/status/418
        curl -sS -o out https://api.example.test/slow/3 -o out https://api.example.test/no
        curl -sS -o out -X PROPFIND https://api.example.test/
        curl -ksS -o out https://other.example.test/bytes/50000
        curl -sS -o out http://nowhere.example.test/"
    );
    Engine::Docker.sh(&test_box, &script).ok();
    assert_eq!(assert_valid_ocsf(&test_box).split(' ').filter(|class| class.starts_with("400")).count(), 2);
    assert!(!test_box.journal().concat().contains("hunter2"));

    let (records, spans) = (log_records(&test_box), items(&test_box, ["resourceSpans", "scopeSpans", "spans"]));
    let span_of = |record: &Value| spans.iter().find(|span| span[attribute::ID] == record[attribute::ID]).unwrap();
    let decisions = Vec::from_iter(records.iter().filter(|record| record["server.port"].is_string()));
    assert_eq!(decisions.len(), spans.len());
    for record in &decisions {
        assert_eq!([&record["traceId"], &record["spanId"]], [&span_of(record)["traceId"], &span_of(record)["spanId"]]);
    }
    let find = |name, value| decisions.iter().find(|it| it[name] == value).map(|it| (*it, span_of(it))).unwrap();
    let number = |value: &Value| value.as_str().unwrap().parse::<u64>().unwrap();
    let outcome =
        |span: &Value| [attribute::STATUS, attribute::SENT, attribute::RECEIVED].map(|key| number(&span[key]));

    let (record, span) = find("url.path", "/bytes/70000");
    assert_eq!(outcome(span), [200, 0, 70000]);
    assert_eq!([&span["traceId"], &span["parentSpanId"], &span["links"][0]["spanId"]], [TRACE, CALLER, CALLER]);
    assert_eq!((&record[attribute::RULES], &record[attribute::HAS_QUERY]), (&json!(["api", "reading"]), &json!(true)));
    assert_eq!(record[attribute::ANCESTORS], json!(["/usr/bin/dash"]));

    let (record, span) = find("url.path", "/status/418");
    assert_eq!((&outcome(span)[..2], &span["status"]["code"]), (&[418, 3000][..], &json!(2)));
    assert_eq!((&record[attribute::RULE], &record[attribute::RULES]), (&json!("api"), &Value::Null));

    let span = find("url.path", "/slow/3").1;
    assert!(number(&span["endTimeUnixNano"]) - number(&span["startTimeUnixNano"]) >= 200_000_000, "{span}");
    let (record, span) = find("url.path", "/no");
    assert_eq!((&record[attribute::RULES], outcome(span)[0]), (&json!(["api", "reading"]), 403));
    let tunnel = find("server.address", "other.example.test").1;
    assert!(number(&tunnel[attribute::SENT]) > 0 && number(&tunnel[attribute::RECEIVED]) > 50000, "{tunnel}");
}

#[test]
fn every_engine_names_the_image_and_every_kind_of_event_is_valid() {
    let test_box = TestBox::new(POLICY);
    for engine in Engine::ALL {
        engine.sh(&test_box, "true").ok();
    }
    for record in log_records(&test_box) {
        assert!(record[attribute::IMAGE].as_str().is_some_and(|image| image.contains("debian")), "{record}");
    }

    // Those with the fewest fields; the tests of what causes each check it as it really comes.
    use Action::*;
    let key = Arc::new(Key::read("/var/lib/agent-box".as_ref()).unwrap());
    for action in [Credential, Freeze, Approval, Gap, Count, Diagnostic, ProgramStart, FileDenial, Finding, Output] {
        for event in [Event::new(action), Event::new(action).refused("why").with(attribute::CAUSE, "cause")] {
            // A child forked by another test holds the last call's lock until its exec.
            let is_busy = |error: &std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
            let amend = || Some(records::amend(&runs(&test_box)[0], &key, &event));
            lab::wait_for("the run's lock", || amend().filter(|it| !it.as_ref().is_err_and(is_busy))).unwrap();
        }
    }
    assert_eq!(assert_valid_ocsf(&test_box), "1001 1007 2004 6002");
}
