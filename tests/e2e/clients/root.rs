//! A workload that stays root, and manages packages and roots itself.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use lab::net::ORIGIN;
use lab::paths::{CA, CERTIFICATE, CERTIFICATE_KEY, ROOTFS};

use super::java::{JAVA, classes};
use super::*;

const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The certificate that the inspected host shows in this run.
fn leaf(container: &Container) -> String {
    sh(container, "openssl s_client -connect api.example.test:443 </dev/null | openssl x509").ok().into()
}

/// Which of the bundle, the hashed names and the variable vouch for `leaf`.
fn vouching(container: &Container, leaf: &str) -> String {
    let script = format!(
        "for store in '-CAfile {BUNDLE}' '-CApath /etc/ssl/certs' \"-CAfile $SSL_CERT_FILE\"; do
            echo '{leaf}' | openssl verify -no-CAfile -no-CApath -no-CAstore $store >&2 && echo yes || echo no
        done"
    );
    sh(container, &script).ok().replace('\n', " ")
}

#[test]
fn update_ca_certificates_works_and_no_earlier_run_stays_trusted() {
    let test_box = TestBox::new(&root_policy());
    let container = idle(&Engine::Docker.stock_image(), &test_box, &[]);
    let (clients, image_roots) = ([&BARE[..], &[CURL]].concat(), fs::read(format!("{ROOTFS}{BUNDLE}")).unwrap());
    assert_under_exec(&container, &test_box, &[CURL]);
    sh(&container, "update-ca-certificates").ok();
    assert_under_exec(&container, &test_box, &clients);
    let first = leaf(&container);
    assert_eq!(vouching(&container, &first), "yes yes yes");

    restart(&container);
    assert_under_exec(&container, &test_box, &clients);
    assert_eq!(vouching(&container, &first), "no no no");
    sh(&container, "update-ca-certificates").ok();
    let second = leaf(&container);
    assert_eq!([vouching(&container, &first), vouching(&container, &second)], ["no no no", "yes yes yes"]);

    test_box.write("policy.yaml", POLICY);
    restart(&container);
    assert_under_exec(&container, &test_box, &clients);
    assert_eq!(vouching(&container, &second), "no no no");
    assert_eq!(fs::read(format!("{ROOTFS}{BUNDLE}")).unwrap(), image_roots);
}

#[test]
fn a_root_that_the_workload_adds_lasts_and_one_that_the_box_drops_does_not() {
    let test_box = TestBox::new(&root_policy());
    let container = idle(&Engine::Docker.stock_image(), &test_box, &[&shared(CA)]);
    let tunnelled = || sh(&container, "curl -sS https://other.example.test/");
    tunnelled().ok();
    test_box.write("box.toml", "");
    restart(&container);
    tunnelled().fails_with("curl: (60)");
    sh(&container, &format!("cp {CA} /usr/local/share/ca-certificates/own.crt; update-ca-certificates")).ok();
    tunnelled().ok();
    restart(&container);
    tunnelled().ok();
}

#[test]
fn update_ca_certificates_works_where_the_local_roots_are_a_volume() {
    let (test_box, roots) = (box_without_ca_files(&root_policy()), folder());
    fs::copy(CA, format!("{roots}/own.crt")).unwrap();
    let volume = format!("--volume={roots}:/usr/local/share/ca-certificates");
    let container = idle(&Engine::Docker.stock_image(), &test_box, &[&volume]);
    sh(&container, "update-ca-certificates; curl -sS https://other.example.test/").ok();
    let first = leaf(&container);
    assert_eq!(vouching(&container, &first), "yes yes yes");
    restart(&container);
    assert_eq!(vouching(&container, &first), "no no no");
    assert_eq!(fs::read_dir(roots).unwrap().count(), 1);
}

#[test]
fn java_follows_update_ca_certificates_and_forgets_an_earlier_run() {
    let test_box = TestBox::new(&root_policy());
    let container = idle(debian_clients(), &test_box, &[classes()]);
    let authorities = || {
        let list = sh(
            &container,
            "keytool -list -v -cacerts -storepass changeit | grep '^Owner:.*agent-box authority' | sort -u",
        );
        list.ok().lines().map(String::from).collect::<Vec<_>>()
    };
    let update = sh(&container, "update-ca-certificates; dpkg-reconfigure ca-certificates-java");
    assert!(update.code == 0 && !update.stderr.contains("Exception"), "{update}");
    let first = authorities();
    restart(&container);
    assert_under_exec(&container, &test_box, &[JAVA]);
    let second = authorities();
    assert!(first.len() == 1 && second.len() == 1 && first != second, "{first:?}, then {second:?}");
}

/// Serves a folder over HTTPS at `origin.example.test`.
struct FileServer {
    process: Child,
    port: u16,
}

impl FileServer {
    fn new(folder: &str) -> Self {
        let program = format!(
            "import http.server as h, ssl
server, tls = h.ThreadingHTTPServer(('{ORIGIN}', 0), h.SimpleHTTPRequestHandler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('{CERTIFICATE}', '{CERTIFICATE_KEY}')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()"
        );
        let mut python = command(format!("{CONDA}/bin/python3"), &["-Bc", &program]);
        let mut process = python.current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        Self { process, port }
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn apt_installs_a_package_over_inspected_https() {
    let repository = folder();
    let build = r#"mkdir -p p/DEBIAN p/usr/bin
        printf 'Package: thing\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a thing\n' >p/DEBIAN/control
        printf '#!/bin/sh\necho installed\n' | install /dev/stdin p/usr/bin/thing
        dpkg-deb -Zgzip -b p thing.deb
        cp p/DEBIAN/control Packages
        printf 'Filename: thing.deb\nSize: %s\nSHA256: %.64s\n' $(stat -c %s thing.deb) "$(sha256sum thing.deb)" >>Packages"#;
    command("sh", &["-ec", build]).current_dir(&repository).run().ok();
    let server = FileServer::new(&repository);
    let policy =
        root_policy().replace("api.example.test, port: 443", &format!("origin.example.test, port: {}", server.port));
    let test_box = TestBox::new(&policy);
    let script = format!(
        "echo 'deb [trusted=yes] https://origin.example.test:{}/ ./' >/etc/apt/sources.list
        apt-get update >&2; apt-get install -y thing >&2; thing",
        server.port
    );
    let image = Engine::Docker.stock_image();
    assert_eq!(image.command(&test_box, &[], &["sh", "-ec", &script]).run_with(b"", PATIENCE).ok(), "installed");
    assert_eq!(sh(&idle(&image, &test_box, &[]), &script).ok(), "installed");
    assert!(test_box.journal().iter().any(|line| line.contains("/thing.deb")));
}
