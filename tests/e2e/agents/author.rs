//! `agent-box init` and `agent-box secret`, as root and as an ordinary user.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use lab::paths::AGENT_BOX;
use lab::{Engine, Output, Run, TestBox, agent_box, command, unique};

use super::world::on_terminal;

fn stored(name: &str) -> PathBuf {
    Path::new("/etc/agent-box/secrets").join(name)
}

fn set(name: &str, value: &str) -> Output {
    command(AGENT_BOX, &["secret", "set", name]).run_with_stdin(value)
}

#[test]
fn the_printed_command_starts_a_box_without_presets_which_denies_everything() {
    let test_box = TestBox::unwritten();
    let said = agent_box(&["init", test_box.name()]);
    let printed = said.ok().lines().find(|line| line.starts_with("  podman ")).unwrap_or_else(|| panic!("{said}"));
    let typed = printed.replace("-it", "--pull=never").replace("IMAGE", &Engine::Podman.stock_image().name);
    let typed = typed.replace("COMMAND", "curl -fsS https://api.example.test/");
    command("sh", &["-c", &typed]).current_dir(tempfile::tempdir().as_ref().unwrap()).run().fails_with("403");
}

#[test]
fn init_writes_nothing_if_either_file_exists() {
    for (there, absent) in [("policy.yaml", "box.toml"), ("box.toml", "policy.yaml")] {
        let test_box = TestBox::unwritten();
        test_box.write(there, "mine");
        agent_box(&["init", test_box.name(), "claude"]).fails_with(&format!("{there} exists"));
        assert_eq!(fs::read_to_string(test_box.dir().join(there)).unwrap(), "mine");
        assert!(!test_box.dir().join(absent).exists());
    }
}

#[test]
fn a_secret_is_stored_for_its_owner_alone_listed_and_removed() {
    let name = unique("key");
    let outputs = [set(&name, "first"), set(&name, "s3cret"), agent_box(&["secret", "ls"])];
    assert!(outputs.iter().all(|output| output.ok().contains(&name) && !output.to_string().contains("s3cret")));
    assert_eq!(fs::read_to_string(stored(&name)).unwrap(), "s3cret");
    assert_eq!([stored(&name), stored("")].map(|path| path.metadata().unwrap().mode() & 0o777), [0o600, 0o700]);
    agent_box(&["secret", "rm", &name]).ok();
    assert!(!agent_box(&["secret", "ls"]).ok().contains(&name));
    agent_box(&["secret", "rm", &name]).fails_with("there is no secret");
}

#[test]
fn a_bad_secret_is_not_repeated_and_leaves_the_old_one() {
    let name = unique("key");
    set(&name, "old").ok();
    for (output, cause) in [
        (set(&name, "\n"), "empty"),
        (set(&name, "s3cret\nmore"), "several lines"),
        (set(&name, &"s3cret".repeat(1 << 18)), "longer than"),
        (set("../s3cret", "x"), "not a secret's name"),
        (set(&format!("{name}=s3cret"), ""), "history"),
        (agent_box(&["secret", "set", &name, "s3cret"]), "history"),
    ] {
        output.fails_with(cause);
        assert!(!output.stderr.contains("s3cret"), "{output}");
    }
    assert_eq!(fs::read_to_string(stored(&name)).unwrap(), "old");
}

#[test]
fn the_prompt_shows_nothing_and_gives_the_echo_back() {
    let name = unique("key");
    let typing = |keys: &str| on_terminal(&[["not shown", keys]], &command(AGENT_BOX, &["secret", "set", &name]));
    assert!(!typing("s3cret\r").ok().contains("s3cret"));
    for (keys, cause) in [("half\x03", "cancelled"), (&format!("{}\r", "k".repeat(5000)), "too long")] {
        let output = typing(keys);
        output.fails_with(cause);
        assert_eq!(output.stderr, "");
    }
    assert_eq!(fs::read_to_string(stored(&name)).unwrap(), "s3cret\n");
}

#[test]
fn an_ordinary_user_gets_the_sudo_command_unless_the_engine_is_rootless() {
    let user = unique("user");
    let home = Path::new("/tmp").join(&user);
    command("useradd", &["--no-log-init", "--create-home", "--home-dir", home.to_str().unwrap(), &user]).run().ok();
    let run = |engines: &[&str], args: &str| {
        let path = home.join(engines.concat());
        fs::create_dir_all(&path).unwrap();
        for engine in engines.iter().filter(|engine| !path.join(engine).exists()) {
            symlink(format!("/usr/bin/{engine}"), path.join(engine)).unwrap();
        }
        let mut as_user =
            command("setpriv", &["--reuid", &user, "env", &format!("PATH={}", path.display()), AGENT_BOX]);
        as_user.args(args.split(' ')).run_with_stdin("s3cret")
    };
    let own = home.join(".config/agent-box");
    for engines in [&["docker"][..], &["docker", "podman"]] {
        for args in ["init mine claude npm=https://mirror.example.test", "secret set key", "secret ls"] {
            run(engines, args).fails_with(&format!("`sudo agent-box {args}`"));
        }
    }
    assert!(!own.exists());

    let said = run(&["podman"], "init mine claude");
    assert!(said.ok().contains("Next:\n  agent-box secret set anthropic\n  podman "), "{said}");
    run(&["docker", "podman"], "secret set anthropic --rootless").ok();
    assert!(own.join("boxes/mine/policy.yaml").exists() && own.join("secrets/anthropic").exists());
}
