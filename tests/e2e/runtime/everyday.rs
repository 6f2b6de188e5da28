//! Everyday flags and commands give what they give under runc.

use std::fs;

use lab::{Bundle, Engine, Run, Runtime, command, is_cgroup_v2, wait_until};

use super::{AUTHORIZE, IDLE, api_box, as_under_runc, host_folder, logs};

#[test]
fn stdin_stdout_and_exit_codes() {
    as_under_runc(|engine, runtime| {
        let script = ["sh", "-c", "cat /dev/stdin >/dev/stdout; echo problem >/dev/stderr; yes | head -1; exit 42"];
        let output = engine.stock_image().command(runtime, &["-i"], &script).run_with_stdin("text\n");
        assert_eq!(
            (output.code, &*output.stdout, &*super::stderr_of(&output)),
            (42, "text\ny\n", "problem\n"),
            "{output}"
        );
    });
}

#[test]
fn a_missing_command_is_127_and_an_unusable_one_126() {
    as_under_runc(|engine, runtime| {
        for (command, code) in [("no-such-command", 127), ("/no/such/command", 127), ("/etc/passwd", 126)] {
            let output = engine.run(runtime, &[], &[command]);
            assert_eq!(output.code, code, "{output}");
        }
    });
}

#[test]
fn detach_logs_top_stats_signals_and_stop() {
    let script = "trap 'echo got-usr1' USR1; trap 'exit 3' TERM; echo ready; sleep 600 & while :; do wait; done";
    as_under_runc(|engine, runtime| {
        let container = engine.detach(runtime, &[], &["sh", "-c", script]);
        wait_until("the traps", || container.logs().stdout.contains("ready"));
        let top = engine.cli(&["top", &container.id]);
        assert!(top.ok().contains("sleep 600") && !top.ok().contains("box-"), "{top}");
        // Podman reads figures from controllers that a cgroup v2 lab lacks.
        if engine != Engine::Podman || !is_cgroup_v2() {
            let stats = engine.cli(&["stats", "--no-stream", "--format", "{{.PIDs}}", &container.id]);
            assert!(is_cgroup_v2() && stats.code == 0 || stats.ok() == "2", "{stats}");
        }
        engine.cli(&["kill", "--signal", "USR1", &container.id]).ok();
        wait_until("the signal", || container.logs().stdout.contains("got-usr1"));
        engine.cli(&["pause", &container.id]).ok();
        assert_eq!(container.inspect(".State.Status"), "paused");
        engine.cli(&["unpause", &container.id]).ok();
        engine.cli(&["stop", &container.id]).ok();
        assert_eq!(container.wait(), 3);
    });
}

#[test]
fn attach_reaches_a_running_container() {
    as_under_runc(|engine, runtime| {
        let container = engine.detach(runtime, &["-i"], &["sh", "-c", "read line; echo got $line"]);
        engine.command(&["attach", &container.id]).run_with_stdin("text\n").ok();
        assert_eq!((container.wait(), container.logs().ok()), (0, "got text"));
    });
}

#[test]
fn restart_keeps_files_and_cp_works_both_ways() {
    as_under_runc(|engine, runtime| {
        let folder = host_folder(0);
        let container = engine.detach(
            runtime,
            &[],
            &["sh", "-c", "echo run >>~/runs; cp ~/runs /tmp/; echo ready; exec sleep 600"],
        );
        wait_until("the first run", || container.logs().stdout.contains("ready"));
        engine.cli(&["restart", "-t", "0", &container.id]).ok();
        wait_until("the second run", || container.logs().stdout.matches("ready").count() == 2);
        engine.cli(&["cp", &format!("{}:/tmp/runs", container.id), &folder]).ok();
        assert_eq!(fs::read_to_string(format!("{folder}/runs")).unwrap(), "run\nrun\n");
        engine.cli(&["cp", &format!("{folder}/runs"), &format!("{}:/opt/copy", container.id)]).ok();
        assert_eq!(container.exec(&["cat", "/opt/copy"]).ok(), "run\nrun");
    });
}

#[test]
fn a_restart_policy_brings_up_a_new_run() {
    for engine in Engine::ALL {
        println!("{engine:?}");
        let test_box = api_box();
        let script = format!("{AUTHORIZE}; test -e /tmp/second && exec sleep 600; touch /tmp/second; exit 1");
        let container = engine.detach(&test_box, &["--restart=on-failure:1"], &["sh", "-c", &script]);
        wait_until("two runs", || container.logs().stdout.lines().count() > 1);
        assert_eq!(container.logs().ok(), "authorized\nauthorized");
        assert_eq!(logs(&test_box).matches("started run").count(), 2);
    }
}

#[test]
fn init_user_groups_hostname_and_ulimits() {
    let flags = [
        "--init",
        "--user=1234:2345",
        "--group-add=777",
        "--hostname=named",
        "--ulimit=nofile=500:600",
        "--ulimit=nproc=10000",
    ];
    as_under_runc(|engine, runtime| {
        let script = "echo $PPID $(id -u) $(id -G) $(uname -n) $(ulimit -n); getent hosts named >/dev/null";
        assert_eq!(engine.run(runtime, &flags, &["sh", "-c", script]).ok(), "1 1234 2345 777 named 500");
    });
}

#[test]
fn a_root_on_a_read_only_file_system_gets_a_home_or_a_refusal_that_names_it() {
    let test_box = api_box();
    for (taken, missing) in [(None, ""), (Some("home"), "/home/agent"), (Some("run"), "/run/agent-box/ca-bundle.pem")] {
        let bundle = Bundle::new(&test_box, &["sh", "-c", "touch ~/file && echo $HOME"]);
        let root = format!("{}/rootfs", bundle.dir);
        fs::remove_dir_all(format!("{root}/run")).and_then(|()| fs::create_dir(format!("{root}/run"))).unwrap();
        taken.inspect(|taken| fs::create_dir(format!("{root}/{taken}/other")).unwrap());
        command("mount", &["-o", "remount,bind,ro", &root]).run().ok();
        match taken {
            Some(_) => bundle.call("run").fails_with(&format!("has no {missing} ")),
            None => assert_eq!(bundle.call("run").ok(), "/home/agent"),
        }
    }
}

#[test]
fn a_read_only_root_with_volumes_and_tmpfs() {
    as_under_runc(|engine, runtime| {
        let (data, fixed) = (format!("{}:/data", host_folder(1000)), format!("{}:/fixed:ro", host_folder(1000)));
        let flags = ["--read-only", "--user=1000", "-v", &data, "-v", &fixed, "--tmpfs=/scratch:mode=777"];
        let script = "for d in /data /fixed /scratch /opt; do touch $d/file 2>/dev/null && echo $d; done; true";
        assert_eq!(engine.run(runtime, &flags, &["sh", "-c", script]).ok(), "/data\n/scratch");
    });
    for engine in Engine::ALL {
        assert_eq!(
            engine.run(&api_box(), &["--read-only"], &["sh", "-c", &format!("touch ~/file && {AUTHORIZE}")]).ok(),
            "authorized"
        );
    }
}

#[test]
fn a_new_named_volume_can_be_written_by_the_user_who_stands_in_for_root() {
    as_under_runc(|engine, runtime| {
        let volume = lab::unique("volume");
        for flags in [["-v", &format!("{volume}:/data"), "-w", "/"], ["-v", &format!("{volume}:/data"), "-w", "/data"]]
        {
            engine.run(runtime, &flags, &["sh", "-c", "echo line >>/data/file"]).ok();
        }
        engine.cli(&["volume", "rm", &volume]).ok();
    });
}

#[test]
fn memory_cpu_and_pids_limits_hold_or_are_refused_as_under_runc() {
    let test_box = api_box();
    let flags = ["--memory=64m", "--memory-swap=64m", "--cpus=0.5", "--pids-limit=20"];
    let script = "cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us pids/pids.max memory.max cpu.max pids.max \
                  2>/dev/null; exec python3 -c 'b\"x\" * (1 << 27)'";
    for engine in Engine::ALL {
        let [runc, boxed] = [Runtime::Runc, (&test_box).into()].map(|runtime| {
            // conmon leaves a file named `oom` where it runs.
            engine.stock_image().command(runtime, &flags, &["sh", "-c", script]).current_dir("/tmp").run()
        });
        assert_eq!((runc.code == 0, &runc.stdout), (boxed.code == 0, &boxed.stdout), "{runc}\n{boxed}");
        // A cgroup v2 lab usually has no controllers.
        if !is_cgroup_v2() {
            assert_eq!((boxed.code, &*boxed.stdout), (137, "67108864\n50000\n20\n"), "{boxed}");
            let container = engine.detach(&test_box, &flags, IDLE);
            engine.cli(&["update", "--cpus=0.25", &container.id]).ok();
            assert_eq!(container.exec(&["cat", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"]).ok(), "25000");
        }
    }
}

/// A root that holds only a program linked against musl, and musl.
#[test]
fn a_musl_image_with_no_shell_passwd_or_trust_bundle() {
    let root = host_folder(0);
    let source = "#include <netdb.h>\n#include <pwd.h>\n#include <stdio.h>\n#include <unistd.h>\n\
        int main(void) { struct addrinfo *a; char reply[13] = {0};\n\
        if (getaddrinfo(\"api.example.test\", \"80\", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &a)) return 2;\n\
        int s = socket(a->ai_family, SOCK_STREAM, 0); if (connect(s, a->ai_addr, a->ai_addrlen)) return 3;\n\
        dprintf(s, \"GET / HTTP/1.1\\r\\nHost: api.example.test\\r\\n\\r\\n\"); recv(s, reply, 12, MSG_WAITALL);\n\
        struct passwd *p = getpwuid(getuid()); printf(\"%s %s\", reply, p ? p->pw_name : \"?\"); }";
    command("musl-gcc", &["-xc", "-", "-o", &format!("{root}/client")]).run_with_stdin(source).ok();
    command(
        "sh",
        &["-c", &format!("mkdir {root}/lib && cp -L /lib/ld-musl-* {root}/lib && tar -C {root} -cf {root}.tar .")],
    )
    .run()
    .ok();
    let test_box = super::box_allowing("{host: api.example.test, port: 80}");
    for engine in Engine::ALL {
        let image = lab::Image { engine, name: format!("localhost/{}", lab::unique("musl")) };
        engine.cli(&["import", &format!("{root}.tar"), &image.name]).ok();
        assert!(image.run(Runtime::Runc, &[], &["/client"]).ok().starts_with("HTTP/1.1 200"));
        assert_eq!(image.run(&test_box, &[], &["/client"]).ok(), "HTTP/1.1 200 agent");
    }
}

#[test]
fn the_image_is_left_as_it_was() {
    let bundle = Bundle::new(&api_box(), &["true"]);
    bundle.call("run").ok();
    let changed = command("find", &[&format!("{}/upper", bundle.dir), "-type", "f", "-size", "+0"]).run();
    assert_eq!(changed.ok(), "");
}

#[test]
fn tmpfs_groups_device_rules_and_loopback_names_for_the_user_who_stands_in_for_root() {
    let flags = [
        "--tmpfs=/var/cache",
        "--tmpfs=/work",
        "-w=/work",
        "--group-add=777",
        "--device-cgroup-rule=c 189:* rmw",
        "--add-host=near:127.0.0.1",
    ];
    as_under_runc(|engine, runtime| {
        let script =
            "touch file /var/cache/file && id -G | grep -ow 777 && getent ahostsv4 near | cut -d' ' -f1 | uniq";
        assert_eq!(engine.run(runtime, &flags, &["sh", "-c", script]).ok(), "777\n127.0.0.1");
    });
    let flags = ["--group-add=0", "--hostname=named", "--domainname=example.test"];
    assert_eq!(
        Engine::Docker28.run(&api_box(), &flags, &["sh", "-c", "id -G; hostname -f"]).ok(),
        "1000 0\nnamed.example.test"
    );
}
