//! Runs the commands in each example's README.
//!
//! The lab cannot build or pull an image, so `docker` here gives the stock image that name and mounts the tools in it.
//! `sudo` types the secrets, and makes each new box trust the stand-ins.

use std::fs;

use lab::{Engine, Image, Output, install_script};
use serde_json::json;

use super::world::{KEYS, TOOLS, USER, World};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

/// Runs the README's `sh` blocks, each after its line of `before`.
#[track_caller]
fn follow(world: &World, example: &str, before: &[&str]) -> Output {
    let keys: String =
        KEYS.iter().map(|(name, key)| format!("'secret set {name}') echo {key} | \"$@\" ;;\n")).collect();
    let trust = format!("\"$@\" && cat >> /etc/agent-box/boxes/$3/box.toml <<'END'\n{}\nEND", world.trust());
    let sudo = format!("case \"$2 $3 $4\" in\n{keys}init*) {trust}\n;;\n*) \"$@\" ;;\nesac");
    let docker = format!(
        "case $1 in\nbuild) test -f $4/Dockerfile && docker28 tag {} $3 ;;\nrun) shift; docker28 run --pull=never {} \"$@\" ;;\n\
         *) docker28 \"$@\" ;;\nesac",
        Image::STOCK,
        world.flags().join(" ")
    );
    install_script(world.path("bin/sudo"), &sudo);
    install_script(world.path("bin/docker"), &docker);

    let readme = fs::read_to_string(format!("{EXAMPLES}/{example}/README.md")).unwrap();
    let blocks: Vec<_> = readme.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert_eq!(blocks.len(), before.len());
    let script: String = before.iter().zip(blocks).map(|(before, block)| format!("{before}\n{block}")).collect();
    world.outside(&format!("world=$PWD; PATH=$world/bin:$PATH; cd {EXAMPLES}/{example}\n{script}"))
}

#[test]
fn the_coding_agent_fixes_the_mounted_repository_and_can_plant_no_hook() {
    let world = World::new();
    world.outside(&format!("cd work; git init -q; echo 41 > answer; chown -R {USER}:{USER} .")).ok();
    world
        .model_runs("sed -i s/41/42/ answer; touch .git/hooks/pre-commit; curl -sS https://github.com/; git status -s");
    let output = follow(&world, "coding-agent", &["", "cd $world/work"]);
    assert!(output.ok().contains("?? answer") && output.stdout.contains("/v1/messages"), "{output}");
    assert_eq!(world.outside("cd work; cat answer; stat -c %u answer").ok(), format!("42\n{USER}"));
    assert!(!world.path("work/.git/hooks/pre-commit").exists() && !world.requests().contains("github.com"));
}

#[test]
fn the_on_call_agent_reads_grafana_and_github_and_posts_to_slack() {
    let world = World::new();
    let runbook = fs::read_to_string(format!("{EXAMPLES}/on-call/runbook.md")).unwrap();
    let steps: Vec<_> = runbook.lines().filter_map(|line| line.strip_prefix("       ")).collect();
    let (post, reads) = steps.split_last().unwrap();
    let edit = r#"curl -sS -d '{}' "$GRAFANA_URL/api/dashboards/db""#;
    world.model_runs(&format!("QUERIES='{{}}'; SUMMARY=$({}); {post}; {edit}", reads.join("; ")));
    let lab =
        json!({ "extra_hosts": world.hosts(), "volumes": [format!("{TOOLS}:/usr/local:ro")], "pull_policy": "never" });
    fs::write(world.path("lab.yaml"), json!({ "services": { "triage": lab } }).to_string()).unwrap();

    let output = follow(&world, "on-call", &["", "export COMPOSE_FILE=compose.yaml:$world/lab.yaml"]);
    assert!(output.ok().contains("POST /api/dashboards/db") && !world.requests().contains("dashboards"), "{output}");
    let posted = world.read("slack");
    assert!(
        ["HighErrorRate", "12%", "Shrink the connection pool"].iter().all(|fact| posted.contains(fact)),
        "{posted}"
    );
}

#[test]
fn the_ci_job_installs_and_tests_reports_what_was_denied_and_fails_with_the_tests() {
    let world = World::new();
    Engine::Docker28.cli(&["tag", Image::STOCK, "node:22"]).ok();
    let scripts = json!({
        "postinstall": "curl -sS https://slack.com/from-an-install-script",
        "test": r#"node -p 'require("@acme/greet") + " from the tests"' && test ! -e broken"#,
    });
    let project = json!({ "dependencies": { "@acme/greet": "1" }, "scripts": scripts });
    fs::write(world.path("work/package.json"), project.to_string()).unwrap();

    let output =
        follow(&world, "ci-job", &["cp job.sh $world/work; cd $world/work; REGISTRY=https://mirror.example.test/npm"]);
    let (_, after_tests) = output.ok().split_once("hello from the tests").unwrap_or_else(|| panic!("{output}"));
    assert!(after_tests.contains("slack.com") && !world.requests().contains("slack.com"), "{output}");
    world.outside("PATH=$PWD/bin:$PATH; cd work; touch broken; ./job.sh").fails_with("hello from the tests");
}
