//! Where in a request a placeholder is swapped, and how the workload comes by it.

use lab::{Engine, Run, TestBox, command, set_secret};

use super::echo::{Echo, SECRET};
use crate::protocols::assert_logged;

pub const EVERYWHERE: &str = "positions = ['header', 'query', 'path', 'form', 'websocket']";

#[test]
fn declared_positions_are_swapped_and_records_show_neither_value() {
    let echo = Echo::start(SECRET);
    let test_box = echo.boxed(2, EVERYWHERE);
    let container = echo.passes(&test_box, &["declared", "prompts"]);
    assert!(!test_box.journal().concat().contains(container.exec(&["printenv", "KEY"]).ok()));
    assert_logged(&test_box, &["allowed GET", "/bot<credential echo>/x", "credential echo"]);
    assert_logged(&test_box, &["allowed WEBSOCKET_TEXT", "credential echo"]);
}

#[test]
fn by_default_only_the_header_is_swapped_and_a_prompt_is_left_alone() {
    let echo = Echo::start(SECRET);
    echo.passes(&echo.boxed(2, ""), &["undeclared", "prompts"]);
}

#[test]
fn git_clones_and_pushes_with_no_set_up() {
    let echo = Echo::start(SECRET);
    let git = |arguments: &[&str]| command("git", arguments).current_dir(&echo.folder).run().ok().to_owned();
    git(&["init", "--bare", "app.git"]);
    let script = format!(
        "cd /tmp; git clone -q https://origin.example.test:{}/git/app.git && cd app &&
         git -c user.name=a -c user.email=a@example.test commit -q --allow-empty -m pushed &&
         git push -q origin HEAD:refs/heads/work && git clone -q -b work $(git remote get-url origin) again",
        echo.ports[0]
    );
    Engine::Docker.sh(&echo.boxed(1, "username = 'oauth2'"), &script).ok();
    assert_eq!(git(&["-C", "app.git", "log", "--format=%s", "work"]), "pushed");
}

#[test]
fn a_placeholder_takes_a_vendors_shape_and_arrives_in_files() {
    const CONFIG: &str = r#"
        [agent]
        env = { LOGIN = "me:{{credentials.bot}}" }
        files = { "~/.tool/login/auth.json" = '{"token": "{{credentials.login}}"}' }
        [credentials]
        bot = { secret = "secret://shaped", prefix = "xoxb-", file = "/run/keys/bot", destinations = ["a.example.test"] }
        login = { secret = "secret://shaped", shape = "jwt", claims = '{"plan": "pro"}', destinations = ["b.example.test"] }
    "#;
    const CHECK: &str = r#"
import base64, json, os, time
bot, folder = open("/run/keys/bot").read(), os.path.expanduser("~/.tool")
assert bot.startswith("xoxb-") and os.environ["LOGIN"] == "me:" + bot
parts = json.load(open(folder + "/login/auth.json"))["token"].split(".")
header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
assert json.loads(header)["typ"] == "JWT" and json.loads(claims)["plan"] == "pro" and json.loads(claims)["exp"] > time.time()
open(folder + "/history", "w"), open(folder + "/login/lock", "w")
"#;
    set_secret("shaped", SECRET);
    let test_box = TestBox::new("version: 1").config(CONFIG);
    for (engine, flags) in [(Engine::Docker, &[][..]), (Engine::Docker, &["--read-only"]), (Engine::Podman, &[])] {
        engine.run(&test_box, flags, &["python3", "-c", CHECK]).ok();
    }
}
