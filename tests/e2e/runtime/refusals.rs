//! What would break a promise is refused before start, naming what to drop.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use lab::{Bundle, Engine, Run, TestBox, command};
use serde_json::json;

use super::{POLICY, api_box, host_folder};

#[track_caller]
fn refused(test_box: &TestBox, flags: &[&str], message: &str) {
    for engine in Engine::ALL {
        let output = engine.run(test_box, flags, &["printf", "%s-ran", "it"]);
        output.fails_with(message);
        assert!(!output.stdout.contains("it-ran"), "{output}");
    }
}

#[test]
fn privileges_and_the_hosts_processes() {
    let test_box = api_box();
    refused(&test_box, &["--privileged"], "drop --privileged");
    refused(&test_box, &["--cap-add", "NET_ADMIN"], "drop --cap-add NET_ADMIN");
    refused(&test_box, &["--pid", "host"], "drop --pid");
    refused(&test_box, &["-v", "/proc:/host:ro"], "the host's processes: drop -v /proc:/host");
}

#[test]
fn raw_disks() {
    // A node of the test's own, with numbers that are set aside for experiments and name no real disk.
    let disk = format!("{}/disk", host_folder(0));
    command("mknod", &[&disk, "b", "240", "0"]).run().ok();
    let test_box = api_box();
    refused(&test_box, &["--device", &format!("{disk}:/dev/disk")], "drop --device");
    refused(&test_box, &["-v", &format!("{disk}:/disk")], "raw access to a disk");
    refused(&test_box, &["-v", "/dev:/host"], "drop -v /dev:/host");
}

#[test]
fn a_mounted_socket_unless_the_box_lists_it() {
    let path = format!("{}/engine.sock", host_folder(0));
    let _server = UnixListener::bind(&path).unwrap();
    command("chmod", &["777", &path]).run().ok();
    let flags = ["-v", &format!("{path}:/run/engine.sock")];
    refused(&api_box(), &flags, "is a socket, which would bypass the fence: drop -v");
    let listing = api_box().config(&format!("[sockets]\nallow = ['{path}']"));
    super::python(
        Engine::Docker28,
        &listing,
        &flags,
        "import socket; socket.socket(socket.AF_UNIX).connect('/run/engine.sock')",
    )
    .ok();
}

#[test]
fn inherited_sockets() {
    let bundle = Bundle::new(&api_box(), &["sh", "-c", "cat <&3"]);
    let runtime = bundle.command(&["run", "--preserve-fds", "1", "--bundle", &bundle.dir, &bundle.id]);
    let with_stdin_as_3 = |stdin: OwnedFd| {
        let mut shell = command("sh", &["-c", r#"exec "$@" 3<&0 </dev/null"#, "sh"]);
        let output = shell.arg(runtime.get_program()).args(runtime.get_args()).stdin(stdin).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    let socket = || OwnedFd::from(std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    assert!(
        with_stdin_as_3(socket())
            .contains("descriptor 3 is a socket, which would bypass the fence: drop --preserve-fds")
    );
    assert_eq!(with_stdin_as_3(fs::File::open("/proc/sys/kernel/ostype").unwrap().into()), "Linux\n");

    let run = || bundle.command(&["run", "--bundle", &bundle.dir, &bundle.id]);
    assert!(
        String::from_utf8_lossy(&run().stdin(socket()).output().unwrap().stderr).contains("descriptor 0 is a socket")
    );
    run().env("LISTEN_FDS", "1").run().fails_with("LISTEN_FDS");
}

#[test]
fn a_hook_that_would_run_before_the_fence() {
    let bundle = Bundle::new(&api_box(), &["true"]);
    bundle.edit(|spec| spec["hooks"] = json!({"startContainer": [{"path": "/bin/true"}]}));
    bundle.call("run").fails_with("remove the hook");
}

#[test]
fn mounts_that_expose_our_configuration_secrets_or_journal() {
    let test_box = api_box();
    Engine::Docker28.run(&test_box, &[], &["true"]).ok();
    let link = format!("{}/link", host_folder(0));
    symlink("/etc/agent-box/secrets", &link).unwrap();
    for source in ["/", "/etc", "/etc/agent-box/secrets/api", &link] {
        refused(
            &test_box,
            &["-v", &format!("{source}:/mnt:ro")],
            "would show the workload agent-box's configuration and secrets",
        );
    }
    refused(&test_box, &["-v", "/var/lib/agent-box/boxes:/mnt:ro"], "would show the workload agent-box's journal");
    refused(&test_box, &["-v", "/usr/local/bin:/mnt"], "depends on /usr/local/bin/agent-box");
}

#[test]
fn a_secret_file_inside_any_mount() {
    let folder = host_folder(1000);
    fs::write(format!("{folder}/key"), "made-up").unwrap();
    let credential =
        format!("[credentials.api]\nsecret = 'file://{folder}/key'\nenv = 'KEY'\ndestinations = ['api.example.test']");
    refused(
        &TestBox::new(POLICY).config(&credential),
        &["-v", &format!("{folder}:/work:ro")],
        "the secret of [credentials.api]",
    );
}

#[test]
fn a_file_of_the_keepers_that_resolves_into_or_through_a_writable_mount() {
    let (repository, elsewhere) = (host_folder(1000), host_folder(0));
    fs::write(format!("{repository}/policy.yaml"), POLICY).unwrap();
    fs::write(format!("{elsewhere}/policy.yaml"), POLICY).unwrap();
    symlink(&elsewhere, format!("{repository}/hop")).unwrap();
    for target in ["policy.yaml", "hop/policy.yaml"] {
        let test_box = TestBox::new(POLICY);
        fs::remove_file(test_box.dir().join("policy.yaml")).unwrap();
        symlink(format!("{repository}/{target}"), test_box.dir().join("policy.yaml")).unwrap();
        refused(&test_box, &["-v", &format!("{repository}:/work")], "policy.yaml, which the workload could change");
        Engine::Docker28.run(&test_box, &["-v", &format!("{repository}:/work:ro")], &["true"]).ok();
    }
}

#[test]
fn a_bad_file_with_its_line_and_column() {
    let policy = TestBox::new(&POLICY.replace("access:", "acess:"));
    refused(&policy, &[], &format!("{}/policy.yaml:4:54:", policy.dir().display()));
    let config = TestBox::new(POLICY).config("[ingres]");
    refused(&config, &[], &format!("{}/box.toml:4:2:", config.dir().display()));
}

#[test]
fn a_missing_secret_by_name() {
    let credential =
        "[credentials.absent]\nsecret = 'secret://absent'\nenv = 'KEY'\ndestinations = ['api.example.test']";
    refused(
        &TestBox::new(POLICY).config(credential),
        &[],
        "the secret of [credentials.absent]: /etc/agent-box/secrets/absent: there is no such secret",
    );
}

#[test]
fn a_secret_behind_an_overlay_a_bind_mount_or_a_hard_link() {
    let (keys, parent, alias, test_box) = (host_folder(0), host_folder(0), host_folder(0), api_box());
    fs::write(format!("{keys}/key"), "made-up").unwrap();
    fs::hard_link(format!("{keys}/key"), format!("{alias}/linked")).unwrap();
    let _other = TestBox::new(POLICY).config(&format!(
        "[credentials.k]\nsecret = 'file://{keys}/key'\nenv = 'K'\ndestinations = ['api.example.test']"
    ));
    let shows = "would show the workload the secret of [credentials.k] in box";
    Engine::Podman.run(&test_box, &["-v", &format!("{keys}:/k:O")], &["true"]).fails_with(shows);
    refused(&test_box, &["-v", &format!("{alias}/linked:/k")], shows);

    let beneath = format!("{parent}/with space");
    fs::create_dir(&beneath).unwrap();
    command("mount", &["--bind", "/etc/agent-box/secrets", &beneath]).run().ok();
    for source in [&parent, &beneath] {
        refused(&test_box, &["-v", &format!("{source}:/s:ro")], "agent-box's configuration and secrets");
    }
}

#[test]
fn root_with_the_kernels_settings_writable() {
    let test_box = TestBox::new(&format!("{POLICY}process: {{ run_as_user: root }}\n"));
    for (engine, option) in [(Engine::Docker28, "systempaths=unconfined"), (Engine::Podman, "unmask=ALL")] {
        engine.run(&test_box, &["--security-opt", option], &["true"]).fails_with("root could change the host's kernel");
        engine.run(&api_box(), &["--security-opt", option], &["true"]).ok();
        engine.run(&test_box, &["-v", "/sys:/host:ro"], &["true"]).fails_with("root could change the host's kernel");
    }
}

#[test]
fn another_boxs_network_and_a_read_only_run() {
    let test_box = api_box();
    for engine in Engine::ALL {
        let first = engine.detach(&test_box, &[], super::IDLE);
        engine
            .run(&test_box, &[&format!("--network=container:{}", first.id)], &["true"])
            .fails_with("drop --network container:");
    }
    refused(&test_box, &["-v", &format!("{}:/run:ro", host_folder(0))], "drop the -v at /run");
}
