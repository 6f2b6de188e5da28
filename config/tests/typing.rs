//! The ways in which people save and type the two files: each means the same, or its error names the cause.

use agent_box_config::amend::{Access, Outcome, Wish, allow};
use agent_box_config::{BoxConfig, Policy, decode};

const POLICY: &str = include_str!("fixtures/policy.yaml");
const CONFIG: &str = include_str!("fixtures/box.toml");

fn saved(text: &str) -> Vec<String> {
    vec![
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replacen('\n', "\r\n", 7),
        text.replace('\n', " \t\n"),
        format!("\n\n{}", text.trim_end()),
    ]
}

/// The compiled rules and sandbox settings, without the text's hash.
fn meaning(text: &str) -> String {
    let policy = Policy::parse(&decode(text.into()).unwrap()).expect(text);
    let callers = [
        ("/usr/bin/git", "forge.example.com", 443),
        ("/home/a/.tools/python3", "a.packages.example.com", 80),
        ("/bin/a", "cache.internal", 6379),
    ];
    let grants =
        callers.map(|(program, host, port)| policy.connect(&[program.into()], &host.parse().unwrap(), port).unwrap());
    let sandbox = (policy.filesystem(), policy.landlock_required(), policy.run_as_user(), policy.run_as_group());
    format!("{grants:?}{sandbox:?}").to_lowercase()
}

#[test]
fn a_policy_means_the_same_and_takes_a_rule_however_it_is_typed() {
    let typed = [
        ("\n", "\r"),
        (": 443", ": \"443\""),
        ("[80, 443]", "['80', 443, ]"),
        ("version: 1", "---\nversion: '1'"),
        ("1500", "\"1500\""),
        ("true", "True"),
        ("true", "\"true\""),
        (": ", ":\t"),
        ("GET", "get"),
        ("read-only", "Read-Only"),
        ("forge.example.com", "Forge.Example.COM."),
    ];
    let host = "zone.example.com".parse().unwrap();
    let wish =
        Wish { program: "/bin/a".into(), host, port: 443, access: Access::Reading, is_private: false, rule: None };
    for text in saved(POLICY).into_iter().chain(typed.map(|(from, to)| POLICY.replace(from, to))) {
        assert_eq!(meaning(&text), meaning(POLICY), "{text}");
        let Ok(Outcome::Added(amendment)) = allow(&text, &wish) else { panic!("{text}") };
        assert_eq!(meaning(&amendment.text), meaning(POLICY), "{text}");
    }
}

#[test]
fn a_mistyped_policy_names_the_cause() {
    for (from, to, cause) in [
        ("\n  ", "\n\t", "tabs"),
        ("version", "Version", "unknown key `Version`"),
        ("true", "yes", "`true` or `false`"),
        ("port: 443\n", "port: 443.0\n", "not a port"),
        ("version: 1", "version:\u{a0}1", "no-break space"),
        ("# An", "```yaml\n# An", "code fence"),
        ("host: forge.example.com", "host: https://forge.example.com", "without a scheme"),
    ] {
        let error = Policy::parse(&POLICY.replace(from, to)).expect_err(to);
        assert!(error.message.contains(cause), "{to:?}: {error}");
    }
}

#[test]
fn a_box_toml_means_the_same_however_it_is_typed() {
    let typed =
        [(" = ", "\t=\t"), ("\n", "\n\t"), ("\"", "'"), ("X-Api-Key", "x-api-key"), ("model.example", "MODEL.example")];
    for text in saved(CONFIG).into_iter().chain(typed.map(|(from, to)| CONFIG.replace(from, to))) {
        assert_eq!(BoxConfig::parse(&text), BoxConfig::parse(CONFIG), "{text}");
    }
}

#[test]
fn a_mistyped_box_toml_names_the_cause() {
    for (from, to, cause) in [
        ("\n", "\r", "carriage return"),
        ("[3000]", "[\"3000\"]", "string \"3000\""),
        ("[ingress]", "[Ingress]", "`Ingress`"),
        ("env = ", "env\u{a0}= ", "no-break space"),
        ("# One", "```toml\n# One", "code fence"),
    ] {
        let error = BoxConfig::parse(&CONFIG.replace(from, to)).expect_err(to);
        assert!(error.message.contains(cause), "{to:?}: {error}");
    }
}
