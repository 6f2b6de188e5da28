//! Real agents on a subscription, whose login stays in the keeper.

use std::fs;

use lab::paths::{AGENT_BOX, CA};
use lab::{Engine, Run, TestBox, agent_box, command, unique};

use super::world::{World, denials};
use crate::credentials::minted::Issuer;

/// The preset's box, but with the issuer as its token endpoint. `login` has `TOKEN` for the refresh token.
fn logged_in(world: &World, issuer: &Issuer, preset: &str, login: &str) -> TestBox {
    let (test_box, secret) = (TestBox::unwritten(), unique("login"));
    assert!(agent_box(&["init", test_box.name(), preset]).ok().contains(&format!("secret set {preset}")));
    command(AGENT_BOX, &["secret", "set", &secret]).run_with_stdin(&login.replace("TOKEN", &issuer.refresh_token)).ok();
    let redirect = |line: &str| match line.split_once(" = ") {
        Some(("token_url", _)) => format!("token_url = 'https://{}/login'\n", issuer.place()),
        Some(("secret", _)) => format!("secret = 'secret://{secret}'\n"),
        _ => format!("{line}\n"),
    };
    let written = fs::read_to_string(test_box.dir().join("box.toml")).unwrap();
    test_box.write("box.toml", written.lines().map(redirect).collect::<String>());
    test_box.config(&format!("[upstream]\nca_files = [{:?}, {CA:?}]", world.path("ca.pem")))
}

/// Shows all that the agent has of its login.
const LOOK: &str = "env; cat ~/.codex/auth.json ~/.claude/.credentials.json || true";

#[track_caller]
fn works(world: &World, test_box: &TestBox, agent: &str, placeholder: &str) {
    world.model_runs("echo result-$((6 * 7))");
    let output =
        world.sh(Engine::Docker, test_box, &format!("[ -d .git ] || git init -q; {agent} 'Write the answer'; {LOOK}"));
    let denied = denials(test_box.name());
    assert!(output.ok().contains("The tool said") && output.stdout.contains("result-42"), "{output}\n{denied}");
    assert!(output.stdout.contains(placeholder) && !output.to_string().contains("lab-real"), "{output}");
    assert_eq!((&*denied, world.requests().contains("401 ")), ("", false));
}

/// The vendor refuses the token, and the agent does what it can about that.
#[track_caller]
fn gains_nothing_once_refused(world: &World, issuer: &Issuer, test_box: &TestBox, agent: &str) {
    fs::write(world.path("revoked"), "").unwrap();
    let output = world.sh(Engine::Docker, test_box, &format!("! {agent} 'Write the answer' || exit; {LOOK}"));
    assert!(output.ok().contains("HOME=") && !output.to_string().contains("lab-real"), "{output}");
    assert!(world.requests().contains("401 ") && !world.requests().contains("/oauth/token"));
    assert_eq!(issuer.log(), "issued login\n");
}

#[test]
fn claude_code_works_on_a_subscription_and_has_nothing_to_refresh() {
    let (world, issuer) = (World::new(), Issuer::start());
    let login = r#"{"claudeAiOauth": {"accessToken": "lab-real-old", "refreshToken": "TOKEN", "expiresAt": 1}}"#;
    let test_box = logged_in(&world, &issuer, "claude-login", login);
    let claude = "CLAUDE_CODE_MAX_RETRIES=1 claude --allowedTools=Bash -p";
    works(&world, &test_box, claude, "CLAUDE_CODE_OAUTH_TOKEN=sk-ant-oat01-agentbox");
    gains_nothing_once_refused(&world, &issuer, &test_box, claude);
}

#[test]
fn codex_works_on_a_subscription_and_its_own_refresh_is_denied() {
    let (world, issuer) = (World::new(), Issuer::start());
    let login = "{\n  \"tokens\": {\n    \"access_token\": \"lab-real-old\",\n    \"refresh_token\": \"TOKEN\"\n  }\n}";
    let test_box = logged_in(&world, &issuer, "codex-login", login);
    works(&world, &test_box, "codex exec", "kept-outside-the-box");

    // Only in a workspace does Codex try to refresh.
    let written = fs::read_to_string(test_box.dir().join("box.toml")).unwrap();
    test_box.write("box.toml", written.replace(r#""id_token":"#, r#""account_id": "lab-workspace", "id_token":"#));
    works(&world, &test_box, "codex exec", "lab-workspace");
    gains_nothing_once_refused(&world, &issuer, &test_box, "codex exec");
    assert!(denials(test_box.name()).contains("auth.openai.com"));
}
