//! The usual ways of handing a container a key are refused.

use lab::{Engine, Output, TestBox, set_secret, unique};

use super::{IDLE, POLICY, box_with, credential, folder, made_up, put};

const SSH_KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade up\n-----END OPENSSH PRIVATE KEY-----\n";

fn run(test_box: &TestBox, flags: &[&str]) -> Output {
    Engine::Docker.run(test_box, flags, &["true"])
}

#[test]
fn a_secret_or_a_key_in_a_variable_or_an_argument() {
    let (name, value, key) = (unique("habit"), made_up(), format!("ghp_{}", "aB3".repeat(12)));
    set_secret(&name, &value);
    let strict = box_with(&format!("secret://{name}"));
    let lenient = box_with(&format!("secret://{name}")).config("[habits]\nallow_env = ['URL']\nallow_args = true");
    for (secret, what) in [(&value, "the secret of [credentials.KEY]"), (&key, "what looks like a real key (ghp_...)")]
    {
        let variable = format!("URL=https://me:{secret}@example.test/");
        let image = Engine::Podman.image(&[&format!("ENV BAKED={secret}")]);
        for (output, carrier) in [
            (run(&strict, &["-e", &variable]), "the variable URL"),
            (run(&strict, &["-e", &format!("{secret}=1")]), "a variable's name"),
            (image.run(&lenient, &[], &["true"]), "the variable BAKED"),
            (Engine::Docker28.run(&strict, &[], &["echo", "-n", secret]), "argument 2 of the command"),
        ] {
            output.fails_with(&format!("{carrier} would give the workload {what}"));
            assert!(!output.stderr.contains(secret) && output.stdout.is_empty(), "{output}");
        }
        assert_eq!(Engine::Docker.run(&lenient, &["-e", &variable], &["echo", secret]).ok(), secret);
    }
    assert!(strict.journal().iter().all(|line| !line.contains(&value) && !line.contains(&key)));

    // The placeholder replaces this one, so nothing is carried.
    let container = Engine::Docker.detach(&strict, &["-e", &format!("KEY={key}")], IDLE);
    assert!(container.exec(&["printenv", "KEY"]).ok().starts_with("agentbox"));
    let exec = Engine::Docker.cli(&["exec", "-e", &format!("TOKEN={key}"), &container.id, "env"]);
    exec.fails_with("the variable TOKEN would give the workload");
}

#[test]
fn a_part_of_a_secret_and_a_secret_in_an_exec() {
    let (name, [in_pair, in_login, lifted]) = (unique("habit"), [(); 3].map(|()| made_up()));
    set_secret(&format!("{name}-pair"), &format!("an-id-that-is-no-secret:{in_pair}"));
    set_secret(&name, &format!(r#"{{"id": "an-id-that-is-no-secret", "tokens": {{"refreshToken": "{in_login}"}}}}"#));
    let test_box = box_with(&format!("secret://{name}-pair"))
        .config(&credential("LOGIN", &format!("secret://{name}")))
        .config(&credential("CI", "env://CI_KEY"));
    let given = ["-e", &format!("CI_KEY={lifted}"), "-e", "ID=an-id-that-is-no-secret"];
    for engine in [Engine::Docker, Engine::Podman] {
        let container = engine.detach(&test_box, &given, IDLE);
        container.exec(&["true"]).ok();
        for secret in [&in_pair, &in_login, &lifted] {
            let copy = format!("COPY={secret}");
            for output in [
                engine.run(&test_box, &[&given[..], &["-e", &copy]].concat(), &["env"]),
                engine.cli(&["exec", "-e", &copy, &container.id, "env"]),
                container.exec(&["echo", secret]),
            ] {
                output.fails_with("would give the workload the secret of");
                assert!(!output.stdout.contains(secret) && !output.stderr.contains(secret), "{output}");
            }
        }
    }
}

#[test]
fn a_mount_that_shows_a_login() {
    let (test_box, top) = (TestBox::new(POLICY), folder());
    for (user, file, content, mounted) in [
        ("a", ".ssh/work", SSH_KEY, "home/a"),
        ("a", ".ssh/work", SSH_KEY, "home/a/.ssh"),
        ("a", ".ssh/work", SSH_KEY, "home/a/.ssh/work"),
        ("a", ".ssh/work", SSH_KEY, "home"),
        ("b", ".aws/credentials", "[default]\n", "home/b/.aws"),
        ("c", ".netrc", "machine a login b password c\n", "home/c/.netrc"),
        ("d", ".claude/.credentials.json", r#"{"claudeAiOauth":{"accessToken":"a"}}"#, "home/d/.claude"),
        ("e", ".config/gh/hosts.yml", "github.com:\n  oauth_token: a\n", "home/e/.config"),
        ("f", ".npmrc", "//registry.example.test/:_authToken=npm_a\n", "home/f"),
    ] {
        let file = format!("{top}/home/{user}/{file}");
        put(&file, content);
        let output = run(&test_box, &["-v", &format!("{top}/{mounted}:/in:ro")]);
        output.fails_with(&format!("would show the workload the credentials in {file}: drop -v {top}/{mounted}:/in"));
    }
    put(&format!("{top}/deploy/key"), SSH_KEY);
    for mount in ["deploy/key:/home/agent/.ssh/id_ed25519", "deploy:/root/.ssh", "deploy/key:/root/.aws/credentials"] {
        run(&test_box, &["-v", &format!("{top}/{mount}")]).fails_with(&format!("the credentials in {top}/deploy/key"));
    }
    std::os::unix::fs::symlink(format!("{top}/home/a/.ssh"), format!("{top}/keys")).unwrap();
    Engine::Podman.run(&test_box, &["-v", &format!("{top}/keys:/in")], &["true"]).fails_with(".ssh/work");

    let home = format!("{top}/home/a:/in:ro");
    assert_eq!(Engine::Docker.run(&test_box, &["-v", &home, "--tmpfs", "/in/.ssh"], &["ls", "/in/.ssh"]).ok(), "");
    let lenient = test_box.config(&format!("[habits]\nallow_files = ['{top}/home/a/.ssh']"));
    assert_eq!(Engine::Docker.run(&lenient, &["-v", &home], &["ls", "/in/.ssh"]).ok(), "work");
    run(&lenient, &["-v", &format!("{top}/home:/in:ro")]).fails_with("would show the workload the credentials");
}

#[test]
fn an_ordinary_repository_and_harmless_settings_are_mounted() {
    let (work, home) = (folder(), folder());
    let saved = format!(r#"{{"OPENAI_API_KEY":"sk-agentbox{}"}}"#, "0f".repeat(16));
    for (file, content) in [
        ("tests/fixtures/.ssh/id_rsa", SSH_KEY),
        ("tests/.netrc", "machine a login b password c\n"),
        (".aws/task-definition.json", "{}"),
        (".claude/settings.json", "{}"),
        (".docker/config.json", r#"{"credsStore":"pass"}"#),
        (".codex/auth.json", &saved),
        (".git-credentials", ""),
        (".npmrc", "//registry.example.test/:_authToken=${NPM_TOKEN}\n"),
    ] {
        put(&format!("{work}/{file}"), content);
    }
    put(&format!("{home}/.ssh/id_rsa"), SSH_KEY);
    put(&format!("{home}/.ssh/known_hosts"), "example.test ssh-ed25519 AAAA\n");
    // It leads nowhere in the container.
    std::os::unix::fs::symlink(format!("{home}/.ssh"), format!("{work}/.ssh")).unwrap();
    let mounts = ["-v", &format!("{work}:/work"), "-v", &format!("{home}/.ssh/known_hosts:/known_hosts:ro")];
    run(&TestBox::new(POLICY).config("[agent.files]\n'~/.aws/credentials' = '[default]'"), &mounts).ok();
}
