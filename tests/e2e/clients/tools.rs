//! Languages and package managers.

use lab::paths::CA;
use lab::{Engine, TestBox, wait_until};

use super::*;

const URLOPEN: &str = "python3 -c 'import sys, urllib.request as r
assert sys.version_info >= (3, 13)
r.urlopen(sys.argv[1])' $URL";

fn assert_with_conda(clients: &[Client]) {
    let [mount, path] = conda();
    assert_under_run_and_exec(&Engine::Docker.stock_image(), &[&mount, &path], clients);
}

#[test]
fn python_and_its_package_managers_trust_the_box() {
    assert_with_conda(&[
        ("urlopen", URLOPEN),
        ("bare-urlopen", &format!("env -i {CONDA}/bin/{URLOPEN}")),
        ("requests", "python3 -c 'import sys, requests; requests.get(sys.argv[1]).raise_for_status()' $URL"),
        ("httpx", "python3 -c 'import sys, httpx; httpx.get(sys.argv[1], timeout=None).raise_for_status()' $URL"),
        ("pip", "pip download --disable-pip-version-check --timeout 200 --index-url $URL thing || true"),
        ("uv", "echo thing | uv pip compile --index-url $URL - || true"),
        ("conda", "conda search --override-channels --channel ${URL}channel thing || true"),
    ]);
}

#[test]
fn javascript_runtimes_and_package_managers_trust_the_box() {
    assert_with_conda(&[
        ("node", "node -e 'fetch(process.env.URL).then(reply => process.exit(reply.status - 200))'"),
        ("bun", "bun -e 'await fetch(process.env.URL)'"),
        ("deno", "deno eval \"await fetch('$URL')\""),
        ("npm", "npm view --fetch-retries 0 --no-update-notifier --registry $URL thing || true"),
        ("pnpm", "mkdir project && cd project && pnpm add --fetch-retries 0 --registry $URL thing || true"),
    ]);
}

#[test]
fn go_cargo_and_git_on_gnutls_trust_the_box() {
    let cargo = concat!("--volume=", env!("CARGO"), ":/usr/local/bin/cargo:ro");
    let go = "GOPROXY=$URL GOSUMDB=off /usr/bin/go list -m example.test/thing@v1.0.0 || true";
    let clients = [
        ("go", go),
        ("bare-go", &format!("env -i HOME=$HOME {go}")),
        ("cargo", "cargo search --index sparse+$URL thing || true"),
        ("git", "ldd /usr/lib/git-core/git-remote-https | grep libcurl-gnutls && git ls-remote $URL || true"),
    ];
    assert_under_run_and_exec(debian_clients(), &[cargo], &clients);
}

#[test]
fn the_certificates_pass_strict_verification() {
    let strict = "openssl s_client -connect api.example.test:443 >leaf.pem &&
        openssl x509 -in leaf.pem -noout -issuer | grep 'agent-box authority' &&
        openssl verify -x509_strict -purpose sslserver -verify_hostname api.example.test leaf.pem && curl -sS $URL";
    assert_under_run_and_exec(&Engine::Docker.stock_image(), &[], &[("openssl", strict)]);
}

#[test]
fn a_client_with_its_own_roots_works_when_tunnelled_and_is_explained_when_inspected() {
    let roots = fs::read_to_string(CA).unwrap();
    let program = format!(
        "import ssl, sys, urllib.request as r
print(r.urlopen(sys.argv[1], context=ssl.create_default_context(cadata='''{roots}''')).read().decode())"
    );
    let test_box = TestBox::new(POLICY);
    let container = idle(&Engine::Docker.stock_image(), &test_box, &[]);
    let get = |url| exec(&container, &["python3", "-c", &program, url]);
    assert_eq!(get("https://other.example.test/").ok(), "hello from other.example.test");
    get("https://api.example.test/").fails_with("CERTIFICATE_VERIFY_FAILED");
    let explains =
        |line: &String| ["distrusts", "api.example.test", "tls: skip"].iter().all(|text| line.contains(text));
    wait_until("a record of the distrust and its fix", || test_box.journal().iter().any(explains));
}
