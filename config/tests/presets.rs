//! What each preset grants, and what it keeps back.

use agent_box_config::{BoxConfig, Policy, Request, Target, presets};

const SITE: &str = "https://site.example.com/base";

fn render(words: &[&str]) -> Result<presets::Files, String> {
    presets::choose(words).and_then(|choices| presets::render(&choices)).map_err(|why| why.to_string())
}

fn every_preset() -> Vec<String> {
    let word = |preset: presets::Preset| match preset.url {
        Some(_) => format!("{}={SITE}", preset.name),
        None => preset.name.into(),
    };
    presets::all().map(word).collect()
}

fn load(words: &[&str]) -> (Policy, BoxConfig) {
    let files = render(words).unwrap();
    (Policy::parse(&files.policy).expect(&files.policy), BoxConfig::parse(&files.config).expect(&files.config))
}

/// Decides `METHOD HOST/TARGET`.
fn allows(policy: &Policy, program: &str, line: &str) -> bool {
    let (method, url) = line.split_once(' ').unwrap();
    let (host, target) = url.split_at(url.find('/').unwrap());
    let grant = policy.connect(&[program.into()], &host.parse().unwrap(), 443);
    grant.and_then(|grant| grant.request(method, &Target::parse(target)?)).is_ok()
}

#[test]
fn presets_load_alone_and_all_together() {
    let words = every_preset();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    for word in &words {
        load(&[word, word]);
    }
    load(&[]);
    let credentials: Vec<_> = load(&words).1.credentials.into_keys().collect();
    assert_eq!(
        credentials,
        ["anthropic", "claude-login", "codex-login", "gemini", "github", "grafana", "openai", "slack"]
    );
}

#[test]
fn every_file_in_the_folder_is_offered_or_included() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/presets");
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), presets::all().count() + ["anthropic-key"].len());
}

#[test]
fn each_preset_allows_its_job_and_no_login_key_or_publishing() {
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str], &[&str]); 15] = [
        ("claude", "/home/a/.local/share/claude/versions/2.1.0", &["POST api.anthropic.com/v1/messages?beta=true"],
         &["POST api.anthropic.com/api/oauth/claude_cli/create_api_key", "POST platform.claude.com/v1/oauth/token",
           "GET claude.ai/oauth/authorize", "POST api.anthropic.com/v1/files"]),
        ("codex", "/usr/local/bin/codex", &["POST api.openai.com/v1/responses"],
         &["POST auth.openai.com/oauth/token", "POST api.openai.com/v1/realtime/client_secrets",
           "POST api.openai.com/v1/organization/admin_api_keys"]),
        ("gemini", "/usr/bin/node", &["POST generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"],
         &["POST generativelanguage.googleapis.com/v1alpha/auth_tokens", "POST oauth2.googleapis.com/token"]),
        ("opencode", "/home/a/.opencode/bin/opencode", &["POST api.anthropic.com/v1/messages"],
         &["POST api.anthropic.com/api/oauth/claude_cli/create_api_key"]),
        ("claude-login", "/usr/local/bin/claude", &["POST api.anthropic.com/v1/messages?beta=true"],
         &["POST api.anthropic.com/api/oauth/claude_cli/create_api_key", "POST platform.claude.com/v1/oauth/token"]),
        ("codex-login", "/usr/local/bin/codex", &["POST chatgpt.com/backend-api/codex/responses"],
         &["POST auth.openai.com/oauth/token", "GET chatgpt.com/backend-api/conversations",
           "GET chatgpt.com/api/auth/session"]),
        ("github-read", "/usr/bin/git", &["POST github.com/a/b.git/git-upload-pack", "GET api.github.com/repos/a/b/pulls"],
         &["POST github.com/a/b.git/git-receive-pack", "GET github.com/a/b/info/refs?service=git-receive-pack",
           "POST api.github.com/graphql", "POST api.github.com/repos/a/b/issues", "GET github.com/login/oauth/authorize"]),
        ("github-write", "/usr/bin/gh", &["POST api.github.com/repos/a/b/issues/1/comments", "GET api.github.com/user"],
         &["POST github.com/login/device/code", "POST api.github.com/user/keys", "POST api.github.com/repos/a/b/hooks",
           "POST api.github.com/repos/a/b/actions/runners/registration-token", "DELETE api.github.com/repos/a/b",
           "POST api.github.com/app/installations/1/access_tokens", "POST api.github.com/gists",
           "POST api.github.com/repos/a/b/pulls/1/reviews", "POST api.github.com/repos/a/b/pulls/1/reviews/2/events",
           "PUT api.github.com/repos/a/b/pulls/1/merge", "POST api.github.com/repos/a/b/merges"]),
        ("npm", "/usr/bin/node", &["GET site.example.com/base/@a%2fb"],
         &["PUT site.example.com/base/a", "GET site.example.com/base/-/npm/v1/tokens", "GET site.example.com/other",
           "PUT site.example.com/base/-/user/org.couchdb.user:a", "POST site.example.com/base/-/v1/login"]),
        ("pypi", "/usr/bin/python3.13", &["GET site.example.com/packages/a.whl"], &["POST site.example.com/legacy/"]),
        ("cargo", "/opt/rust/bin/cargo", &["GET site.example.com/base/config.json"],
         &["PUT site.example.com/api/v1/me/tokens", "GET site.example.com/other"]),
        ("go", "/usr/local/go/bin/go", &["GET site.example.com/base/example.com/!a/@v/list"], &["GET site.example.com/other"]),
        ("apt", "/usr/lib/apt/methods/http", &["GET site.example.com/base/dists/a/InRelease"], &["PUT site.example.com/base/a"]),
        ("slack", "/bin/any", &["POST slack.com/api/chat.postMessage"],
         &["GET slack.com/api/oauth.v2.access", "GET slack.com/api/chat.delete", "POST slack.com/api/apps.connections.open"]),
        ("grafana", "/bin/any", &["POST site.example.com/base/api/ds/query", "GET site.example.com/base/api/search"],
         &["POST site.example.com/base/login", "POST site.example.com/base/api/serviceaccounts/1/tokens",
           "GET site.example.com/base/api/v1/provisioning/contact-points/export?decrypt=true",
           "GET site.example.com/base/api/snapshots-delete/k", "GET site.example.com/base/api/org/invites",
           "GET site.example.com/base/api/datasources/proxy/1/a", "GET site.example.com/base/api/datasources/proxy/uid/a",
           "GET site.example.com/base/api/v1/notifications/receivers?decrypt=true",
           "POST site.example.com/base/api/dashboards/db"]),
    ];
    let words = every_preset();
    assert_eq!(words.len(), cases.len());
    for (word, (name, program, allowed, denied)) in words.iter().zip(cases) {
        assert!(word.starts_with(name));
        let (policy, _) = load(&[word]);
        for line in allowed {
            assert!(allows(&policy, program, line), "{name} denies {line}");
            assert_eq!(allows(&policy, "/bin/any", line), program == "/bin/any", "{name}, any program: {line}");
        }
        for line in denied {
            assert!(!allows(&policy, program, line), "{name} allows {line}");
        }
    }
}

#[test]
fn a_url_is_the_same_however_it_is_typed() {
    let usual = render(&["npm=https://site.example.com/a"]).unwrap();
    for url in ["https://Site.Example.com:443/a/", "HTTPS://site.example.com//a", "https://site.example.com/a\r"] {
        let files = render(&[&format!("npm={url}")]).unwrap();
        assert_eq!((&files.policy, &files.config), (&usual.policy, &usual.config), "{url}");
    }
    load(&["grafana=https://[2001:db8::1]:3000", "npm=http://10.0.0.1:4873", "go=https://site.example.com/a%20b"]);
}

#[test]
fn a_bad_choice_is_explained_without_repeating_a_password() {
    for (word, cause) in [
        ("clod", "the presets are claude, codex"),
        ("anthropic-key", "is not a preset"),
        ("https://me:hunter2@site.example.com", "a URL goes after"),
        ("claude=https://site.example.com", "takes no URL"),
        ("grafana", "give grafana=URL"),
        ("grafana=http://site.example.com", "only over TLS"),
        ("npm=site.example.com", "https://"),
        ("npm=https://me:hunter2@site.example.com", "a password"),
        ("npm=https://site.example.com:99999", "port"),
        ("npm=https://*.example.com", "not a host"),
        ("npm=https://site.example.com/*", "a path"),
        ("npm=https://site.example.com/a\"b", "the URL"),
        ("npm=https://site.example.com/a\nb: c", "malformed"),
    ] {
        let message = render(&[word]).unwrap_err();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{word}: {message}");
    }
}

#[test]
fn github_write_allows_the_mutations_of_issues_and_pull_requests_but_no_review_or_merge() {
    let (policy, _) = load(&["github-write"]);
    let grant = policy.connect(&["/usr/bin/gh".into()], &"api.github.com".parse().unwrap(), 443).unwrap();
    let headers = http::HeaderMap::from_iter([(http::header::CONTENT_TYPE, "application/json".parse().unwrap())]);
    let allows = |document: &str| {
        let target = &Target::parse("/graphql").unwrap();
        let request = Request { method: "POST", target, headers: &headers, upgrades: false };
        grant.ruling(request, format!(r#"{{"query": "{document}"}}"#).as_bytes()).verdict.is_ok()
    };
    assert!(allows("{ viewer }"));
    for field in ["createPullRequest", "updatePullRequest", "closePullRequest", "addComment", "closeIssue"] {
        assert!(allows(&format!("mutation {{ {field} }}")), "{field}");
    }
    for field in ["mergePullRequest", "enablePullRequestAutoMerge", "addPullRequestReview", "addComment mergeBranch"] {
        assert!(!allows(&format!("mutation {{ {field} }}")), "{field}");
    }
}

#[test]
fn pip_trusts_only_the_hosts_without_tls() {
    let config = render(&["pypi=http://a.test/simple", "pypi=https://b.test", "pypi=http://c.test:81"]).unwrap().config;
    assert!(config.contains(r#"PIP_TRUSTED_HOST = "a.test c.test:81""#), "{config}");
    assert!(!render(&["pypi=https://b.test"]).unwrap().config.contains("PIP_TRUSTED_HOST"));
}

#[test]
fn go_is_told_of_a_mirror_of_its_checksum_database() {
    let config = render(&["go=https://a.test", "go=https://b.test/sumdb/sum.test"]).unwrap().config;
    assert!(config.contains(r#"GOSUMDB = "sum.test https://b.test/sumdb/sum.test""#), "{config}");
    assert!(!render(&["go=https://a.test", "go=https://storage.test"]).unwrap().config.contains("GOSUMDB"));
}

#[test]
fn a_preset_with_a_key_refuses_a_second_url() {
    assert!(render(&["grafana=https://a.test", "grafana=https://b.test"]).unwrap_err().contains("takes one URL"));
}
