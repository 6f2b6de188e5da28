//! Upstream proxies and client certificates.

use std::fs;

use lab::{Engine, TestBox, command, mock, net, paths, set_secret, unique, wait_until};
use rcgen::{CertificateParams, DnType, KeyPair};

use super::{ORIGIN, Server, allowing, assert_logged, free_port, logs, tool};

const PASSWORD: &str = "made-up-password";

/// mitmproxy, which wants a password and signs every site with a CA of its own.
struct Corporation {
    proxy: Server,
    dir: tempfile::TempDir,
}

impl Corporation {
    fn start() -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut proxy = command(tool("mitmdump"), &["-q", "--modify-headers", "/~q/x-by/proxy"]);
        for setting in [
            format!("confdir={}", dir.path().display()),
            format!("listen_host={}", net::ORIGIN),
            format!("listen_port={port}"),
            format!("proxyauth=me:{PASSWORD}"),
            format!("ssl_verify_upstream_trusted_ca={}", paths::CA),
            format!("tcp_hosts=:{}$", net::GREETING_PORT),
            "block_global=false".into(),
        ] {
            proxy.args(["--set", &setting]);
        }
        Self { proxy: Server::program(&mut proxy, port), dir }
    }

    fn test_box(&self, scheme: &str, password: &str, endpoints: &[&str]) -> TestBox {
        let test_box = allowing(endpoints);
        let secret = format!("proxy-of-{}", test_box.name());
        set_secret(&secret, &format!("me:{password}\n"));
        let (own, lab, port) = (self.dir.path().join("mitmproxy-ca-cert.pem"), paths::CA, self.proxy.port);
        let upstream = format!(
            "[upstream]\nca_files = [{own:?}, {lab:?}]\nproxy = '{scheme}://{ORIGIN}:{port}'\n\
             proxy_secret = 'secret://{secret}'\nno_proxy = ['.private.example.test']"
        );
        test_box.write("box.toml", upstream);
        test_box.api_credential()
    }
}

#[test]
fn an_authenticating_proxy_with_its_own_ca_carries_everything_without_outside_dns() {
    let corporation = Corporation::start();
    // Nothing listens on the lab's port 53 at this address.
    let hosts =
        [format!("--add-host={ORIGIN}:{}", net::ORIGIN), format!("--add-host=private.example.test:{}", net::PRIVATE)];
    let flags = [&*format!("--dns={}", net::PROXY), &hosts[0], &hosts[1]];
    let endpoints = [
        "host: api.example.test, port: 443, access: full",
        "host: other.example.test, ports: [80, 443, 7001]",
        "host: private.example.test, port: 80",
        "host: a.wild.example.test, port: 80, allowed_ips: [11.99.0.10]",
    ];
    for scheme in ["http", "https"] {
        let (test_box, mark) = (corporation.test_box(scheme, PASSWORD, &endpoints), unique("corporate"));
        let script = format!(
            r#"set -e
            curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth/{mark}
            curl -sS https://other.example.test/{mark} http://other.example.test/{mark} http://private.example.test/{mark}
            bash -c 'head -1 </dev/tcp/other.example.test/7001'"#
        );
        let expected = "authorized\nhello from other.example.test\nhello from other.example.test\n\
                        hello from private.example.test\n220 lab ready";
        let output = Engine::Docker.run(&test_box, &flags, &["sh", "-c", &script]);
        assert_eq!(output.stdout.trim(), expected, "{scheme}: {output}\n{}", logs(&test_box));
        let requests = mock::requests(&mark);
        let proxied: Vec<_> = requests.iter().map(|request| request.header("x-by").is_some()).collect();
        assert_eq!(proxied, [true, true, true, false]);
        assert!(requests.iter().all(|request| request.header("proxy-authorization").is_none()));
    }

    let test_box = corporation.test_box("http", "wrong-password", &endpoints);
    let script = "curl -sSi https://api.example.test https://other.example.test http://other.example.test";
    let output = Engine::Docker.run(&test_box, &flags, &["sh", "-c", script]);
    assert_eq!(output.ok().matches("x-agent-box-cause: proxy_authentication").count(), 3, "{output}");
    assert_logged(&test_box, &["failed", "407", "proxy_secret"]);
    let everything = test_box.journal().concat() + &output.stdout;
    assert!(!everything.contains("wrong-password") && !everything.contains("bWU6d3Jvbmc"));

    let running = Engine::Docker.detach(&test_box, &flags, &["sleep", "600"]);
    set_secret(&format!("proxy-of-{}", test_box.name()), &format!("me:{PASSWORD}"));
    wait_until("the rotation's record", || logs(&test_box).contains("proxy_secret of [upstream] has a new value"));
    assert_eq!(running.exec(&["curl", "-sS", "https://other.example.test"]).ok(), "hello from other.example.test");
}

#[test]
fn addresses_that_the_policy_refuses_are_not_reached_through_a_proxy() {
    let endpoints =
        ["host: '*.private.example.test', port: 80", "host: api.example.test, port: 80, allowed_ips: [11.99.0.11]"];
    let test_box = allowing(&endpoints).config(&format!("proxy = 'http://{ORIGIN}:{}'", free_port()));
    let hosts = [format!("--add-host=a.private.example.test:{}", net::PRIVATE)];
    let script =
        "for host in a.private api; do curl -so /dev/null -w '%header{x-agent-box-cause} ' $host.example.test; done";
    assert_eq!(
        Engine::Docker.run(&test_box, &[&hosts[0]], &["sh", "-c", script]).ok(),
        "private_address address_not_allowed"
    );
}

#[test]
fn proxy_variables_from_the_engine_or_the_image_do_not_break_the_workload() {
    let test_box = allowing(&["host: api.example.test, ports: [80, 443]"]);
    let image = Engine::Docker.image(&["ENV http_proxy=http://proxy.example.test:3128"]);
    let flags = ["-eHTTPS_PROXY=http://proxy.example.test:3128", "-eALL_PROXY=socks5://proxy.example.test"];
    let output = image.run(&test_box, &flags, &["curl", "-sS", "http://api.example.test", "https://api.example.test"]);
    assert_eq!(output.ok(), "hello from api.example.test\nhello from api.example.test");
}

#[test]
fn a_client_certificate_goes_only_to_its_destination_and_its_key_stays_outside() {
    let dir = tempfile::tempdir().unwrap();
    let [certificate, key_file] = ["client.pem", "client.key"].map(|name| format!("{}/{name}", dir.path().display()));
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.distinguished_name.push(DnType::CommonName, "the-client");
    fs::write(&certificate, params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(&key_file, format!("\u{feff}{}", key.serialize_pem().replace('\n', "\r\n"))).unwrap();

    let [bound, other] = [(); 2].map(|()| Server::start(&["https", &certificate]));
    let test_box = allowing(&[&bound.endpoint(""), &other.endpoint("access: full")]).config(&format!(
        "[upstream.client_certificates.corp]\ncertificate = '{certificate}'\nkey = 'file://{key_file}'\n\
         destinations = ['{ORIGIN}:{}']",
        bound.port
    ));
    let ask = |server: &Server| {
        Engine::Docker.sh(&test_box, &format!("curl -sS --fail-with-body https://{ORIGIN}:{}", server.port))
    };
    assert!(ask(&bound).ok().contains("the-client"));
    ask(&other).fails_with("502");

    let mount = format!("-v{}:/mnt:ro", dir.path().display());
    Engine::Docker.run(&test_box, &[&mount], &["true"]).fails_with("the key of [upstream.client_certificates.corp]");
    let running = Engine::Docker.detach(&test_box, &[], &["sleep", "600"]);
    let key = KeyPair::generate().unwrap();
    fs::write(&key_file, key.serialize_pem()).unwrap();
    ask(&bound).fails_with("`key` is not that of the first certificate");

    // A running box keeps its pair until both files agree. The server knows only the first certificate.
    let curl = || running.exec(&["curl", "-sS", "--fail-with-body", &format!("https://{ORIGIN}:{}", bound.port)]);
    wait_until("the refusal's record", || logs(&test_box).contains("corp] keeps its value"));
    fs::write(&certificate, CertificateParams::default().self_signed(&key).unwrap().pem()).unwrap();
    wait_until("the renewal's record", || logs(&test_box).contains("corp] has a new value"));
    curl().fails_with("502");
}
