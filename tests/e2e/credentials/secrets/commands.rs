//! `cmd://`.

use std::fs;

use lab::{Engine, TestBox, agent_box, set_secret, unique};

use super::{POLICY, box_with, credential, folder, made_up, put, sent};

#[test]
fn a_command_gets_its_words_a_home_and_a_path_and_nothing_of_ours() {
    let (name, stored, folder) = (unique("tool"), unique("token"), folder());
    put(&format!("{folder}/runs"), "");
    set_secret(&stored, "from-the-store\n");
    // Another test's `doctor` may run it too, with a file for its stderr.
    let script = format!(
        r#"[ -f /proc/self/fd/2 ] || echo run >> {folder}/runs
        echo "$1,$2,$HOME,$ADDRESS,$TOKEN,${{ENGINES_OWN-unset}},$(ls /proc/self/fd | tr -d '\n'),$(ulimit -c),$(
            awk '/^CapEff/ {{ print $2 }}' /proc/self/status)"
        sleep 600 &"#
    );
    lab::install_script(format!("/usr/local/bin/{name}"), &script);
    let source = format!("cmd://ADDRESS=https://vault.example TOKEN=secret://{stored} {name} 'a $b' \"c d\"");
    let test_box = box_with(&source).config(&credential("SAME", &source));
    for engine in Engine::ALL {
        let run = |command: &[&str]| {
            lab::Run::run(engine.stock_image().command(&test_box, &[], command).env("ENGINES_OWN", "set"))
        };
        // `ls` itself has the fourth descriptor, and the one capability reads files.
        let expected = "a $b,c d,/root,https://vault.example,from-the-store,unset,0123,0,0000000000000004";
        assert_eq!(sent("KEY", run), expected);
    }
    assert_eq!(fs::read_to_string(format!("{folder}/runs")).unwrap(), "run\n".repeat(Engine::ALL.len()));
}

#[test]
fn a_command_that_gives_no_secret_stops_the_start_and_is_not_quoted() {
    let (program, value) = (format!("{}/get", folder()), made_up());
    let test_box = box_with(&format!("cmd://{program} {value}"));
    let refused = |test_box: &TestBox, cause: &str| {
        let output = Engine::Docker.run(test_box, &[], &["true"]);
        output.fails_with(&format!("cannot get the secret of [credentials.KEY]: cmd://{program}: {cause}"));
        assert!(!output.stderr.contains(&value), "{output}");
    };
    refused(&test_box, "there is no such program");
    for (script, cause) in [
        ("true", "its output is not a secret: it is empty"),
        ("echo $1; echo $1", "it has several lines"),
        ("yes $1", "it printed more than 16384 bytes"),
        ("echo $1; echo not logged in >&2; exit 3", "it failed (exit status: 3)"),
    ] {
        lab::install_script(&program, script);
        refused(&test_box, cause);
    }
    assert!(agent_box(&["doctor"]).stderr.contains("not logged in"));

    lab::install_script(&program, &format!("echo $1; echo $$ > {program}.pid; exec sleep 600"));
    refused(&test_box.config("[commands]\ntimeout = '2s'"), "it did not finish in 2s");
    let pid = fs::read_to_string(format!("{program}.pid")).unwrap();
    assert!(!fs::exists(format!("/proc/{}", pid.trim())).unwrap());
}

#[test]
fn no_workload_may_write_what_a_command_runs() {
    let (shared, outside, value) = (folder(), folder(), made_up());
    let script = format!("echo {value}");
    lab::install_script(format!("{shared}/get"), &script);
    lab::install_script(format!("{outside}/get"), &script);
    std::os::unix::fs::symlink(format!("{shared}/get"), format!("{outside}/link")).unwrap();
    let (writable, read_only) = (format!("{shared}:/work"), format!("{shared}:/work:ro"));
    for line in [
        format!("{shared}/get"),
        format!("{outside}/link"),
        format!("sh {shared}/get"),
        format!("HOME={shared} {outside}/get"),
        format!("PATH={shared}/bin:{outside} get"),
    ] {
        let test_box = box_with(&format!("cmd://{line}"));
        // Another box's workload could plant it just as well.
        for test_box in [&test_box, &TestBox::new(POLICY)] {
            Engine::Docker
                .run(test_box, &["-v", &writable], &["true"])
                .fails_with("comes from a command that runs on the host");
        }
        assert_eq!(sent("KEY", |command| Engine::Docker.run(&test_box, &["-v", &read_only], command)), value);
        fs::remove_dir_all(test_box.dir()).unwrap();
    }
}
