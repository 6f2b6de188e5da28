//! How sources are written, and what counts as a key.

use std::time::Duration;

use agent_box_config::{BoxConfig, Habits, SecretCommand, SecretSource, presets};

fn source(text: &str) -> Result<SecretSource, String> {
    let toml =
        format!("[credentials.a]\nsecret = {}\nenv = 'A'\ndestinations = ['a.example']", toml::Value::from(text));
    BoxConfig::parse(&toml).map(|config| config.secrets()[0].1.clone()).map_err(|error| error.to_string())
}

fn command(line: &str) -> SecretCommand {
    let Ok(SecretSource::Command(command)) = source(&format!("cmd://{line}")) else { panic!("{line} is refused") };
    command
}

#[test]
fn a_command_is_split_as_it_is_typed() {
    for (line, words) in [
        ("gh auth token", &["gh", "auth", "token"][..]),
        (" gh  auth\ttoken \r\n", &["gh", "auth", "token"]),
        (r#"op read "op://Dev Vault/a b/key""#, &["op", "read", "op://Dev Vault/a b/key"]),
        (r"'/opt/my tools/get' a\ b -field=key '$x|y'", &["/opt/my tools/get", "a b", "-field=key", "$x|y"]),
    ] {
        let SecretCommand { program, arguments, .. } = command(line);
        assert_eq!([vec![program], arguments].concat(), words);
    }
}

#[test]
fn variables_come_before_the_program() {
    let found = command("VAULT_ADDR=https://vault.example:8200 VAULT_TOKEN=secret://vault vault read a=b");
    assert_eq!(found.variables, [("VAULT_ADDR".into(), "https://vault.example:8200".into())]);
    assert_eq!(found.secrets, [("VAULT_TOKEN".into(), SecretSource::Stored("vault".into()))]);
    assert_eq!((found.paths().count(), &found.program[..]), (0, "vault"));
    let found = command("HOME=/home/me sh -c '/opt/get --config=/etc/get.conf'");
    for path in ["/home/me", "/opt/get", "/etc/get.conf"] {
        assert!(found.paths().any(|own| own == path), "{path}");
    }
}

#[test]
fn what_only_a_shell_would_understand_is_refused_and_not_repeated() {
    for (text, cause) in [
        ("cmd://get hush | head", "without a shell"),
        ("cmd://get hush > /x", "without a shell"),
        ("cmd://get \"$hush\"", "without a shell"),
        ("cmd://~/bin/get hush", "write the path from `/`"),
        ("cmd://./get hush", "relative path"),
        ("cmd://get 'hush", "not closed"),
        ("cmd://get “hush”", "curly"),
        ("cmd://A=hush", "names no program"),
        ("env://$hush", "variable's name"),
        ("hush", "secret://NAME"),
    ] {
        let message = source(text).unwrap_err();
        assert!(message.contains(cause) && !message.contains("hush"), "{text}: {message}");
    }
    assert_eq!(source("cmd://get --token hush").unwrap().to_string(), "cmd://get");
}

#[test]
fn the_limits_of_commands_are_periods() {
    let commands = BoxConfig::parse("[commands]\nrefresh = '1h'").unwrap().commands;
    assert_eq!((commands.refresh, commands.timeout), (Duration::from_secs(3600), Duration::from_secs(10)));
    assert!(BoxConfig::parse("[commands]\ntimeout = '0s'").unwrap_err().to_string().contains("not a period"));
}

#[test]
fn every_presets_key_is_recognised_and_its_placeholder_is_not() {
    let mut seen = 0;
    for preset in presets::all() {
        let word = format!("{}{}", preset.name, preset.url.map_or("", |_| "=https://a.example"));
        let files = presets::render(&presets::choose(&[word]).unwrap()).unwrap();
        for prefix in files.config.lines().filter_map(|line| line.strip_prefix("prefix = \"")?.strip_suffix('"')) {
            let key = format!("{prefix}{}", "aB3".repeat(16));
            for text in [key.clone(), format!("https://me:{key}@a.example"), format!("--key={key}")] {
                assert!(Habits::key_in(&text).is_some(), "{text}");
            }
            for text in [format!("{prefix}agentbox{}Z", "0f".repeat(24)), format!("{prefix}{}", "x".repeat(48))] {
                assert_eq!(Habits::key_in(&text), None, "{text}");
            }
            seen += 1;
        }
    }
    assert!(seen >= 6);
    for text in
        ["task-aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3", "sk-learn-Is-A-Long-Branch-Name-Of-Many-Short-Words"]
    {
        assert_eq!(Habits::key_in(text), None, "{text}");
    }
}
