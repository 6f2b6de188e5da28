//! Plants a secret in each kind of source, and looks for them everywhere.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lab::{Container, Engine, Run, Runtime, TestBox, command, set_secret, unique};

use super::{POLICY, credential, folder, in_memory, made_up, pid_of, put, sent};

const NAMES: [&str; 4] = ["STORED", "FILE", "COMMAND", "VARIABLE"];

struct Planted {
    since: String,
    values: [String; 4],
    config: String,
}

impl Planted {
    fn new() -> Self {
        let since = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - 1).to_string();
        let (values, stored, folder) = (NAMES.map(|_| made_up()), unique("hunt"), folder());
        set_secret(&stored, &values[0]);
        put(&format!("{folder}/key"), &values[1]);
        lab::install_script(format!("{folder}/get"), &format!("echo {0}; echo {0} >&2", values[2]));
        let sources = [
            format!("secret://{stored}"),
            format!("file://{folder}/key"),
            format!("cmd://{folder}/get"),
            "env://GIVEN".into(),
        ];
        let config = NAMES.iter().zip(sources).map(|(name, source)| credential(name, &source) + "\n").collect();
        Self { since, values, config }
    }

    /// Runs the hunter as a child of the first process, which it may therefore inspect. Gives the container, what was
    /// found, and how much was searched.
    fn hunt<'a>(
        &self,
        engine: Engine,
        runtime: impl Into<Runtime<'a>>,
        flags: &[&str],
    ) -> (Container, Vec<String>, String) {
        let list = NAMES
            .iter()
            .zip(&self.values)
            .map(|(name, value)| format!("{name}={}", String::from_iter(value.chars().rev())));
        let list: Vec<String> = list.collect();
        let script = r#"python3 -c "$0" "$@" > /tmp/hunt 2>&1; touch /tmp/done; exec sleep 600"#;
        let mut words = vec!["sh", "-c", script, include_str!("hunt.py"), &self.since];
        words.extend(list.iter().map(String::as_str));
        let container = engine.detach(runtime, flags, &words);
        let wait = "until [ -e /tmp/done ]; do sleep 0.2; done; cat /tmp/hunt";
        let output = engine.command(&["exec", &container.id, "sh", "-c", wait]).run_with(b"", Duration::from_secs(600));
        let mut found: Vec<String> = output.ok().lines().map(String::from).collect();
        let searched = found.pop_if(|last| last.starts_with("searched")).unwrap_or_else(|| panic!("{output}"));
        (container, found, searched)
    }
}

fn count(searched: &str, kind: &str) -> usize {
    searched.split(' ').find_map(|word| word.strip_prefix(kind)?.strip_prefix('=')).unwrap().parse().unwrap()
}

fn nothing_is_found(engine: Engine, process: &str, uid: &str) {
    let planted = Planted::new();
    let test_box = TestBox::new(&format!("{POLICY}{process}")).config(&planted.config);
    let given = format!("{}/env", folder());
    put(&given, &format!("GIVEN={}\n", planted.values[3]));
    let (container, found, searched) = planted.hunt(engine, &test_box, &["--env-file", &given]);
    assert_eq!(container.exec(&["id", "-u"]).ok(), uid);
    for (name, value) in NAMES.iter().zip(&planted.values) {
        assert_eq!(&sent(name, |command| container.exec(command)), value);
    }

    assert_eq!(found, [""; 0]);
    assert!(count(&searched, "files") > 1000 && count(&searched, "proc") > 50, "{searched}");
    assert!(count(&searched, "replies") > 40, "{searched}");

    let values: Vec<&str> = planted.values.iter().map(String::as_str).collect();
    let [netfence, supervisor, keeper] = ["netfence", "supervisor", "keeper"].map(|part| pid_of(&container.id, part));
    assert_eq!(in_memory(supervisor, &values), values);
    assert_eq!(in_memory(netfence, &values), [""; 0]);
    // The keeper has dropped what it can read again.
    assert_eq!(in_memory(keeper, &values), values[2..]);
    for pid in [netfence, supervisor, keeper] {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
        let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
        assert_eq!(core.split_whitespace().collect::<Vec<_>>(), ["0", "0", "bytes"]);
    }

    // The lab has its own /proc, /run and /var/lib.
    let logs = container.logs();
    let script = "cat /proc/[0-9]*/cmdline /run/lab/*.log; find /run/agent-box \"$0\" -type f -exec cat {} +";
    let journal = format!("/var/lib/agent-box/boxes/{}", test_box.name());
    let outside = command("sh", &["-c", script, &journal]).run().stdout + &logs.stdout + &logs.stderr;
    assert!(
        outside.contains("resourceLogs")
            && (engine.is_podman() || outside.contains("level="))
            && outside.contains("sleep\0")
    );
    assert!(!values.iter().any(|value| outside.contains(value)));
}

#[test]
fn the_workload_finds_nothing() {
    nothing_is_found(Engine::Docker28, "", "1000");
}

#[test]
fn root_finds_nothing() {
    nothing_is_found(Engine::Podman, "process: { run_as_user: root }\n", "0");
}

#[test]
fn under_runc_the_same_hunt_finds_them() {
    let (planted, folder) = (Planted::new(), folder());
    let given: String = NAMES.iter().zip(&planted.values).map(|(name, value)| format!("{name}={value}\n")).collect();
    put(&format!("{folder}/env"), &given);
    let (pem, der) = (format!("{folder}/ca.key"), format!("{folder}/ca.der"));
    command("openssl", &["genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", &pem])
        .run()
        .ok();
    command("openssl", &["pkcs8", "-topk8", "-nocrypt", "-outform", "DER", "-in", &pem, "-out", &der]).run().ok();
    let flags =
        ["--env-file", &format!("{folder}/env"), "-v", &format!("{folder}:/in"), "-e", "CURL_CA_BUNDLE=/ca.pem"];
    let trust = format!("{}:/ca.pem", lab::paths::CA);
    let (_, found, _) = planted.hunt(Engine::Podman, Runtime::Runc, &[&flags[..], &["-v", &trust]].concat());
    for place in [
        "a secret in /proc/1/environ",
        "a secret in /in/env",
        "a secret in https://api.example.test/reflect",
        "a key in /in/ca.key",
        "a key in /in/ca.der",
    ] {
        assert!(found.contains(&format!("found {place}")), "{place}: {found:?}");
    }
}
