//! git, Git LFS and gh under the GitHub presets.

use lab::{Engine, Run};

use super::world::World;

const COMMIT: &str = "git add -A; git -c user.name=t -c user.email=t@example.test commit -qm change";

#[test]
fn a_private_repository_is_cloned_under_the_read_preset_but_takes_no_push() {
    let world = World::new();
    world.repository("echo hello > README");
    let reader = world.init(&["github-read"]);
    let script =
        "git clone -q https://github.com/acme/app.git; git clone -q git@github.com:acme/app.git ssh; cat */README";
    assert_eq!(world.sh(Engine::Podman, &reader, script).ok(), "hello\nhello");
    let seen = world.requests();
    assert!(seen.starts_with("200 GET") && seen.contains("200 POST github.com/acme/app.git/git-upload-pack"));

    world.sh(Engine::Podman, &reader, &format!("cd app; touch new; {COMMIT}; git push")).fails_with("403");
    assert!(!world.requests().contains("receive-pack"));
}

#[test]
fn a_push_of_200_mib_arrives_whole_under_the_write_preset() {
    let world = World::new();
    world.repository("echo '* -delta' > .gitattributes");
    world.outside("git -C git/acme/app.git config receive.unpackLimit 1").ok();
    let script = format!(
        "git clone -qc core.compression=0 -c core.bigFileThreshold=1m https://github.com/acme/app.git; cd app
         head -c 200M /dev/urandom > big; {COMMIT}; git push -q; git rev-parse HEAD:big"
    );
    let pushed = world.sh(Engine::Docker, &world.init(&["github-write"]), &script);
    let stored = world.outside("cd git/acme/app.git; git rev-parse main:big; git cat-file -s main:big");
    assert_eq!(stored.ok(), format!("{}\n{}", pushed.ok(), 200 << 20));
}

#[test]
fn an_lfs_object_goes_up_only_under_the_write_preset_and_comes_down_under_the_read_preset() {
    let world = World::new();
    world.repository("echo '*.bin filter=lfs -text' > .gitattributes");
    let (reader, writer) = (world.init(&["github-read"]), world.init(&["github-write"]));
    let clone = "git lfs install >&2; git clone -q https://github.com/acme/app.git";
    let add = format!("{clone}; cd app; head -c 1M /dev/urandom > a.bin; {COMMIT}; sha256sum a.bin");
    let sum = world.sh(Engine::Docker28, &reader, &add);

    let upload =
        "cd app; git lfs install >&2; git -c lfs.locksverify=false -c lfs.transfer.maxretries=1 lfs push origin main";
    world.sh(Engine::Docker28, &reader, upload).fails_with("github-cloud.s3.amazonaws.com");
    assert!(!world.requests().contains("PUT"));
    world.sh(Engine::Docker28, &writer, "cd app; git lfs install; git push").ok();
    assert_eq!(
        world.sh(Engine::Docker28, &reader, &format!("{clone} again; cd again; sha256sum a.bin")).ok(),
        sum.ok()
    );
    assert!(world.requests().contains("200 GET github-cloud.githubusercontent.com"));
}

#[test]
fn gh_reads_under_one_preset_and_opens_an_issue_only_under_the_other() {
    let world = World::new();
    let (reader, writer) = (world.init(&["github-read"]), world.init(&["github-write"]));
    let read = "gh api repos/acme/app/commits --jq '.[0].commit.message'";
    assert_eq!(world.sh(Engine::Docker, &reader, read).ok(), "Shrink the connection pool");

    let open = "gh issue create -R acme/app -t Bug -b Text";
    world.sh(Engine::Docker, &reader, open).fails_with("is denied");
    world.sh(Engine::Docker, &writer, "gh api repos/acme/app/keys -f key=k").fails_with("403");
    // Only gh's query for the repository arrived, and not its mutation.
    assert_eq!(world.requests().matches("POST").count(), 1, "{}", world.requests());
    let query =
        "gh api graphql -f query='{ repository(owner: \"acme\", name: \"app\") { name } }' --jq .data.repository.name";
    assert_eq!(world.sh(Engine::Docker, &reader, query).ok(), "app");
    assert_eq!(world.sh(Engine::Docker, &writer, open).ok(), "https://github.com/acme/app/issues/7");
}

#[test]
fn the_system_global_and_environment_settings_of_git_all_still_count() {
    let world = World::new();
    world.repository("echo hello > README");
    world.outside("git config -f gitconfig from.system 1").ok();
    let system = format!("--volume={}:/etc/gitconfig:ro", world.path("gitconfig").display());
    let flags = [&system, "-eGIT_CONFIG_COUNT=1", "-eGIT_CONFIG_KEY_0=from.env", "-eGIT_CONFIG_VALUE_0=3"];
    let script = "git config --global from.global 2; git clone -q git@github.com:acme/app.git
        git config --get-regexp ^from";
    let output = world.command(Engine::Docker, &world.init(&["github-read"]), &flags, script).run();
    assert_eq!(output.ok(), "from.system 1\nfrom.global 2\nfrom.env 3");
}
