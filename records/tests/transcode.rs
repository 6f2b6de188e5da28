//! Both directions, against the messages that OpenTelemetry generates.

use agent_box_records::RunInfo;
use agent_box_records::transcode::{Fault, Relay, Relayed, Signal, to_protobuf};
use opentelemetry_proto::tonic::{logs::v1::LogsData, metrics::v1::MetricsData, trace::v1::TracesData};
use prost::Message;
use serde_json::{Value, json};

const TRACE: &str = "5b8efff798038103d269b633813fc60c";
const SPAN: &str = "eee19b7ec3c1b174";

fn text(key: &str, value: &str) -> Value {
    json!({"key": key, "value": {"stringValue": value}})
}

fn attributes() -> Value {
    let values = json!([{"intValue": "-7"}, {"boolValue": false}, {"doubleValue": 0.5}, {"bytesValue": "/+8="}]);
    let nested = json!({"kvlistValue": {"values": [text("long", &"é\"\n".repeat(5000))]}});
    json!([{"key": "list", "value": {"arrayValue": {"values": values}}}, {"key": "map", "value": nested}])
}

fn request(signal: Signal, resource: Value, scope: &str, records: Value) -> Value {
    let [resources, scopes, list] = match signal {
        Signal::Logs => ["resourceLogs", "scopeLogs", "logRecords"],
        Signal::Traces => ["resourceSpans", "scopeSpans", "spans"],
        Signal::Metrics => ["resourceMetrics", "scopeMetrics", "metrics"],
    };
    let scope = json!({"name": scope, "version": "1", "attributes": [text("a", "b")], "droppedAttributesCount": 1});
    let scoped = json!({"scope": scope, "schemaUrl": "s", list: records});
    json!({resources: [{"resource": {"attributes": resource}, "schemaUrl": "r", scopes: [scoped]}]})
}

fn protobuf(signal: Signal, json: &Value) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::new();
    to_protobuf(signal, json.to_string().as_bytes(), &mut out).map(|()| out)
}

fn relay(signal: Signal, protobuf: &[u8]) -> Result<Relayed, Fault> {
    let run = RunInfo { pod: None, box_name: "b".into(), run: "r".into(), container: "c".into(), image: None };
    Relay::new(&run).lines(signal, protobuf)
}

fn marks() -> Vec<Value> {
    let marks = [("agent_box.origin", "agent"), ("agent_box.box", "b"), ("agent_box.run", "r"), ("container.id", "c")];
    marks.map(|(key, value)| text(key, value)).into()
}

#[track_caller]
fn only_line(relayed: &Relayed) -> Value {
    assert_eq!(relayed.lines.len(), 1);
    serde_json::from_slice(&relayed.lines[0].0).unwrap()
}

/// `records` give every field a value that is not its default.
#[track_caller]
fn agrees<M: Message + Default + PartialEq + std::fmt::Debug + serde::de::DeserializeOwned>(
    signal: Signal,
    records: Value,
) {
    let sent = request(signal, json!([]), "tool", records.clone());
    let theirs: M = serde_json::from_value(sent.clone()).unwrap();
    assert_eq!(M::decode(&protobuf(signal, &sent).unwrap()[..]).unwrap(), theirs);
    assert_eq!(signal.count(&theirs.encode_to_vec()).unwrap(), records.as_array().unwrap().len() as u64);
    let relayed = relay(signal, &theirs.encode_to_vec()).unwrap();
    assert_eq!(only_line(&relayed), request(signal, marks().into(), "tool", records));
    assert_eq!(Signal::of_line(&relayed.lines[0].0), Some(signal));
}

#[test]
fn every_field_of_a_log_and_a_span_survives() {
    let log = json!({"timeUnixNano": "18446744073709551615", "observedTimeUnixNano": "2", "severityNumber": 9,
        "severityText": "INFO", "traceId": TRACE, "spanId": SPAN, "eventName": "e", "body": {"stringValue": ""},
        "attributes": attributes(), "droppedAttributesCount": 3, "flags": 1});
    agrees::<LogsData>(Signal::Logs, json!([log]));
    let few = json!([text("a", "b")]);
    let span = json!({"traceId": TRACE, "spanId": SPAN, "parentSpanId": "0102030405060708", "name": "n", "kind": 3,
        "startTimeUnixNano": "1", "endTimeUnixNano": "2", "attributes": attributes(), "traceState": "a=b", "flags": 257,
        "status": {"message": "m", "code": 2}, "droppedAttributesCount": 4, "droppedEventsCount": 5,
        "droppedLinksCount": 6,
        "events": [{"timeUnixNano": "3", "name": "e", "attributes": few, "droppedAttributesCount": 7}],
        "links": [{"traceId": TRACE, "spanId": SPAN, "traceState": "c=d", "attributes": few,
            "droppedAttributesCount": 8, "flags": 1}]});
    agrees::<TracesData>(Signal::Traces, json!([span]));
}

#[test]
fn every_field_of_a_metric_survives() {
    let few = json!([text("a", "b")]);
    let points = |mut point: Value| {
        let common = json!({"attributes": few, "startTimeUnixNano": "1", "timeUnixNano": "2", "flags": 1});
        point.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        json!([point])
    };
    let exemplars = json!([{"filteredAttributes": few, "timeUnixNano": "3", "asDouble": 1.5, "spanId": SPAN,
        "traceId": TRACE}, {"asInt": "-4"}]);
    let buckets = |offset: i32| json!({"offset": offset, "bucketCounts": ["1", "300"]});
    let metrics = json!([
        {"name": "n", "description": "d", "unit": "s", "metadata": few,
            "gauge": {"dataPoints": points(json!({"asDouble": 1e300, "exemplars": exemplars}))}},
        {"sum": {"dataPoints": points(json!({"asInt": "-5"})), "aggregationTemporality": 2, "isMonotonic": true}},
        {"histogram": {"aggregationTemporality": 1, "dataPoints": points(json!({"count": "3", "sum": 4.5, "min": 0.25,
            "max": 2.5, "bucketCounts": ["0", "3"], "explicitBounds": [0.1], "exemplars": exemplars}))}},
        {"exponentialHistogram": {"aggregationTemporality": 1, "dataPoints": points(json!({"count": "3", "sum": 4.5,
            "scale": -3, "zeroCount": "4", "positive": buckets(5), "negative": buckets(i32::MIN), "min": 0.25,
            "max": 2.5, "zeroThreshold": 0.125, "exemplars": exemplars}))}},
        {"summary": {"dataPoints": points(json!({"count": "3", "sum": 4.5,
            "quantileValues": [{"quantile": 0.5, "value": 1.5}]}))}},
    ]);
    agrees::<MetricsData>(Signal::Metrics, metrics);
}

fn through(signal: Signal, resource: Value, scope: &str, records: Value) -> Result<Relayed, Fault> {
    relay(signal, &protobuf(signal, &request(signal, resource, scope, records))?)
}

#[test]
fn every_spelling_that_json_allows_is_read() {
    let body = |values: Value| json!([{"timeUnixNano": "5", "body": {"arrayValue": {"values": values}}}]);
    let mut sent = body(json!([{"doubleValue": "NaN"}, {"doubleValue": "-Infinity"}, {"doubleValue": 2},
        {"intValue": 3}, {"intValue": 4.0}, {"arrayValue": {}}, {"bytesValue": "_-8"}, {"stringValue": null}]));
    (sent[0]["timeUnixNano"], sent[0]["traceId"], sent[0]["later"]) = (json!(5), json!(""), json!({"a": [1]}));
    let kept = body(json!([{"doubleValue": "NaN"}, {"doubleValue": "-Infinity"}, {"doubleValue": 2.0},
        {"intValue": "3"}, {"intValue": "4"}, {"arrayValue": {}}, {"bytesValue": "/+8="}, {}]));
    let line = only_line(&through(Signal::Logs, json!([]), "tool", sent).unwrap());
    assert_eq!(line, request(Signal::Logs, marks().into(), "tool", kept));
}

#[test]
fn no_name_of_the_boxs_is_relayed() {
    let own = |prefix: &str, names: &[&str]| -> Vec<_> {
        names.iter().map(|name| text(&format!("{prefix}{name}"), "agent-box")).collect()
    };
    let resource = |prefix| own(prefix, &["service.name", "agent_box.origin", "Agent_Box_run", "container.id"]);
    let records = |prefix| json!([{"attributes": own(prefix, &["agent_box.verdict", "log.record.uid"])}]);
    let relayed = through(Signal::Logs, resource("").into(), "agent-box.control", records("")).unwrap();
    let marked = [marks(), resource("agent.")].concat().into();
    assert_eq!(only_line(&relayed), request(Signal::Logs, marked, "agent.agent-box.control", records("agent.")));
}

#[test]
fn lines_stay_short_and_only_a_long_record_is_left_out() {
    let log = |bytes| json!({"body": {"stringValue": "x".repeat(bytes)}});
    let records = [vec![log(1000); 200], vec![log(800 << 10), log(700 << 10)]].concat();
    let relayed = through(Signal::Logs, json!([]), "tool", records.into()).unwrap();
    assert_eq!((relayed.lines.iter().map(|(_, count)| count).sum::<u64>(), relayed.rejected), (201, 1));
    for (line, count) in &relayed.lines {
        let read: LogsData = serde_json::from_slice(line).unwrap();
        assert!(line.len() < 1 << 20 && read.resource_logs[0].scope_logs[0].log_records.len() as u64 == *count);
    }
    let resource = json!([text("a", &"x".repeat(70_000))]);
    assert!(matches!(through(Signal::Logs, resource, "tool", json!([{}])), Err(Fault::TooLarge(_))));
    let mut repeated = request(Signal::Logs, json!([text("a", &"x".repeat(60_000))]), "tool", json!([]));
    repeated["resourceLogs"][0]["scopeLogs"] = vec![json!({"logRecords": [{}]}); 1000].into();
    assert!(matches!(relay(Signal::Logs, &protobuf(Signal::Logs, &repeated).unwrap()), Err(Fault::TooLarge(_))));
}

#[test]
fn what_is_not_otlp_is_refused_by_field() {
    for (record, words) in [
        (json!({"traceId": "ab"}), "`traceId`"),
        (json!({"attributes": {}}), "`attributes`"),
        (json!({"flags": -1}), "`flags`"),
        (json!({"body": [1]}), "`body`"),
    ] {
        let error = through(Signal::Logs, json!([]), "tool", json!([record])).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
    let whole = protobuf(Signal::Logs, &request(Signal::Logs, attributes(), "tool", json!([{}]))).unwrap();
    assert!((1..whole.len()).step_by(97).all(|cut| relay(Signal::Logs, &whole[..cut]).is_err()));

    // Whatever is relayed can be read again.
    let nest = |depth| (0..depth).fold(json!({}), |inner, _| json!({"arrayValue": {"values": [inner]}}));
    let nested = |depth| through(Signal::Logs, json!([]), "tool", json!([{"body": nest(depth)}]));
    to_protobuf(Signal::Logs, &nested(29).unwrap().lines[0].0, &mut Vec::new()).unwrap();
    assert!(nested(30).err().unwrap().to_string().contains("nested"));
}
