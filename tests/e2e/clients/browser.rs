//! Chromium, with its certificate checks on. It reads NSS's database in the home directory, and no variable.

use lab::paths::CA;

use super::*;

/// Chromium's own sandbox needs user namespaces, which Docker's seccomp profile denies under any runtime.
pub const CHROMIUM: &str = "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --user-data-dir=$(mktemp -d) --dump-dom";

/// NSS's own verdict on the inspected host's certificate.
const VERIFY: &str = "openssl s_client -connect api.example.test:443 </dev/null | openssl x509 >/tmp/leaf.pem &&
    vfychain -d sql:$HOME/.pki/nssdb -u 1 -a /tmp/leaf.pem";

#[test]
fn chromium_trusts_the_box() {
    assert_under_run_and_exec(debian_clients(), &[], &[("chromium", &format!("{CHROMIUM} $URL | grep 'hello from'"))]);
}

#[test]
fn chromium_keeps_the_users_own_roots_and_still_rejects_a_bad_certificate() {
    let home = format!("--volume={}:/home/agent", folder());
    let script = format!(
        "d=/home/agent/.local/share/pki/nssdb; mkdir -p $d
        certutil -d sql:$d -N --empty-password; certutil -d sql:$d -A -n own -t C,, -i {CA}; chown -R 1000 /home/agent"
    );
    debian_clients().run(Runtime::Runc, &[&home, &shared(CA)], &["sh", "-ec", &script]).ok();
    let policy = POLICY.replace("    binaries", "      - { host: badcert.example.test, port: 443 }\n    binaries");
    let container = idle(debian_clients(), &box_without_ca_files(&policy), &[&home]);
    let visit = |host| sh(&container, &format!("{CHROMIUM} https://{host}.example.test/"));
    // The supervisor was not told of the lab's CA, and says so over TLS that Chromium has accepted.
    for (host, text) in [("other", "hello from"), ("api", "agent-box: ")] {
        let page = visit(host);
        assert!(page.ok().contains(text), "{text:?} is missing:\n{page}");
    }
    // That number is ERR_CERT_AUTHORITY_INVALID.
    let page = visit("badcert");
    assert!(page.stderr.contains("net_error -202") && !page.stdout.contains("hello from"), "{page}");
}

#[test]
fn the_users_database_stays_writable_wherever_home_is() {
    let home = folder();
    std::os::unix::fs::chown(&home, Some(1000), Some(1000)).unwrap();
    let volume = format!("--volume={home}:/home/agent");
    let script = format!(
        "certutil -d sql:$HOME/.pki/nssdb -N --empty-password
        certutil -d sql:$HOME/.pki/nssdb -A -n own -t C,, -i {CA}; {VERIFY}"
    );
    let (test_box, ca) = (TestBox::new(POLICY), shared(CA));
    for flags in [&[ca.as_str()][..], &[&ca, "--read-only", "--tmpfs=/tmp"], &[&ca, &volume]] {
        let output = debian_clients().run(&test_box, flags, &["sh", "-ec", &script]);
        assert!(output.code == 0 && output.stderr.contains("Chain is good"), "{flags:?}: {output}");
    }
    assert_eq!(command("find", &[&home, "!", "-uid", "1000"]).run().ok(), "");
    assert_eq!(fs::read(format!("{home}/.pki/nssdb/pkcs11.txt")).unwrap(), b"");
}
