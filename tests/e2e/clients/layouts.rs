//! Where distributions keep their roots. Each layout is made from the stock image.

use lab::paths::CA;

use super::*;

const DEBIAN: &str = "/etc/ssl/certs/ca-certificates.crt";
const TUNNELLED: &str = "curl -sS https://other.example.test/";
const HELLO: &str = "hello from other.example.test";

/// What a Dockerfile's `RUN script` makes of the stock image. The script can read the lab's CA.
fn stock_after(script: &str) -> Image {
    let ca = shared(CA);
    let container = Engine::Docker.detach(Runtime::Runc, &[&ca, "--network=none"], &["sleep", "infinity"]);
    sh(&container, script).ok();
    let image = Image { engine: container.engine, name: format!("localhost/{}", unique("image")) };
    container.engine.command(&["commit", "--pause=false", &container.id, &image.name]).run_with(b"", PATIENCE).ok();
    image
}

/// Asserts that a client built for any of `bundles`, with no variable, trusts the box.
#[track_caller]
fn assert_bundles(image: &Image, bundles: &[&str]) {
    let client = |path: &&str| (path.replace('/', "-"), format!("env -i curl -sS --capath /none --cacert {path} $URL"));
    let clients: Vec<_> = bundles.iter().map(client).collect();
    let clients: Vec<Client> = clients.iter().map(|(name, client)| (&**name, &**client)).chain([CURL]).collect();
    assert_under_run_and_exec(image, &[], &clients);
}

#[test]
fn children_that_lost_their_environment_trust_the_box_on_every_engine() {
    for engine in Engine::ALL {
        assert_under_run_and_exec(&engine.stock_image(), &[], &BARE);
    }
}

#[test]
fn a_bundle_past_the_limit_is_left_alone_and_the_variables_still_work() {
    let image = stock_after(&format!("truncate -s 8388609 {DEBIAN}"));
    let script = format!("stat -c %s {DEBIAN}; curl -sS https://api.example.test/");
    assert_eq!(
        image.run(&TestBox::new(POLICY), &[], &["sh", "-c", &script]).ok(),
        "8388609\nhello from api.example.test"
    );
}

#[test]
fn an_openssl_with_only_hashed_names_trusts_the_box() {
    let image = stock_after("rm /usr/lib/ssl/cert.pem");
    for policy in [POLICY, &root_policy()] {
        let test_box = TestBox::new(policy);
        let container = idle(&image, &test_box, &[]);
        restart(&container);
        assert_under_exec(&container, &test_box, &BARE);
    }
}

#[test]
fn alpines_layout_trusts_the_box() {
    let image = stock_after("rm -r /usr/lib/ssl; ln -s certs/ca-certificates.crt /etc/ssl/cert.pem");
    assert_bundles(&image, &[DEBIAN, "/etc/ssl/cert.pem"]);
}

#[test]
fn red_hats_layout_trusts_the_box() {
    let extracted = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";
    let image = stock_after(&format!(
        "install -D -m 444 {DEBIAN} {extracted}; rm -r /etc/ssl/certs /usr/lib/ssl
        mkdir -p /etc/pki/tls/certs /etc/pki/ca-trust/source/anchors; ln -s ../pki/tls/certs /etc/ssl/certs
        ln -s {extracted} /etc/pki/tls/certs/ca-bundle.crt; ln -s {extracted} /etc/pki/tls/cert.pem"
    ));
    let anchor = "/etc/pki/ca-trust/source/anchors/agent-box-0.crt";
    assert_bundles(
        &image,
        &["/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/certs/ca-bundle.crt", anchor],
    );
}

#[test]
fn an_image_with_no_bundle_trusts_the_box_and_the_hosts_roots_also_after_a_restart() {
    let (image, test_box) = (stock_after("rm -r /etc/ssl/certs /usr/share/ca-certificates"), TestBox::new(POLICY));
    let clients = [&BARE[..], &[CURL]].concat();
    assert_under_run(&image, &test_box, &["--read-only"], &clients);
    let container = idle(&image, &test_box, &[]);
    restart(&container);
    assert_under_exec(&container, &test_box, &clients);
    let host_roots = fs::read_to_string(DEBIAN).unwrap();
    assert!(sh(&container, &format!("cat {DEBIAN}")).ok().contains(host_roots.trim()));
}

#[test]
fn the_images_own_roots_keep_working() {
    let test_box = box_without_ca_files(POLICY);
    Engine::Docker.sh(&test_box, TUNNELLED).fails_with("certificate");
    let in_bundle = stock_after(&format!("cat {CA} >>{DEBIAN}"));
    let twice = format!("{TUNNELLED} && env -i {TUNNELLED}");
    assert_eq!(in_bundle.run(&test_box, &[], &["sh", "-c", &twice]).ok(), format!("{HELLO}\n{HELLO}"));
    let in_variable = stock_after(&format!("cp {CA} /own.pem"));
    assert_eq!(in_variable.run(&test_box, &["--env=CURL_CA_BUNDLE=/own.pem"], &["sh", "-c", TUNNELLED]).ok(), HELLO);
}

#[test]
fn links_in_the_image_lead_to_nothing_of_the_hosts() {
    let host = folder();
    let (bundle, content) = (format!("{host}/bundle.pem"), fs::read_to_string(CA).unwrap());
    fs::write(&bundle, &content).unwrap();
    let image = stock_after(&format!(
        "ln -s {bundle} /etc/ssl/cert.pem; ln -s ../../../../../../../..{bundle} /etc/ssl/ca-bundle.pem
        rmdir /usr/local/share/ca-certificates; ln -s {host} /usr/local/share/ca-certificates; ln -s {host} /root/.pki
        mkdir -p /etc/ssl/certs/java /etc/pki; mkfifo /etc/ssl/certs/java/cacerts; ln -s tls /etc/pki/tls"
    ));
    for policy in [POLICY, &root_policy()] {
        image.run(&box_without_ca_files(policy), &[], &["sh", "-c", TUNNELLED]).fails_with("curl: (60)");
    }
    assert_eq!(fs::read_dir(&host).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(bundle).unwrap(), content);
}

#[test]
fn links_into_a_volume_neither_write_it_nor_copy_what_is_no_certificate() {
    let host = folder();
    let content = format!("private words\n{}", fs::read_to_string(CA).unwrap());
    fs::write(format!("{host}/bundle.pem"), &content).unwrap();
    let image = stock_after(&format!(
        "ln -sf /volume/bundle.pem {DEBIAN}
        rmdir /usr/local/share/ca-certificates; ln -s /volume /usr/local/share/ca-certificates"
    ));
    let (test_box, volume) = (TestBox::new(&root_policy()), format!("--volume={host}:/volume"));
    let container = idle(&image, &test_box, &[&volume]);
    assert_under_exec(&container, &test_box, &[CURL]);
    assert!(!sh(&container, "cat /run/agent-box/ca-bundle.pem").ok().contains("private"));
    assert_eq!(fs::read_dir(&host).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(format!("{host}/bundle.pem")).unwrap(), content);
}
