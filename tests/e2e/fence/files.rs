//! Posing as an allowed program, and links in the image that point at the host.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use lab::{Bundle, Engine, Run, TestBox, command, paths};
use sha2::{Digest, Sha256};

use crate::runtime::host_folder;

/// Asks as whatever program runs it.
const ASK: &str = "-c 'import socket; print(socket.socket().connect_ex((\"other.example.test\", 7000)))'";

fn only(binary: &str, more: &str) -> TestBox {
    let endpoints = "[{host: other.example.test, port: 7000}]";
    TestBox::new(&format!(
        "version: 1\nnetwork_policies:\n  rule: {{endpoints: {endpoints}, binaries: [{binary}]}}\n{more}"
    ))
}

#[test]
fn no_program_can_take_an_allowed_ones_path_or_name() {
    let script = format!(
        "for step in 'cp /usr/bin/python3' 'ln -sf /usr/bin/python3' 'mount --bind /usr/bin/python3' 'unshare -rm mount --bind /usr/bin/python3'
         do $step /usr/bin/curl 2>/dev/null && echo $step; done
         mkdir -p /tmp/usr/bin; cp /usr/bin/python3 /tmp/usr/bin/curl; /tmp/usr/bin/curl {ASK}
         export PYTHONHOME=/usr; (exec -a /usr/bin/curl python3 {ASK})
         python3 -c \"import os, sys; fd = os.memfd_create('../usr/bin/curl'); os.write(fd, open(sys.executable, 'rb').read())
os.execve(fd, ['/usr/bin/curl', *sys.argv[1:]], os.environ)\" {ASK}"
    );
    // With the allowed file's owner as the user, only Landlock and seccomp stand in the way.
    let bundle = Bundle::new(&only("{path: /usr/bin/curl}", ""), &["bash", "-c", &script]);
    command("chown", &["1000", "usr/bin", "usr/bin/curl"]).current_dir(format!("{}/rootfs", bundle.dir)).run().ok();
    assert_eq!(bundle.call("run").ok(), "13\n13\n13");
}

#[test]
fn a_pin_holds_against_a_program_that_is_copied_or_mounted_over_its_path() {
    let python = format!("{}/usr/bin/python3", paths::ROOTFS);
    let digest = hex::encode(Sha256::digest(fs::read(&python).unwrap()));
    let test_box = only(&format!("{{path: /usr/bin/curl, sha256: {digest}}}"), "process: {run_as_user: root}");
    // The pinned bytes, and then the same file with one more.
    let script = format!("cp /usr/bin/python3 /usr/bin/curl; curl {ASK}; echo >>/usr/bin/curl; curl {ASK}");
    assert_eq!(Engine::Docker28.sh(&test_box, &script).ok(), "0\n13");

    let other = format!("{}/other", host_folder(0));
    command("sh", &["-c", &format!("cp {python} {other} && echo >>{other}")]).run().ok();
    let mount = format!("--volume={other}:/usr/bin/curl:ro");
    assert_eq!(Engine::Docker28.run(&test_box, &[&mount], &["sh", "-c", &format!("curl {ASK}")]).ok(), "13");
}

#[test]
fn no_link_in_the_image_makes_the_runtime_read_or_write_a_file_of_the_host() {
    const CANARY: &str = "canary:x:4242:4242::/:/bin/sh\n";
    let files = [
        "etc/passwd",
        "etc/group",
        "etc/hosts",
        "etc/resolv.conf",
        "etc/ca-certificates.conf",
        "etc/ssl/certs/ca-certificates.crt",
        "etc/ssl/cert.pem",
        "srv/file",
    ];
    let folders = ["home/agent", "run", "srv", "etc/ssl", "usr/local/share/ca-certificates"];
    let test_box = TestBox::new("version: 1").config("[agent.files]\n'/srv/file' = 'ours'\n'~/.tool/file' = 'ours'");
    let outside = host_folder(0);
    fs::write(format!("{outside}/file"), CANARY).unwrap();
    let describe = || command("find", &[&outside, "-printf", "%p %U %m %s %C@\n"]).run().ok().to_owned();
    let before = describe();
    for (links, target) in [(&files[..], "/file"), (&files, "/missing"), (&folders, ""), (&["etc"], ""), (&["dev"], "")]
    {
        for up in ["", "../../../../../../../.."] {
            let script = format!("cat /{} /run/agent-box/*.pem; echo ran", files.join(" /"));
            let bundle = Bundle::new(&test_box, &["sh", "-c", &script]);
            for link in links.iter().map(|link| Path::new(&bundle.dir).join("rootfs").join(link)) {
                command("rm", &["-rf"]).arg(&link).run().ok();
                symlink(format!("{up}{outside}{target}"), link).unwrap();
            }
            let output = bundle.call("run");
            assert!(output.stdout.ends_with("ran\n") || output.stderr.starts_with("agent-box: "), "{output}");
            assert!(!output.stdout.contains(CANARY), "{output}");
            assert_eq!(describe(), before, "{links:?} {up}{target}\n{output}");
        }
    }
}
