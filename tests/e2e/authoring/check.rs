//! `policy check` of a whole box.

use lab::{TestBox, agent_box};

#[test]
fn a_box_is_checked_by_name_by_folder_and_by_either_file() {
    let test_box = TestBox::new("version: 1\nnetwork_policies:\n  idle: {}\n").api_credential();
    let folder = test_box.dir().display().to_string();
    let (policy, config) = (format!("{folder}/policy.yaml"), format!("{folder}/box.toml"));
    let rule = format!("agent-box: {policy}:3:3: warning: rule idle: it has no `binaries`");
    let credential = format!("agent-box: {config}:4:14: warning: no rule can use the credential api");
    for named in [test_box.name(), &folder, &policy, &config] {
        let output = agent_box(&["policy", "check", named]);
        assert!(output.ok().starts_with(&format!("{named}: ok, with ")), "{output}");
        assert!(output.stderr.contains(&credential) && output.stderr.contains(&rule) == (named != config), "{output}");
    }

    test_box.write("box.toml", "[ingres]");
    assert_eq!(agent_box(&["policy", "check", test_box.name()]).code, 2);
    let output = agent_box(&["policy", "check", &policy]);
    assert!(output.code == 0 && output.stderr.contains("credentials are unchecked"), "{output}");
}
