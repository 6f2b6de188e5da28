//! Real git against `git http-backend`.

use lab::{Run, command};

use super::{Origin, assert_logged};

/// `denied WORDS ARGUMENTS...` expects git to fail and print the words.
const SCRIPT: &str = r#"
denied() { words=$1; shift; if git "$@" 2>/tmp/said; then exit 1; fi; grep -F "$words" /tmp/said || { cat /tmp/said; exit 1; }; }
commit() { head -c $1 /dev/urandom >file; git add file; git -c user.name=a -c user.email=a@example.test commit -qm a; }
cd /tmp
denied 'remote: agent-box: fetch at /org/secret.git/info/refs' clone $URL/org/secret.git
git clone -q $URL/org/app.git; cd app
commit 10
git push -q origin HEAD:refs/heads/agent/small HEAD:refs/heads/agent/old
denied '(agent-box: push refs/heads/main at' push origin HEAD:refs/heads/main
denied 'remote: Fix for box' push origin HEAD:refs/heads/agent/beside HEAD:refs/tags/v1
denied '(agent-box: delete refs/heads/agent/small at' push origin :agent/small
git push -q origin :agent/old
denied 'remote: agent-box: push at /org/docs.git/info/refs' push $URL/org/docs.git HEAD:refs/heads/agent/a
commit 5000000
denied '(agent-box: push refs/heads/main at' push origin HEAD:refs/heads/main
denied '(agent-box: push refs/heads/main at' -c http.version=HTTP/1.1 push origin HEAD:refs/heads/main
git push -q origin HEAD:refs/heads/agent/large
git -c protocol.version=0 clone -q --depth 1 -b agent/large $URL/org/app /tmp/shallow; cmp file /tmp/shallow/file
cd /tmp/shallow; commit 10; git push -q origin HEAD:agent/large
"#;

#[test]
fn git_pushes_only_allowed_refs_and_prints_why_not() {
    let origin = Origin::start();
    let git = |arguments: &[&str]| command("git", arguments).current_dir(&origin.dir).run().ok().to_owned();
    for name in ["org/app.git", "org/docs.git", "org/secret.git"] {
        git(&["init", "--bare", name]);
    }
    let test_box = origin.allowing(&[
        "access: read-write",
        "protocol: git, deny_rules: [{operation: '*', repository: org/secret}], rules: [
            {allow: {operation: fetch, repository: 'org/*'}},
            {allow: {operation: push, repository: org/app, ref: 'refs/heads/agent/*'}},
            {allow: {operation: delete, repository: org/app, ref: refs/heads/agent/old}}]",
    ]);
    origin.sh(&test_box, SCRIPT).ok();
    assert_eq!(git(&["-C", "org/app.git", "for-each-ref", "--format=%(refname:short)"]), "agent/large\nagent/small");
    assert_logged(&test_box, &["allowed POST", "/org/app.git/git-receive-pack", "for push refs/heads/agent/large"]);
    assert_logged(&test_box, &["denied  POST", "for delete refs/heads/agent/small"]);
}
