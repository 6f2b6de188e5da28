//! How `allow` treats the file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::thread;

use lab::{Output, Run, TestBox, User, agent_box, command};

use super::{policy_of, shell};

const EMPTY: &str = "version: 1\n";

fn allow(test_box: &TestBox, path: &str, flags: &[&str]) -> Output {
    let url = format!("https://api.example.test{path}");
    agent_box(&[&["allow", test_box.name(), "--binary", "/usr/bin/curl", "POST", &url], flags].concat())
}

#[test]
fn a_linked_file_keeps_its_link_mode_and_owner_and_is_replaced_once() {
    let test_box = TestBox::new("");
    let (link, real) = (test_box.dir().join("policy.yaml"), test_box.dir().join("real/p.yaml"));
    fs::create_dir(test_box.dir().join("real")).unwrap();
    fs::write(&real, EMPTY).unwrap();
    chown(&real, Some(12), Some(34)).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o440)).unwrap();
    fs::remove_file(&link).and_then(|()| symlink("real/p.yaml", &link)).unwrap();
    let old = fs::File::open(&real).unwrap();

    assert!(allow(&test_box, "/a", &["--dry-run"]).ok().starts_with("Would add"));
    assert_eq!(policy_of(&test_box), EMPTY);
    assert!(allow(&test_box, "/a", &[]).ok().starts_with("Added"));
    let new = real.metadata().unwrap();
    assert_eq!((link.is_symlink(), new.mode() & 0o7777, new.uid(), new.gid()), (true, 0o440, 12, 34));
    assert_eq!(std::io::read_to_string(old).unwrap(), EMPTY);
    assert!(allow(&test_box, "/a", &[]).ok().starts_with("Nothing to add"));
    assert_eq!(real.metadata().unwrap().ino(), new.ino());
    assert_eq!(fs::read_dir(real.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn no_rule_is_lost_among_edits_at_once() {
    let test_box = &TestBox::new(EMPTY);
    thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || allow(test_box, &format!("/{}", number % 6), &[]).ok().len());
        }
    });
    assert_eq!(policy_of(test_box).matches("POST").count(), 6);
}

#[test]
fn only_the_default_box_is_created() {
    let unwritten = TestBox::unwritten();
    allow(&unwritten, "/a", &[]).fails_with("there is no box named");
    assert!(!unwritten.dir().exists());

    // Other tests need the lab's default box to stay unwritten.
    let script =
        "mkdir -p /etc/agent-box; mount -t tmpfs none /etc/agent-box; file=/etc/agent-box/boxes/default/policy.yaml
        agent-box allow default --binary /bin/a CONNECT tcp://db.example.test:5432 >&2
        agent-box policy test $file --binary /bin/a CONNECT tcp://db.example.test:5432 >&2; stat -c %a $file";
    assert_eq!(command("unshare", &["--mount", "sh", "-ec", script]).run().ok(), "644");
}

#[test]
fn a_file_that_cannot_take_the_rule_is_left_alone() {
    for (text, stdout, stderr) in [
        ("version: 1\nnetwork_policy: {}\n", "", "policy.yaml:2:1: unknown key"),
        ("version: 1\n<<: { network_policies: { a: {} } }\n", r#"path: "/a""#, "paste the lines above"),
    ] {
        let test_box = TestBox::new(text);
        let output = allow(&test_box, "/a", &[]);
        output.fails_with(stderr);
        assert!(output.stdout.contains(stdout) && policy_of(&test_box) == text, "{output}");
    }
}

#[test]
fn a_user_with_no_boxes_is_sent_to_sudo_and_not_told_that_all_is_quiet() {
    // The passwd entry of `nobody` names a home that does not exist.
    for words in ["status", "ship", "proposals", "report", "logs a", "verify a", "policy show a", "policy suggest a"] {
        let mut as_nobody = lab::command("setpriv", &["--reuid=65534", "agent-box"]);
        as_nobody.args(words.split(' ')).run().fails_with("run this with sudo");
    }
}

#[test]
fn a_user_of_roots_engine_gets_a_sudo_command_that_works() {
    let test_box = TestBox::new(EMPTY);
    let (program, url) = ("/opt/it's $(exit 1) `x`", "https://api.example.test/a'b&c;d");
    let output = User::ALL[0].command("agent-box", &["allow", test_box.name(), "--binary", program, "GET", url]).run();
    output.fails_with("Run `sudo agent-box allow");
    assert_eq!(policy_of(&test_box), EMPTY);
    shell(output.stderr.split_once("`sudo ").unwrap().1.rsplit_once('`').unwrap().0).ok();
    let file = test_box.dir().join("policy.yaml");
    agent_box(&["policy", "test", file.to_str().unwrap(), "--binary", program, "GET", url]).ok();
}
