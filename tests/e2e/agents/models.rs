//! Real agents, each in the box that its preset makes.

use lab::{Container, Engine};

use super::world::{World, denials, on_terminal};

/// The model's tool call leaves a file, and shows the variable that holds the key.
#[track_caller]
fn finishes_a_task(engine: Engine, preset: &str, variable: &str, agent: &str) -> String {
    let world = World::new();
    let test_box = world.init(&[preset]);
    world.model_runs(&format!("echo $((6 * 7)) > answer; echo result-$(cat answer); printenv {variable}; true"));
    let output = world.sh(engine, &test_box, &format!("git init -q; {agent} 'Write the answer'"));
    let denied = denials(test_box.name());
    assert!(output.ok().contains("The tool said") && output.stdout.contains("result-42"), "{output}\n{denied}");
    assert_eq!(world.read("work/answer"), "42\n");
    assert!(!output.to_string().contains("lab-real") && !world.requests().contains("401 "), "{output}");
    denied
}

#[test]
fn claude_code_finishes_a_task_and_is_denied_nothing() {
    assert_eq!(finishes_a_task(Engine::Docker, "claude", "ANTHROPIC_API_KEY", "claude --allowedTools=Bash -p"), "");
}

#[test]
fn codex_finishes_a_task_although_its_own_sandbox_wants_user_namespaces() {
    let codex = "if unshare --user true; then exit 1; fi; codex exec";
    assert_eq!(finishes_a_task(Engine::Docker28, "codex", "OPENAI_API_KEY", codex), "");
}

#[test]
fn gemini_cli_finishes_a_task_and_is_denied_nothing() {
    let gemini = "gemini --yolo --skip-trust -m gemini-2.5-flash -p";
    assert_eq!(finishes_a_task(Engine::Podman, "gemini", "GEMINI_API_KEY", gemini), "");
}

#[test]
fn opencode_finishes_a_task_without_the_package_that_it_tries_to_install() {
    let denied = finishes_a_task(Engine::Docker, "opencode", "ANTHROPIC_API_KEY", "opencode run");
    assert!(!denied.contains("anthropic"), "{denied}");
}

/// Starts an agent on a terminal, and leaves once the screen shows `text`.
#[track_caller]
fn shows(world: &World, preset: &str, script: &str, text: &str) {
    let container = Container { engine: Engine::Docker28, id: lab::unique("terminal") };
    let agent = world.command(container.engine, &world.init(&[preset]), &["-it", "--name", &container.id], script);
    on_terminal(&[[text, ""]], &agent).ok();
}

#[test]
fn claude_code_passes_the_connectivity_check_of_its_first_interactive_start() {
    let world = World::new();
    shows(&world, "claude", "claude", "Choose the text style");
    let seen = world.requests();
    assert!(seen.contains("api.anthropic.com/api/hello") && seen.contains("platform.claude.com/v1/oauth/hello"));
}

#[test]
fn codex_does_a_task_on_a_terminal_without_a_login() {
    let world = World::new();
    world.model_runs("echo 42 > answer");
    let trust = r#"mkdir ~/.codex; echo 'projects."/work".trust_level = "trusted"' > ~/.codex/config.toml"#;
    shows(&world, "codex", &format!("git init -q; {trust}; codex 'Write the answer'"), "The tool said");
    assert_eq!(world.read("work/answer"), "42\n");
}

#[test]
fn claude_code_skips_its_permission_prompts_as_root() {
    let world = World::new();
    let test_box = world.init(&["claude", "apt=https://mirror.example.test/debian"]);
    world.model_runs("id -u > answer");
    world.sh(Engine::Docker, &test_box, "claude --dangerously-skip-permissions -p 'Write the answer'").ok();
    assert_eq!(world.read("work/answer"), "0\n");
}
