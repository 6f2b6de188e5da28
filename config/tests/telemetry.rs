//! `[telemetry.LABEL]`.

use agent_box_config::{BoxConfig, Include, Sink};

fn urls(keys: &str) -> [String; 3] {
    let config = BoxConfig::parse(&format!("[telemetry.a]\nkind = 'otlp'\n{keys}")).unwrap();
    let Sink::Otlp(collector) = &config.telemetry["a"].sink else { panic!("{config:?}") };
    collector.urls.clone().map(Option::unwrap_or_default)
}

#[test]
fn each_signal_has_its_url() {
    let base = ["logs", "traces", "metrics"].map(|signal| format!("https://c.test/otlp/v1/{signal}"));
    assert_eq!(urls("destination = 'https://c.test/otlp/ '"), base);
    let [logs, traces, _] = urls("destination = 'https://c.test/otlp'\ntraces_destination = 'http://t.test:1/in/'");
    assert_eq!([logs.as_str(), &traces], [&base[0], "http://t.test:1/in/"]);
    let service = "http://[::1]:4317/opentelemetry.proto.collector.logs.v1.LogsService/Export";
    assert_eq!(
        urls("protocol = 'grpc'\nlogs_destination = 'http://[::1]:4317'\nsecret = 'secret://a'"),
        [service, "", ""]
    );
}

#[test]
fn only_a_box_with_a_target_announces_the_receiver() {
    assert!(BoxConfig::parse("").unwrap().agent_env.is_empty());
    let config = BoxConfig::parse("[telemetry.a]\nkind = 'file'\ndestination = '~/a.jsonl'").unwrap();
    assert_eq!(config.telemetry["a"].include, [Include::Deny, Include::Permit, Include::Trace]);
    assert_eq!(config.agent_env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"], "http://127.0.0.53:14318/v1/traces");
    for name in config.agent_env.keys() {
        let error = BoxConfig::parse(&format!("[agent.env]\n{name} = 'x'")).unwrap_err();
        assert!(error.line == 2 && error.message.contains(name), "{error}");
    }
}

#[test]
fn a_fault_names_its_table_and_no_password() {
    let file = "kind = 'file'\ndestination = ";
    let otlp = "kind = 'otlp'\ndestination = ";
    for (start, rest, words) in [
        (file, "'/a'\npath = '/b'", "unknown field `path`"),
        (file, "'/a'\ninclude = []", "is empty"),
        (file, "'/a'\ninclude = ['deny', 'deny']", "twice"),
        (file, "'/a'\ninclude = ['denied']", "`deny`, `permit`, `trace`"),
        (file, "'/a'\ninclude = 'deny'", "invalid type"),
        (file, "'a.jsonl'", "from `/` or `~/`"),
        (file, "'~root/a.jsonl'", "from `/` or `~/`"),
        (file, "'/var/../a'", "without `..`"),
        (file, "'/a'\nprotocol = 'grpc'", "`kind = \"otlp\"`"),
        (file, "'/a'\nmax_size = 'big'", "100 MiB"),
        ("kind = 'otlp'", "", "add `destination`"),
        ("kind = 'syslog'", "", "`file` or `otlp`"),
        ("destination = '/a'", "", "missing field `kind`"),
        (otlp, "'c.test:4318'", "https://HOST"),
        (otlp, "'https://me:hunter2@c.test'", "no user, password"),
        (otlp, "'https://c.test/?key=hunter2'", "or query"),
        (otlp, "'https://c.test/v1/traces'", "`traces_destination`"),
        (otlp, "'https://c.test/a'\nprotocol = 'grpc'", "no path"),
        (otlp, "'http://c.test'\nsecret = 'secret://a'", "in the clear"),
        (otlp, "'https://c.test'\nsecret = 'hunter2'", "secret://NAME"),
        (otlp, "'https://c.test'\nheader = 'X-Key'", "without `secret`"),
        (otlp, "'https://c.test'\nheaders = { a = \"b\\nc\" }", "one line"),
    ] {
        let text = format!("[telemetry.a]\n{file}'/a'\n[telemetry.b]\n{start}{rest}\n[telemetry.c]\n{file}'/c'");
        let message = BoxConfig::parse(&text).expect_err(&text).message;
        assert!(message.contains(words) && message.contains("[telemetry.b]"), "{text}\n{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
    let elsewhere = BoxConfig::parse(&format!("[telemetry.a]\n{file}'/a'\n[git]\nbogus = 1")).unwrap_err();
    assert!(!elsewhere.message.contains("telemetry"), "{elsewhere}");
}
