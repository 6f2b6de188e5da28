//! The same everyday work under each Podman, with and without a user namespace.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::path::Path;

use lab::{Container, Engine, Image, Run, Runtime, TestBox, command, mock, unique, wait_until};
use serde_json::Value;

use super::{POLICY, runs_boxes};

const KEEP_ID: &[&str] = &["--userns=keep-id"];
/// What must be the same for the main process and for `exec`.
const IDENTITY: &str = "id; cat /proc/self/uid_map /proc/self/gid_map; cd /proc/self; readlink ns/*; \
                        grep -E '^(Cap|NoNewPrivs|Seccomp)' status";

#[test]
fn podman_4_as_root() {
    works(Engine::Podman, &[], 1234, 1234);
}

#[test]
fn podman_5_as_root() {
    works(Engine::Podman5, &[], 1234, 1234);
}

#[test]
fn podman_4_as_root_with_mapped_ids() {
    works(Engine::Podman, &["--uidmap=0:300000:65536"], 1234, 301_234);
}

#[test]
fn podman_5_as_root_with_mapped_ids() {
    // Podman 4.3 cannot mount an image for two ranges. `/etc/subuid` lists neither.
    works(Engine::Podman5, &["--uidmap=0:300000:1000", "--uidmap=1000:400000:64536"], 1234, 400_234);
}

#[test]
fn podman_4_rootless() {
    works_rootless(Engine::RootlessPodman, &[]);
}

#[test]
fn podman_5_rootless() {
    works_rootless(Engine::RootlessPodman5, &[]);
}

#[test]
fn podman_4_rootless_with_keep_id() {
    works_rootless(Engine::RootlessPodman, KEEP_ID);
}

#[test]
fn podman_5_rootless_with_keep_id() {
    works_rootless(Engine::RootlessPodman5, KEEP_ID);
}

fn works_rootless(engine: Engine, flags: &[&str]) {
    let id = engine.user().unwrap().id;
    if runs_boxes(engine) {
        works(engine, flags, if flags == KEEP_ID { id } else { 0 }, id);
    }
}

/// The working directory belongs to the user who is `inside` in the container and `outside` on the host.
fn works(engine: Engine, flags: &[&str], inside: u32, outside: u32) {
    let test_box = TestBox::of(engine, POLICY).api_credential();
    let is_mapped = flags.iter().any(|flag| flag.starts_with("--uidmap"));
    let image = if is_mapped { Image::unpacked(engine) } else { engine.stock_image() };
    // Only the engine's owner can pass through the directory above it.
    let above = format!("/tmp/{}", unique("private"));
    let work = format!("{above}/work");
    DirBuilder::new().mode(0o700).create(&above).unwrap();
    chown(&above, engine.user().map(|user| user.id), engine.user().map(|user| user.id)).unwrap();
    fs::create_dir(&work).unwrap();
    chown(&work, Some(outside), Some(outside)).unwrap();
    let volume = format!("--volume={work}:/work");
    let flags = [flags, &[&volume, "--workdir=/work"]].concat();

    let script = format!("trap 'exit 7' TERM; ({IDENTITY}) >draft; mv draft main; sleep 600 & wait");
    let container = image.detach(&test_box, &flags, &["sh", "-c", &script]);
    let written = Path::new(&work).join("main");
    wait_until("the workload to write in its volume", || written.exists());
    assert_eq!(written.metadata().unwrap().uid(), outside);
    let main = fs::read_to_string(written).unwrap();
    assert!(main.starts_with(&format!("uid={inside}(")) && main.contains("CapPrm:\t0000000000000000"), "{main}");
    assert_eq!(container.exec(&["sh", "-c", IDENTITY]).ok(), main.trim());

    reaches_only_the_api(&container, &test_box);
    assert_eq!(engine.cli(&["exec", "-t", &container.id, "tty"]).ok(), "/dev/pts/0");
    leaves_nothing(&container);

    // Under a rootless engine the user is runc's too, with the same groups.
    let who = if engine.user().is_some() { "id -u; id -G" } else { ":" };
    let script = format!("{who}; tty; echo reopened >/dev/stdout; cat /proc/self/[ug]id_map; exit 3");
    let [boxed, plain] = [(&test_box).into(), Runtime::Runc]
        .map(|runtime| image.run(runtime, &[&flags[..], &["-t"]].concat(), &["sh", "-c", &script]));
    assert_eq!((boxed.code, &boxed.stdout), (3, &plain.stdout), "{boxed}\n{plain}");
}

fn reaches_only_the_api(container: &Container, test_box: &TestBox) {
    let (allowed, denied) = (unique("allowed"), unique("denied"));
    let script = format!(
        r#"echo "$API_KEY"; curl -sS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth/{allowed}
           curl -sSi https://{denied}.wild.example.test/"#
    );
    let output = container.exec(&["sh", "-c", &script]);
    let said = output.ok();
    assert!(said.contains("\nauthorized") && said.contains(" 403") && !said.contains(mock::API_KEY), "{output}");
    assert_eq!((mock::requests(&allowed).len(), mock::queries(&denied).len()), (1, 0));

    let has_both = |text: &str| text.contains(&allowed) && text.contains(&denied);
    wait_until("both records", || has_both(&test_box.journal().concat()));
    let logs = container.engine.agent_box(&["logs", test_box.name()]);
    assert!(has_both(logs.ok()), "{logs}");
}

fn leaves_nothing(container: &Container) {
    let Container { engine, id } = container;
    let status = || {
        let rows: Vec<Value> = serde_json::from_str(engine.agent_box(&["status", "--json"]).ok()).unwrap();
        rows.into_iter().find(|row| row["container"] == **id)
    };
    let row = status().expect("status lists the container");
    assert_eq!((&row["status"], &row["pids"]["workload"]), (&"running".into(), &container.pid().into()));

    engine.cli(&["stop", id]).ok();
    assert_eq!(container.wait(), 7);
    // With mapped ids, Podman 4.3 may leave this mount of its own behind, and then fail on it.
    command("umount", &["--lazy", &format!("/var/lib/containers/storage/overlay-containers/{id}/userdata/shm")]).run();
    engine.cli(&["rm", id]).ok();
    assert_eq!(status(), None);
    for (part, pid) in row["pids"].as_object().unwrap() {
        wait_until(&format!("the {part} to end"), || !Path::new(&format!("/proc/{pid}")).exists());
    }
    let (state, runs) = engine.user().map_or(("/run/agent-box".into(), "/run/agent-box/runs".into()), |user| {
        (format!("/run/user/{}/agent-box", user.id), format!("{}/.local/state/agent-box/running", user.home()))
    });
    let run = row["run"].as_str().unwrap();
    assert!(!Path::new(&runs).join(run).exists() && !Path::new(&format!("/tmp/agent-box-{run}")).exists());
    // Other tests' entries come and go meanwhile, so only what `find` prints counts.
    assert_eq!(command("find", &[&state, "/sys/fs/cgroup", "-name", &format!("*{id}*")]).run().stdout, "");
}
