//! The receiver inside the box.

use lab::{Engine, TestBox};

use super::{DENIAL_SHOWN, POLICY, SCRIPTS, TOOLS, Tui, WORK, file_target, in_file, ship};

#[test]
fn the_real_sdks_reach_the_collectors_receiver_marked_as_the_agents() {
    let ([http, grpc], (path, all), (few, denials)) =
        ([(); 2].map(|()| Tui::start(&[])), file_target("all"), file_target("few"));
    let test_box = TestBox::new(POLICY).config(&format!(
        "{all}{denials}include = ['deny']
        [telemetry.http]\nkind = 'otlp'\ndestination = 'http://{}'
        [telemetry.grpc]\nkind = 'otlp'\nprotocol = 'grpc'\ndestination = 'http://{}'",
        http.addresses[0], grpc.addresses[1]
    ));
    let script = format!(
        "export NODE_PATH={TOOLS}/sdk/node_modules PATH={TOOLS}/bin:$PATH
        OTEL_EXPORTER_OTLP_COMPRESSION=gzip python -B /scripts/agent.py
        node /scripts/agent.js node
        OTEL_EXPORTER_OTLP_PROTOCOL=http/json OTEL_EXPORTER_OTLP_COMPRESSION=gzip node /scripts/agent.js json
        PATH=/usr/bin {WORK}"
    );
    let flags =
        [&*format!("-v{TOOLS}:{TOOLS}:ro"), &format!("-v{SCRIPTS}:/scripts:ro"), "-eOTEL_EXPORTER_OTLP_ENDPOINT=x"];
    Engine::Docker.run(&test_box, &flags, &["sh", "-ec", &script]).ok();
    ship(&test_box);

    let names =
        ["python", "node", "json"].map(|sdk| ["span", "log", "metric"].map(|kind| format!("{sdk}-{kind}"))).concat();
    let (own, relayed): (Vec<_>, Vec<_>) =
        in_file(&path).into_iter().partition(|record| !record.resource.contains_key("agent_box.origin"));
    assert!(own.iter().all(|record| record.resource["service.name"] == "agent-box" && !names.contains(&record.name)));
    let few = in_file(&few);
    for name in &names {
        let record = relayed.iter().find(|record| record.name == *name).unwrap_or_else(|| panic!("no {name}"));
        assert_eq!(
            [&record.resource["agent_box.origin"], &record.resource["agent_box.box"]],
            ["agent", test_box.name()]
        );
        assert_eq!(few.contains(record), record.list != "spans", "{name}");
    }
    let forged = relayed.iter().find(|record| record.name == "python-log").unwrap();
    assert_eq!([&*forged.scope, forged.get("agent_box.verdict")], ["agent.agent-box.decisions", ""]);
    assert_eq!(
        [forged.get("agent.agent_box.verdict"), &forged.resource["agent.agent_box.box"]],
        ["allowed", "another"]
    );
    for tui in [http, grpc, Tui::start(&["--from-json-file", &path])] {
        tui.shows(&names.iter().map(String::as_str).chain(DENIAL_SHOWN).collect::<Vec<_>>());
    }
}

#[test]
fn the_receiver_refuses_what_is_not_otlp_or_too_large_and_goes_on() {
    let (path, table) = file_target("all");
    let test_box = TestBox::new(POLICY).config(&table);
    let cases = [
        ("echo {} | post v1/profiles", "404"),
        ("echo {} | post v1/logs/", "404"),
        ("echo {} | post v1/logs -X PUT", "405"),
        ("echo '{\"resourceLogs\": 1}' | post v1/logs", "`resourceLogs` at line 1 column 18\"} 400"),
        ("echo {} | post v1/logs -H 'content-encoding: gzip'", "400"),
        ("echo {} | post v1/logs -H 'content-encoding: br'", "415"),
        ("echo {} | type=text/plain post v1/logs -o /dev/null", "415"),
        ("echo no | type=application/x-protobuf post v1/traces -o /dev/null", "400"),
        ("text 9000000 | post v1/logs", "8 MiB; send less at once\"} 413"),
        ("text 9000000 | gzip | post v1/logs -H 'content-encoding: gzip'", "413"),
        ("logs 900000 | post v1/logs", "\"rejectedLogRecords\":\"1\"}} 200"),
        ("logs 700000 | type='application/json; charset=utf-8' post v1/logs", "{} 200"),
    ];
    let script = r#"
        post() { curl -sS -w ' %{http_code}\n' -H "content-type: ${type:-application/json}" --data-binary @- "$OTEL_EXPORTER_OTLP_ENDPOINT/$@"; }
        text() { head -c $1 /dev/zero | tr '\0' x; }
        logs() { printf '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{},{"body":{"stringValue":"%s"}}]}]}]}' $(text $1); }
    "#;
    let output = Engine::Docker.sh(&test_box, &[script, &cases.map(|(case, _)| case).join("\n")].concat());
    assert_eq!(output.ok().lines().count(), cases.len(), "{output}");
    for (answer, (case, ending)) in output.ok().lines().zip(cases) {
        assert!(answer.ends_with(ending), "{case}\n{answer}");
    }
    ship(&test_box);
    let relayed = in_file(&path).into_iter().filter(|record| record.resource.contains_key("agent_box.origin"));
    assert_eq!(relayed.map(|record| record.name.len()).collect::<Vec<_>>(), [0, 0, 700_000]);
}

#[test]
fn a_box_without_a_target_has_no_receiver() {
    let script = "env | grep OTEL_; curl -sS http://127.0.0.53:14318/v1/logs";
    let output = Engine::Docker.sh(&TestBox::new(POLICY), script);
    assert_eq!((output.code, output.stdout.as_str()), (7, ""), "{output}");
}
