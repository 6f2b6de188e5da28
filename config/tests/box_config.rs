//! `box.toml`, and the names of boxes and secrets.

use std::path::PathBuf;

use agent_box_config::{BoxConfig, BoxName, SecretName, SecretSource, Target};

const SAMPLE: &str = include_str!("fixtures/box.toml");

#[test]
fn a_full_file_loads_however_it_was_saved() {
    let config = BoxConfig::parse(SAMPLE).unwrap();
    assert_eq!(config.agent_env["EDITOR"], "vi");
    let (forge, model) = (&config.credentials["forge"], &config.credentials["model"]);
    assert_eq!(forge.secret, SecretSource::Stored("forge".into()));
    assert_eq!([forge.env.as_ref().unwrap(), &forge.prefix, &forge.header], ["FORGE_TOKEN", "fg_", "authorization"]);
    assert_eq!(model.secret, SecretSource::File("/etc/keys/model".into()));
    assert_eq!([&model.prefix, &model.header], ["", "x-api-key"]);
    assert_eq!(config.ingress.ports, [3000]);
    assert_eq!(config.upstream.ca_files, [PathBuf::from("/etc/corp/ca.pem")]);
    assert_eq!(config.sockets.allow, [PathBuf::from("/run/tool.sock")]);
    assert_eq!(BoxConfig::parse(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))), Ok(config));
    assert_eq!(BoxConfig::parse(""), Ok(BoxConfig::default()));
}

#[test]
fn a_credential_binds_only_its_hosts_ports_and_paths() {
    let forge = &BoxConfig::parse(SAMPLE).unwrap().credentials["forge"];
    let binds_host = |host: &str, port| forge.binds_host(&host.parse().unwrap(), port);
    assert!(binds_host("forge.example.com", 443) && binds_host("2001:db8::1", 443));
    assert!(!binds_host("forge.example.com", 8443) && !binds_host("a.forge.example.com", 443));
    let files = "files.example.com".parse().unwrap();
    let binds = |path| Target::parse(path).is_ok_and(|target| forge.binds(&files, 8443, &target));
    for path in ["/team", "/team?a=b", "/team/a", "/%74eam/a%2Fb"] {
        assert!(binds(path), "{path}");
    }
    for path in ["/", "/teams", "/team%2Fa", "/team/../a", "/team/..%2Fa", "/team/%2e%2e%5Ca", "/a?/team"] {
        assert!(!binds(path), "{path}");
    }
}

#[test]
fn faults_are_placed_and_explained() {
    for (from, to, position, words) in [
        ("secret://forge", "secret://../x", (6, 10), "not a secret name"),
        ("secret://forge", "env://A=b", (6, 10), "a variable's name"),
        ("secret://forge", "cmd://", (6, 10), "names no program"),
        ("file:///etc", "file://etc", (12, 10), "file:///absolute/path"),
        ("FORGE_TOKEN", "EDITOR", (7, 7), "[agent.env]"),
        ("FORGE_TOKEN", "A=B", (7, 7), "variable's name"),
        ("MODEL_KEY", "FORGE_TOKEN", (13, 7), "`forge` also uses"),
        ("fg_", "Bearer ", (8, 10), "such as `ghp_`"),
        ("X-Api-Key", "Host", (14, 10), "cannot carry"),
        ("X-Api-Key", "X Key", (14, 10), "header's name"),
        ("[\"header\"]", "[\"body\"]", (15, 14), "`body` is unknown"),
        ("[\"model.example.com\"]", "[]", (16, 16), "is empty"),
        ("model.example.com", "*.example.com", (16, 17), "without wildcards"),
        ("model.example.com", "https://a.test", (16, 17), "without a scheme"),
        ("model.example.com", "a.test:0", (16, 17), "1 to 65535"),
        ("model.example.com", "a.test/b/..", (16, 17), "write its path as `/`"),
        ("3000", "70000", (19, 10), "1 to 65535"),
        ("ports", "port", (19, 1), "`ports`"),
        ("/etc/corp/ca.pem", "ca.pem", (22, 13), "absolute"),
        ("ca_files", "no_proxy", (22, 13), "without `proxy`"),
        ("[sockets]", "[ingress]", (24, 2), "duplicate"),
    ] {
        let error = BoxConfig::parse(&SAMPLE.replace(from, to)).expect_err(to);
        assert!((error.line, error.column) == position && error.message.contains(words), "{to}: {error}");
    }
}

#[test]
fn a_secret_pasted_into_the_file_is_not_repeated() {
    let error = BoxConfig::parse(&SAMPLE.replace("secret://forge", "fg_hunter2")).unwrap_err();
    assert!(error.line == 6 && !error.message.contains("hunter2"), "{error}");
}

#[test]
fn no_proxy_covers_domains_with_all_below_them_and_address_ranges() {
    let text = "[upstream]\nproxy = 'https://Proxy.corp/'\nno_proxy = ['db', '.corp', '*.lan', '10.0.0.0/8', '::2']";
    let proxy = BoxConfig::parse(text).unwrap().upstream.proxy.unwrap();
    assert_eq!((proxy.host.with_port(proxy.port).as_str(), proxy.is_tls), ("proxy.corp:443", true));
    let exempts = |host: &str| proxy.exempts(&host.parse().unwrap());
    assert!(["db", "corp", "a.b.corp", "a.lan", "10.1.2.3", "::2"].into_iter().all(exempts));
    assert!(!["mydb", "db.example.com", "acorp", "11.0.0.1"].into_iter().any(exempts));
}

#[test]
fn faults_under_upstream_are_explained_without_a_password() {
    let certificate = |name, place| {
        format!("[upstream.client_certificates.{name}]\ncertificate='/c'\nkey='secret://k'\ndestinations=['{place}']\n")
    };
    for (text, words) in [
        ("proxy = 'http://me:hunter2@proxy:3128'".into(), "proxy_secret"),
        ("proxy = 'http://me:hunter2'".into(), "http://HOST:PORT"),
        ("proxy = 'proxy:3128'".into(), "http://HOST:PORT"),
        ("proxy = 'socks5://proxy'".into(), "http://HOST:PORT"),
        ("proxy = 'http://proxy'\nproxy_secret = 'me:hunter2'".into(), "secret://NAME"),
        ("proxy = 'http://proxy'\nno_proxy = ['a,b']".into(), "in each string"),
        (certificate("a", "a.test/x"), "host[:port]"),
        (certificate("a", "a.test") + &certificate("b", "a.test:443"), "`a` also goes there"),
    ] {
        let error = BoxConfig::parse(&format!("[upstream]\n{text}")).expect_err(&text);
        assert!(error.message.contains(words) && !error.message.contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn a_name_is_one_safe_path_component() {
    for name in ["default", "9.a_B-c", &"a".repeat(64)] {
        assert_eq!(name.parse::<BoxName>().unwrap().to_string(), name);
    }
    for name in ["", ".", "..", "a..b", "-a", "a/b", "a b", "é", &"a".repeat(65)] {
        assert!(name.parse::<BoxName>().is_err() && name.parse::<SecretName>().is_err(), "{name}");
    }
}
