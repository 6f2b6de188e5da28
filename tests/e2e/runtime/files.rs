//! Which files the workload may use.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use lab::{Bundle, Engine, Run, TestBox, command};
use serde_json::json;

use super::{api_box, host_folder};

/// Prints those of the directories in which a file can be made.
fn writable(directories: &str) -> String {
    format!("for d in {directories}; do touch $d/probe 2>/dev/null && echo $d; done; true")
}

/// A bundle in which file modes stop nobody, so that only Landlock does.
fn open_bundle(test_box: &TestBox, script: &str, directories: &[&str]) -> Bundle {
    let bundle = Bundle::new(test_box, &["sh", "-c", script]);
    for directory in directories {
        command("install", &["-d", "-m", "777", &format!("{}/rootfs{directory}", bundle.dir)]).run().ok();
    }
    bundle
}

#[test]
fn by_default_only_the_working_directory_home_and_scratch_space_are_writable() {
    let bundle = open_bundle(
        &api_box(),
        &writable("/app /opt /etc /usr/bin /tmp /dev/shm $HOME"),
        &["/app", "/opt", "/etc", "/usr/bin"],
    );
    bundle.edit(|spec| spec["process"]["cwd"] = json!("/app"));
    assert_eq!(bundle.call("run").ok(), "/app\n/tmp\n/dev/shm\n/home/agent");
}

#[test]
fn an_image_cannot_make_a_system_directory_writable() {
    for (cwd, home) in [("/", "/etc"), ("/usr/bin", "/"), ("/app", "/app")] {
        let bundle = open_bundle(&api_box(), &writable("/ /etc /usr/bin /tmp"), &["/", "/etc", "/usr/bin"]);
        symlink("/usr/bin", format!("{}/rootfs/app", bundle.dir)).unwrap();
        bundle.edit(|spec| {
            spec["process"]["cwd"] = json!(cwd);
            spec["process"]["env"].as_array_mut().unwrap().push(json!(format!("HOME={home}")));
        });
        assert_eq!(bundle.call("run").ok(), "/tmp", "{cwd} {home}");
    }
}

#[test]
fn a_filesystem_policy_grants_what_it_lists_and_no_link_in_the_image_adds_to_it() {
    let policy =
        "version: 1\nfilesystem_policy: { read_only: [/usr, /etc, /app], read_write: [/data, /sandbox, /dev/null] }\n";
    let script = format!("{}; ls /opt", writable("/data /opt /tmp /usr/bin"));
    let bundle = open_bundle(&TestBox::new(policy), &script, &["/data", "/opt", "/usr/bin"]);
    symlink("/usr/bin", format!("{}/rootfs/sandbox", bundle.dir)).unwrap();
    symlink("/", format!("{}/rootfs/app", bundle.dir)).unwrap();
    let output = bundle.call("run");
    output.fails_with("'/opt': Permission denied");
    assert_eq!(output.stdout, "/data\n");
}

#[test]
fn a_kernel_without_landlock_needs_the_policys_consent() {
    let run = |test_box: &TestBox| {
        let bundle = Bundle::new(test_box, &["id", "-u"]);
        bundle.command(&["--landlock-abi", "0", "run", "--bundle", &bundle.dir, &bundle.id]).run()
    };
    run(&api_box()).fails_with("landlock.compatibility");
    assert_eq!(run(&TestBox::new("version: 1\nlandlock: { compatibility: best_effort }\n")).ok(), "1000");
}

#[test]
fn links_in_the_image_aim_none_of_the_runtimes_writes_at_the_host() {
    let outside = host_folder(0);
    let bundle = Bundle::new(&api_box(), &["sh", "-c", "touch ~/file && id -u"]);
    fs::remove_dir(format!("{}/rootfs/home", bundle.dir)).unwrap();
    fs::create_dir_all(format!("{}/rootfs{outside}", bundle.dir)).unwrap();
    symlink(&outside, format!("{}/rootfs/home", bundle.dir)).unwrap();
    assert_eq!(bundle.call("run").ok(), "1000");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
}

#[test]
fn root_becomes_the_owner_of_the_working_directorys_mount() {
    let (test_box, folder) = (api_box(), host_folder(4321));
    for engine in Engine::ALL {
        let flags = ["-v", &format!("{folder}:/work"), "-w", "/work"];
        engine.run(&test_box, &flags, &["touch", engine.name()]).ok();
        assert_eq!(fs::metadata(format!("{folder}/{}", engine.name())).unwrap().uid(), 4321);
    }
}

#[test]
fn an_unwritable_directory_or_an_unreachable_command_gets_a_line_that_names_the_fix() {
    let (test_box, folder) = (api_box(), host_folder(0));
    for engine in Engine::ALL {
        let output = engine.run(&test_box, &["-v", &format!("{folder}:/work"), "-w", "/work"], &["true"]);
        assert!(output.code == 0 && super::stderr_of(&output).lines().count() == 1, "{output}");
        assert!(output.stderr.contains("cannot write /work: chown it to 1000"), "{output}");
        let tool = ["-v", "/usr/bin/true:/root/bin/tool:ro", "-e", "PATH=/root/bin:/usr/bin"];
        for name in ["tool", "/root/bin/tool"] {
            engine.run(&test_box, &tool, &[name]).fails_with("install the command outside /root");
        }
    }
}

/// A repository of user 1000's with one commit, and a bare remote at `/remote`.
fn repository() -> (String, String) {
    let (work, remote) = (host_folder(1000), host_folder(1000));
    let script = "git init -q --bare /remote && git init -q -b main && git remote add origin /remote && \
                  git config user.name Agent && git config user.email agent@example.test && git commit -q --allow-empty -m first";
    let flags = ["-u", "1000", "-v", &format!("{work}:/work"), "-v", &format!("{remote}:/remote"), "-w", "/work"];
    Engine::Docker28.run(lab::Runtime::Runc, &flags, &["sh", "-c", script]).ok();
    (work, remote)
}

const TAMPER: &str = "for step in 'touch .git/hooks/pre-commit' 'git config core.fsmonitor x' 'mv .git/hooks .git/old' \
                      'rm .git/config' 'echo ../elsewhere >.git/commondir' 'mv .git old' 'mv $PWD $PWD.old'; \
                      do sh -c \"$step\" 2>/dev/null && echo $step; done; true";

#[test]
fn a_mounted_repositorys_hooks_and_config_are_protected_and_git_still_commits_and_pushes() {
    let test_box = api_box();
    for engine in Engine::ALL {
        let (work, remote) = repository();
        let script = format!(
            "{TAMPER}; touch file && git add file && git commit -qm second && git push -q origin main && git -C /remote log --format=%s main"
        );
        let flags = ["-v", &format!("{work}:/work"), "-v", &format!("{remote}:/remote"), "-w", "/work"];
        assert_eq!(engine.run(&test_box, &flags, &["sh", "-c", &script]).ok(), "second\nfirst");
        let afterwards = "git status --short && git config a.b c && git worktree add -q /tmp/tree && git gc -q && git fsck && git log -1 --format=%s";
        assert_eq!(
            engine.run(lab::Runtime::Runc, &[&["-u", "1000"], &flags[..]].concat(), &["sh", "-c", afterwards]).ok(),
            "second"
        );
    }
}

#[test]
fn a_repository_inside_a_mount_is_protected_when_the_workload_starts_in_it() {
    let (parent, (work, _)) = (host_folder(1000), repository());
    fs::rename(work, format!("{parent}/project")).unwrap();
    let flags = ["-v", &format!("{parent}:/src"), "-w", "/src/project"];
    assert_eq!(Engine::Docker28.run(&api_box(), &flags, &["sh", "-c", TAMPER]).ok(), "");
}

#[test]
fn a_box_can_leave_a_repository_open() {
    let (test_box, (work, _)) = (api_box().config("[git]\nprotect = false"), repository());
    let flags = ["-v", &format!("{work}:/work"), "-w", "/work"];
    Engine::Docker28.run(&test_box, &flags, &["sh", "-c", "touch .git/hooks/pre-commit && git config a.b c"]).ok();
}

#[test]
fn a_config_that_the_hosts_git_replaces_is_protected_again() {
    let test_box = api_box();
    for engine in Engine::ALL {
        let (work, _) = repository();
        let container = engine.detach(&test_box, &["-v", &format!("{work}:/work"), "-w", "/work"], super::IDLE);
        command("sh", &["-c", &format!("cd {work}/.git && cp -p config new && echo '# new' >>new && mv new config")])
            .run()
            .ok();
        lab::wait_until("the protection", || {
            container.exec(&["sh", "-c", "grep -q '# new' .git/config && ! test -w .git/config"]).code == 0
        });
        assert_eq!(container.exec(&["sh", "-c", TAMPER]).ok(), "");
    }
}

#[test]
fn a_linked_worktree_is_protected_and_still_commits() {
    let ((work, _), tree) = (repository(), host_folder(1000));
    let (main, linked) = (format!("{work}:/work"), format!("{tree}:/tree"));
    Engine::Docker28
        .run(
            lab::Runtime::Runc,
            &["-u", "1000", "-v", &main, "-v", &linked],
            &["git", "-C", "/work", "worktree", "add", "-q", "-b", "side", "/tree"],
        )
        .ok();
    let script = "git commit -q --allow-empty -m second || exit; cd /work/.git
                  for file in /tree/.git hooks config worktrees/*/commondir; do test -w $file && echo $file; done
                  mv worktrees/* worktrees/old 2>/dev/null && echo moved; true";
    for main in [main, format!("{work}/.git:/work/.git")] {
        assert_eq!(
            Engine::Docker28.run(&api_box(), &["-v", &main, "-v", &linked, "-w", "/tree"], &["sh", "-c", script]).ok(),
            ""
        );
    }
}

#[test]
fn mounts_in_around_and_instead_of_home_leave_a_usable_one() {
    let (test_box, folder) = (api_box(), host_folder(1000));
    let run = |mount: &str, script| {
        Engine::Docker28.run(&test_box, &["-v", &format!("{folder}:{mount}")], &["sh", "-c", script])
    };
    run("/home/agent/.cache/pip", "touch ~/.cache/other ~/.cache/pip/file").ok();
    assert_eq!(run("/home:ro", "touch ~/file && echo ~").ok(), "/var/agent");
    assert!(run("/root/.tool", "true").stderr.contains("cannot write /root/.tool: mount it under that user's home"));
}

#[test]
fn an_images_volume_at_a_system_directory_is_not_granted_and_the_operators_mount_is() {
    let test_box = api_box();
    let image = Engine::Docker28.image(&["VOLUME /usr/local/bin"]);
    image.run(&test_box, &[], &["touch", "/usr/local/bin/tool"]).fails_with("Permission denied");
    Engine::Docker28
        .run(&test_box, &["-v", &format!("{}:/usr/local/bin", host_folder(1000))], &["touch", "/usr/local/bin/tool"])
        .ok();
}
