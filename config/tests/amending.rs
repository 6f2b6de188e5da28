//! Adding a rule to a policy's text.

use agent_box_config::amend::{Access, Amendment, Operation, Outcome, Refusal, Wish, allow};
use agent_box_config::{Cause, Policy, Request, Target};

mod common;

use common::{HOST, assert_verdicts, connect, request};

const RULE: &str = r#"  api.example.com-tool:
    endpoints:
      - { host: "api.example.com", port: 443, rules: [{ allow: { method: "POST", path: "/a" } }] }
    binaries:
      - { path: "/bin/tool" }
"#;

const ENDPOINTS: &str = r#""endpoints": [{ "host": "api.example.com", "port": 443, "rules": [{ "allow": { "method": "POST", "path": "/a" } }] }]"#;
const BINARIES: &str = r#""binaries": [{ "path": "/bin/tool" }]"#;

fn wish(access: Access) -> Wish {
    Wish { program: "/bin/tool".into(), host: HOST.parse().unwrap(), port: 443, access, is_private: false, rule: None }
}

fn asking(line: &str) -> Wish {
    let (method, target) = line.split_once(' ').unwrap();
    wish(Access::Request(method.into(), Target::parse(target).unwrap().into_owned()))
}

/// Also asserts that a second time changes nothing.
#[track_caller]
fn added(text: &str, wish: &Wish) -> Amendment {
    let outcome = allow(text, wish);
    let Ok(Outcome::Added(amendment)) = outcome else { panic!("{text:?}: {outcome:?}") };
    assert!(matches!(allow(&amendment.text, wish), Ok(Outcome::Unchanged(_))), "{}", amendment.text);
    amendment
}

/// `»` marks where `new` must go.
#[track_caller]
fn assert_inserts(marked: &str, new: &str) {
    for (bom, eol) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let saved = |text: String| format!("{bom}{}", text.replace('\n', eol));
        let text = added(&saved(marked.replace('»', "")), &asking("POST /a")).text;
        assert_eq!(text, saved(marked.replace('»', new)));
    }
}

fn on_host(keys: &str) -> String {
    common::text(&[&format!("host: {HOST}, port: 443, {keys}")])
}

fn granted(amendment: &Amendment) -> agent_box_config::Grant {
    connect(&Policy::parse(&amendment.text).unwrap(), HOST, 443).unwrap()
}

#[test]
fn a_block_keeps_its_comments_and_line_ends() {
    for marked in [
        "# é\nversion: 1\nnetwork_policies: # rules\n  a:\n    binaries: [] # none\n\n    # more\n»\n# who\nprocess: {}\n",
        "---\nversion: 1\nnetwork_policies:\n  a:\n    name: |\n      # text\n»...\n",
        "version: 1\nnetwork_policies:\n  a:\n    name: >\n      text\n»\nprocess: {}\n",
        "version: 1\nnetwork_policies:\n  a:\n    name:\n»process: {}\n",
        "version: 1\n'network_policies':\n  a: &a\n    binaries: &b\n    - path: /b\n  b: { binaries: *b }\n  c:\n    <<: *a\n  d: *a\n»",
        "version: 1\nnetwork_policies:\n  a: {\n    binaries: [],\n    }\n»",
        "version: 1\nnetwork_policies: # none yet\n  # a: {}\n»process: {}\n",
    ] {
        assert_inserts(marked, RULE);
    }
    assert_inserts("version: 1\nnetwork_policies:\n  a: {}»", &format!("\n{}", RULE.trim_end()));
}

#[test]
fn a_rule_is_indented_like_the_file() {
    assert_inserts("version: 1\nnetwork_policies:\n    a: {}\n»", &RULE.replace("  ", "    "));
}

#[test]
fn a_missing_or_empty_section_is_filled() {
    assert_inserts("version: 1 # one\n»# the end\n", &format!("network_policies:\n{RULE}"));
    for empty in ["", " {}", " { }", " ~", " null"] {
        let text = added(&format!("network_policies:{empty} # none\nversion: 1\n"), &asking("POST /a")).text;
        assert_eq!(text, format!("network_policies: # none\n{RULE}version: 1\n"));
    }
}

#[test]
fn flow_style_stays_flow_style() {
    let inline = format!(r#", "api.example.com-tool": {{ {ENDPOINTS}, {BINARIES} }}"#);
    assert_inserts("version: 1\nnetwork_policies: { a: {}» } # end\n", &inline);
    assert_inserts("{version: 1, network_policies: {a: {}»,}}", &inline);
    let lines = format!("  \"api.example.com-tool\": {{\n    {ENDPOINTS},\n    {BINARIES}\n  }},\n");
    assert_inserts("version: 1\nnetwork_policies: {\n  a: {}, # one, two\n»}\n", &lines);
    let text = added("version: 1\nnetwork_policies: {\n  a: {} # one, two\n}\n", &asking("POST /a")).text;
    assert!(text.contains("  a: {}, # one, two\n  \"api"), "{text}");
}

#[test]
fn json_stays_json() {
    for rules in ["", r#","network_policies":{}"#, r#","network_policies":null"#, r#","network_policies":{"a":{}}"#] {
        let compact = format!(r#"{{"version":1{rules}}}"#);
        let pretty = format!("{:#}\n", serde_json::from_str::<serde_json::Value>(&compact).unwrap());
        for text in [
            pretty.replace("  ", "\t"),
            pretty.replacen('\n', "\r\n", 1),
            pretty.replace("{}", "{\n  }"),
            pretty,
            compact,
        ] {
            let new = added(&text, &asking("POST /a")).text;
            assert!(serde_json::from_str::<serde_json::Value>(&new).is_ok(), "{new}");
            assert_eq!(new.contains('\n'), text.contains('\n'), "{new}");
        }
    }
    let text = added("{\n\t\"version\": 1\n}\n", &asking("POST /a")).text;
    let rule = format!("\t\t\"api.example.com-tool\": {{\n\t\t\t{ENDPOINTS},\n\t\t\t{BINARIES}\n\t\t}}");
    assert_eq!(text, format!("{{\n\t\"version\": 1,\n\t\"network_policies\": {{\n{rule}\n\t}}\n}}\n"));
}

#[test]
fn an_edit_that_would_change_more_gives_the_rule_to_paste() {
    for text in [
        "version: 1\n<<: { network_policies: { a: { binaries: [{ path: /b }] } } }\n",
        "version: 1\nnetwork_policies:\n  a:\n    name: |+\n      text\n\n",
    ] {
        let outcome = allow(text, &asking("POST /a"));
        assert!(matches!(&outcome, Err(Refusal::Unproven { rule }) if rule == RULE), "{outcome:?}");
    }
}

#[test]
fn only_that_request_by_that_program_is_allowed() {
    let text = on_host("access: read-only").replace("/bin/tool", "/bin/*");
    let second = added(&added(&text, &asking("post /a?key=hunter2")).text, &asking("PUT /b"));
    assert_verdicts(&granted(&second), &["GET /c", "POST /a", "PUT /b"], &["POST /a/b", "PUT /a", "POST /b"]);
    assert!(!second.text.contains("hunter2"));
    let other = Policy::parse(&second.text).unwrap().connect(&["/bin/other".into()], &HOST.parse().unwrap(), 443);
    assert!(request(&other.unwrap(), "POST /a").is_err());
}

#[test]
fn a_workloads_text_is_taken_literally() {
    for (path, other) in [
        ("/**", "/a"),
        ("/%2A", "/a"),
        ("/[a-z]", "/a"),
        ("/{a,b}", "/a"),
        ("/a%3Fb=c", "/axb=c"),
        ("/\"}}],access:'full", "/"),
        ("/%252A", "/*"),
        ("/é\\*", "/é/a"),
        ("/@scope%2fname", "/@scope/name"),
    ] {
        let amendment = added("version: 1\n", &asking(&format!("GET {path}")));
        assert_verdicts(&granted(&amendment), &[&format!("GET {path}")], &[&format!("GET {other}")]);
    }
    for program in
        ["/**", "/bin/t??l", "/bin/\\tool", "/a\" }\n      - { path: \"/**", "/\x1b[2J\u{85}\u{2028}\u{e0001}😀"]
    {
        let amendment = added("version: 1\n", &Wish { program: program.into(), ..wish(Access::Reading) });
        assert!(connect(&Policy::parse(&amendment.text).unwrap(), HOST, 443).is_err(), "{program}");
        assert!(amendment.rule.lines().count() == 5 && !amendment.rule.contains('\x1b'), "{}", amendment.rule);
    }
    for line in ["* /a", "A|B /a", "CONNECT /a"] {
        assert!(matches!(allow("version: 1\n", &asking(line)), Err(Refusal::Unwritable(_))), "{line}");
    }
}

#[test]
fn an_unknown_request_gets_reads_and_says_so() {
    let amendment = added("version: 1\n", &wish(Access::Reading));
    assert_verdicts(&granted(&amendment), &["GET /a"], &["POST /a"]);
    assert!(amendment.notes[0].contains("read-only"));
    assert!(!granted(&added("version: 1\n", &wish(Access::Tunnel))).inspects());
}

#[test]
fn a_denial_that_no_rule_lifts_gives_its_reason() {
    let denying = on_host("access: read-only, deny_rules: [{method: '*', path: /a}]");
    let expired = on_host("access: full").replace("{binaries", "{expires: '2001-01-01T00:00:00Z', binaries");
    for (wish, text, cause) in [
        (asking("POST /a"), &denying, Cause::DenyRule),
        (asking("POST /a"), &denying.replace("access", "enforcement: audit, access"), Cause::DenyRule),
        (asking("POST /a"), &expired, Cause::RuleExpired),
        (Wish { port: 6443, ..wish(Access::Tunnel) }, &denying, Cause::ForbiddenPort),
        (Wish { host: "127.0.0.1".parse().unwrap(), ..wish(Access::Tunnel) }, &denying, Cause::ForbiddenAddress),
    ] {
        let outcome = allow(text, &wish);
        assert!(matches!(&outcome, Err(Refusal::Stands(denial)) if denial.cause() == cause), "{outcome:?}");
    }
    assert!(matches!(allow(&denying, &wish(Access::Tunnel)), Err(Refusal::Unwritable(_))));
}

#[test]
fn other_paths_stay_audited() {
    let grant = granted(&added(&on_host("access: read-only, enforcement: audit"), &asking("POST /a")));
    assert_verdicts(&grant, &["POST /a", "GET /a"], &[]);
    assert!(request(&grant, "POST /b").unwrap().audited().is_some());
}

#[test]
fn a_private_address_gets_its_exact_name_and_keeps_its_handling() {
    for (keys, inspects) in [("", false), (", access: read-only", true)] {
        let text = common::text(&[&format!("host: '*.example.com', port: 443{keys}")]);
        let grant = granted(&added(&text, &Wish { is_private: true, ..asking("GET /a") }));
        assert_eq!((grant.check_address("10.0.0.1".parse().unwrap()), grant.inspects()), (Ok(()), inspects));
    }
}

#[test]
fn a_pinned_program_stays_pinned() {
    let text = on_host("access: read-only").replace("/bin/tool", &format!("/bin/tool, sha256: {}", "ab".repeat(32)));
    let policy = Policy::parse(&added(&text, &asking("POST /a")).text).unwrap();
    assert_eq!(connect(&policy, HOST, 443).unwrap_err().cause(), Cause::DigestMismatch);
}

#[test]
fn a_rule_on_paths_never_replaces_rules_on_bodies() {
    let git = "POST /a/b.git/git-receive-pack";
    for (protocol, line) in [("graphql", "POST /graphql"), ("git", git)] {
        for enforcement in ["enforce", "audit"] {
            let text = on_host(&format!("protocol: {protocol}, access: read-only, enforcement: {enforcement}"));
            let outcome = allow(&text, &asking(line));
            assert!(matches!(outcome, Err(Refusal::Stands(_))), "{text}{outcome:?}");
        }
    }
}

#[test]
fn a_budget_is_not_escaped() {
    let text =
        on_host("access: read-only").replace("r0: {", "r0: {budget: {requests: 5, per: 90s, upload_bytes: 1kB}, ");
    let allowed = request(&granted(&added(&text, &asking("POST /a"))), "POST /a").unwrap();
    let budget = &allowed.budgets()[0];
    assert!(added(&text.replace("/bin/tool", "/bin/link"), &asking("POST /a")).rule.contains("budget"));
    assert_eq!((budget.requests, budget.upload_bytes), (Some((5, std::time::Duration::from_secs(90))), Some(1000)));
}

#[test]
fn effects_beyond_the_rule_are_named() {
    let says = |text: &str, words| added(text, &asking("GET /a")).notes.iter().any(|note| note.contains(words));
    assert!(says("version: 1\nfilesystem_policy: {}\n", "baseline"));
    assert!(says(&on_host("").replace("/bin/tool", "/bin/child"), "no longer gives a tunnel"));
}

#[track_caller]
fn assert_unwritable(text: &str, wish: &Wish, words: &str) {
    let outcome = allow(text, wish);
    assert!(matches!(&outcome, Err(Refusal::Unwritable(why)) if why.contains(words)), "{outcome:?}");
}

const MCP: &str = "protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, deny_rules: [{tool: wipe}]";

#[test]
fn a_path_never_outranks_another_protocol() {
    let beside_audit = |path: &str| {
        let at = format!("host: {HOST}, port: 443");
        common::text(&[&format!("{at}, {path}{MCP}"), &format!("{at}, access: read-only, enforcement: audit")])
    };
    for path in ["", "path: /m*, "] {
        assert_unwritable(&beside_audit(path), &asking("DELETE /mcp"), "switch off the mcp rules of rule r0");
    }
    let text = added(&beside_audit("path: /mcp, "), &asking("DELETE /mcp")).text;
    assert!(matches!(allow(&text, &asking("POST /mcp")), Err(Refusal::Stands(_))));
}

#[test]
fn a_pin_through_a_link_is_kept() {
    let pinned =
        |path| on_host("access: read-only").replace("/bin/tool", &format!("{path}, sha256: {}", "ab".repeat(32)));
    let recorded = Wish { rule: Some("r0".into()), ..asking("POST /a") };
    for wish in [&recorded, &asking("POST /a")] {
        let policy = Policy::parse(&added(&pinned("/link/tool"), wish).text).unwrap();
        assert_eq!(connect(&policy, HOST, 443).unwrap_err().cause(), Cause::DigestMismatch);
    }
    assert_unwritable(&pinned("/bin/parent"), &recorded, "could lose the pin");
}

#[test]
fn an_expiry_is_kept() {
    let text = on_host("access: read-only").replace("{binaries", "{expires: '2999-01-01T00:00:00Z', binaries");
    let recorded = Wish { rule: Some("r0".into()), ..asking("POST /a") };
    for (text, wish) in [(&text, &asking("POST /a")), (&text.replace("/bin/tool", "/bin/link"), &recorded)] {
        assert!(added(text, wish).rule.contains(r#"expires: "2999-01-01T00:00:00Z""#));
    }
}

#[test]
fn a_second_program_keeps_the_hosts_denies_and_addresses() {
    let of_other = |keys| on_host(keys).replace("/bin/tool", "/bin/other");
    let text = of_other("access: full, allowed_ips: [10.1.0.0/16], deny_rules: [{method: '*', path: /admin/**}]");
    let grant = granted(&added(&text, &wish(Access::Reading)));
    assert_verdicts(&grant, &["GET /a"], &["GET /admin/a"]);
    assert_eq!(["10.1.0.1", "10.2.0.1"].map(|ip| grant.check_address(ip.parse().unwrap()).is_ok()), [true, false]);
    assert_unwritable(&text, &asking("GET /admin/a"), "rule r0 denies");
    assert_unwritable(&text, &wish(Access::Tunnel), "a tunnel would escape");
    assert_unwritable(&of_other(MCP), &asking("POST /mcp"), "mcp deny rules");
}

#[test]
fn an_exact_name_beside_a_wildcard_says_what_it_opens() {
    let text = common::text(&["host: '*.example.com', port: 443, access: read-only"]);
    assert!(added(&text, &asking("POST /a")).notes.iter().any(|note| note.contains("private address")));
}

#[test]
fn an_operation_is_allowed_from_its_fix_and_no_other() {
    fn graphql(field: &str) -> String {
        format!(r#"{{"query":"mutation {{{field}}}"}}"#)
    }
    fn rpc(method: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}"}}"#)
    }
    fn tool(name: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{name}"}}}}"#)
    }
    fn push(name: &str) -> String {
        let line = format!("{} {} refs/heads/{name}\0", "0".repeat(40), "1".repeat(40));
        format!("{:04x}{line}0000", line.len() + 4)
    }
    let mcp = "path: /a, protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, rules: [{allow: {tool: x}}]";
    for (keys, path, body) in [
        ("path: /a, protocol: graphql, access: read-only", "/a", graphql as fn(&str) -> String),
        ("path: /a, protocol: json-rpc, rules: [{allow: {method: x}}]", "/a", rpc),
        (mcp, "/a", tool),
        ("protocol: git, access: read-only", "/o/r.git/git-receive-pack", push),
    ] {
        let target = Target::parse(path).unwrap();
        let mut headers = http::HeaderMap::new();
        headers.insert("content-type", "application/json".parse().unwrap());
        let verdict = |text: &str, name| {
            let request = Request { method: "POST", target: &target, headers: &headers, upgrades: false };
            connect(&Policy::parse(text).unwrap(), HOST, 443).unwrap().ruling(request, body(name).as_bytes()).verdict
        };
        let text = on_host(keys);
        let fix = verdict(&text, "one").unwrap_err().fix();
        let operation = Operation::from_fix("r0", &fix, target.clone().into_owned()).expect(&fix);
        let wish = Wish { rule: Some("r0".into()), ..wish(Access::Operation(operation)) };
        let new = added(&text, &wish).text;
        assert!(verdict(&new, "one").is_ok() && verdict(&new, "two").is_err(), "{new}");
        assert_unwritable(&on_host("access: read-only"), &wish, "no endpoint with this protocol");
    }
}
