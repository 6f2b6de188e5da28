//! The real boto3, against MinIO and against botocore's own signer.

use std::fs;
use std::net::TcpListener;

use lab::paths::{CA, CERTIFICATE, CERTIFICATE_KEY};
use lab::{Engine, Output, Run, TestBox, command, net, wait_until};

use super::{HERE, Issuer, TOOLS, assert_journal_holds_no_secret, policy};
use crate::protocols::{Server, assert_logged};

const KEY: [&str; 2] = ["AKIALABREAL", "lab-real-aws-secret"];

fn credential(secret: &str, place: &str, keys: &str) -> String {
    let binding = format!("secret = '{secret}'\nenv = 'AWS_ACCESS_KEY_ID'\ndestinations = ['{place}']");
    format!("[credentials.aws]\n{binding}\n[credentials.aws.aws]\nregions = ['us-east-1', 'eu-west-1']\n{keys}")
}

/// Runs a function of `sdk.py` in the box.
#[track_caller]
fn sdk(test_box: &TestBox, case: &str, place: &str) -> Output {
    let mounts = [format!("-v{TOOLS}:{TOOLS}:ro"), format!("-v{HERE}:/scripts:ro")];
    let flags = [&mounts[0], &mounts[1], "-eAWS_EC2_METADATA_DISABLED=true", "-eAWS_DEFAULT_REGION=us-east-1"];
    let python = format!("{TOOLS}/bin/python");
    Engine::Docker.run(test_box, &flags, &[&python, "-B", "/scripts/sdk.py", case, &format!("https://{place}")])
}

#[test]
fn boto3_uses_a_real_s3_server_with_a_key_and_with_a_role() {
    let dir = tempfile::tempdir().unwrap();
    for (from, to) in [(CERTIFICATE, "public.crt"), (CERTIFICATE_KEY, "private.key")] {
        fs::copy(from, dir.path().join(to)).unwrap();
    }
    let port = TcpListener::bind((net::ORIGIN, 0)).unwrap().local_addr().unwrap().port();
    let (address, place) = (format!("{}:{port}", net::ORIGIN), format!("origin.example.test:{port}"));
    let arguments = ["server", "--quiet", "--certs-dir", ".", "--address", &address, "data"];
    let mut minio = command(format!("{TOOLS}/bin/minio"), &arguments);
    minio.envs([("MINIO_ROOT_USER", KEY[0]), ("MINIO_ROOT_PASSWORD", KEY[1])]);
    minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]).env("HOME", dir.path()).current_dir(&dir);
    let _minio = Server::spawn(&mut minio, port);
    let health = format!("https://{place}/minio/health/cluster");
    wait_until("MinIO", || {
        command("curl", &["-so/dev/null", "-w%{http_code}", "--cacert", CA, &health]).run().stdout == "200"
    });

    let boxed = |name: &str, secret: &str, keys: &str| {
        fs::write(dir.path().join(name), secret).unwrap();
        let source = format!("file://{}", dir.path().join(name).display());
        TestBox::new(&policy(&[format!("{port}, access: full")])).config(&credential(&source, &place, keys))
    };
    let with_key = boxed("key", &KEY.join(":"), "services = ['s3', 'sts']");
    sdk(&with_key, "storage", &place).ok();
    assert_journal_holds_no_secret(&with_key);

    let role =
        format!("services = ['s3']\nrole_arn = 'arn:aws:iam::123456789012:role/lab'\nsts_url = 'https://{place}'");
    let json = format!("{{\n  \"Version\": 1, \"AccessKeyId\": {:?}, \"SecretAccessKey\": {:?}\n}}", KEY[0], KEY[1]);
    sdk(&boxed("json", &json, &role), "session", &place).ok();

    // The server does verify.
    let wrong = format!("{}:lab-real-but-wrong", KEY[0]);
    sdk(&boxed("wrong", &wrong, "services = ['s3']"), "session", &place).fails_with("SignatureDoesNotMatch");
    let refused = Engine::Docker.sh(&boxed("wrong", &wrong, &role), "true");
    refused.fails_with("cannot mint a token for [credentials.aws]");
    assert!(!refused.to_string().contains("lab-real"), "{refused}");
}

#[test]
fn requests_are_signed_as_botocore_would_and_keys_keep_their_spelling() {
    let issuer = Issuer::start();
    let (port, place) = (issuer.server.port, issuer.place());
    let signs = |path: &str, keys: &str| format!("{port}, path: /aws/{path}, access: full, credential_signing: {keys}");
    let test_box = TestBox::new(&policy(&[
        format!("{port}, rules: [{{allow: {{method: '*', path: '/aws/open/**'}}}}]"),
        signs("auto", "sigv4, signing_service: bedrock, signing_region: eu-west-1"),
        signs("body", "'sigv4:body', signing_service: s3, signing_region: us-east-1"),
        signs("none", "'sigv4:no_body', signing_service: s3, signing_region: us-east-1"),
        signs("lost", "sigv4, signing_service: s3"),
    ]))
    .config(&credential(&issuer.write("key", &KEY.join(":")), &place, "services = ['s3', 'bedrock']"));
    sdk(&test_box, "spellings", &place).ok();
    let expected = [
        "s3 us-east-1 /aws/open/a//b/./c/../d%3Be%20f%2B%C3%A9 hash",
        "bedrock eu-west-1 /aws/open/model/a%3A0/invoke?b=%20%2F&a=2&a=1&c None",
        "bedrock eu-west-1 /aws/auto None",
        "s3 us-east-1 /aws/body hash",
        "s3 us-east-1 /aws/none UNSIGNED-PAYLOAD",
    ];
    assert_eq!(issuer.log(), expected.map(|line| format!("signed {line}\n")).concat());
    assert_logged(&test_box, &["PUT", "/aws/open/a//b/./c/../d"]);
}
