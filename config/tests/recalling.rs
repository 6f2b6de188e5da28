//! Deciding again from records, and drafting a policy from them.

use agent_box_config::amend::{Wishes, prune};
use agent_box_config::recall::{Asked, Change, Recorded, Seen, Usage};
use agent_box_config::{Host, Policy};

const CURL: &str = "/usr/bin/curl";

fn text(endpoints: &str) -> String {
    let endpoints = endpoints.replace('@', "host: api.example.com, port: 443");
    format!("version: 1\nnetwork_policies:\n  api:\n    binaries: [{{ path: {CURL} }}]\n    endpoints: [{endpoints}]\n")
}

/// `METHOD PATH[?] [OPERATION]` by curl, or just its connection.
fn with_seen<T>(request: &str, job: impl FnOnce(Seen) -> T) -> T {
    let host: Host = "api.example.com".parse().unwrap();
    let request = request.split_once(' ').map(|(method, rest)| {
        let (target, operation) = rest.split_once("  ").map_or((rest, None), |(target, named)| (target, Some(named)));
        let path = target.trim_end_matches('?');
        Asked { method, path, operation, has_query: path != target, ..Asked::default() }
    });
    job(Seen { programs: &[CURL.into()], host: &host, port: 443, request })
}

fn replay(old: &str, new: &str, request: &str, recorded: Recorded) -> String {
    let [old, new] = [old, new].map(|endpoints| Policy::parse(&text(endpoints)).unwrap());
    match with_seen(request, |seen| new.replay(Some(&old), seen, recorded, |_| true)) {
        None => "same".into(),
        Some(Change::Allowed) => "allowed".into(),
        Some(Change::Audited(_)) => "audited".into(),
        Some(Change::Denied(_)) => "denied".into(),
        Some(Change::Unknown(lacks)) => lacks.into(),
    }
}

#[test]
fn replay_is_sure_only_where_the_record_holds_what_decides() {
    use Recorded::{Allowed, Audited, Denied};
    let (full, reads, tunnel) = ("{@, access: full}", "{@, access: read-only}", "{@}");
    let audits = "{@, access: read-only, enforcement: audit}";
    let by_query = "{@, rules: [{allow: {method: GET, path: /a, query: {q: x}}}]}";
    let denies_query = "{@, access: full, deny_rules: [{method: GET, path: /a, query: {q: x}}]}";
    let (graphql, writes) = ("{@, protocol: graphql, access: read-only}", "{@, protocol: graphql, access: full}");
    let tool = "{@, protocol: mcp, rules: [{allow: {method: tools/call, tool: read}}]}";
    let by_argument = "{@, protocol: mcp, rules: [{allow: {method: tools/call, tool: read, arguments: {p: a}}}]}";
    let git = "{@, protocol: git, access: full}";
    let branch = "{@, protocol: git, rules: [{allow: {operation: push, repository: o/r, ref: refs/heads/a}}]}";
    let (refused, query, body) = (Denied("request_not_allowed"), "the request's query", "the request's body");
    for (old, new, request, recorded, expected) in [
        (full, reads, "POST /a", Allowed, "denied"),
        (full, reads, "GET /a?", Allowed, "same"),
        (full, audits, "POST /a", Allowed, "audited"),
        (audits, reads, "POST /a", Audited, "denied"),
        (audits, full, "POST /a", Audited, "allowed"),
        (audits, audits, "POST /a", Audited, "same"),
        (reads, full, "POST /a", refused, "allowed"),
        (reads, reads, "POST /a", refused, "same"),
        (full, by_query, "GET /a?", Allowed, query),
        (full, by_query, "GET /a", Allowed, "denied"),
        (by_query, by_query, "GET /a?", Allowed, "same"),
        (by_query, by_query, "GET /a?", refused, "same"),
        (by_query, full, "GET /a?", refused, "allowed"),
        (full, denies_query, "GET /a?", Allowed, query),
        (full, denies_query, "GET /b?", Allowed, "same"),
        (denies_query, denies_query, "GET /a?", Denied("deny_rule"), "same"),
        (denies_query, full, "GET /a?", Denied("deny_rule"), query),
        (tunnel, reads, "", Allowed, "the requests inside the connection"),
        (full, reads, "", Allowed, "same"),
        (tunnel, "{@, allowed_ips: [10.0.0.0/8]}", "", Allowed, "the address that the name had"),
        (tunnel, "{host: '*.example.com', port: 443}", "", Allowed, "the address that the name had"),
        (tunnel, tunnel, "", Denied("name_mismatch"), "same"),
        (tunnel, full, "", Denied("forbidden_address"), "same"),
        (writes, graphql, "POST /g  mutation M {a b}", Allowed, "denied"),
        (writes, graphql, "POST /g  query {a}, query Q {b}", Allowed, "same"),
        (writes, graphql, "POST /g  query {a}, query {b} and more", Allowed, body),
        (full, graphql, "POST /g", Allowed, body),
        (graphql, graphql, "POST /g", Denied("malformed_body"), "same"),
        (tool, by_argument, "POST /m  tools/call read", Allowed, "the tool's arguments"),
        (by_argument, tool, "POST /m  tools/call read", Allowed, "same"),
        (git, branch, "POST /o/r.git/git-receive-pack  push refs/heads/a", Allowed, "same"),
        (git, branch, "POST /o/r.git/git-receive-pack  push refs/heads/b", Allowed, "denied"),
    ] {
        assert_eq!(replay(old, new, request, recorded), expected, "{request} from {old} to {new}");
    }
}

fn draft(text: &str, requests: &[&str]) -> String {
    let (policy, mut wishes) = (Policy::parse(text).unwrap(), Wishes::default());
    requests.iter().for_each(|request| with_seen(request, |seen| wishes.note(&policy, seen, false)));
    let text = wishes.grant(text, |_| true, &|_| true).unwrap();
    let policy = Policy::parse(&text).unwrap();
    let mut usage = Usage::new(&policy).with_patterns();
    requests.iter().for_each(|request| with_seen(request, |seen| usage.note(&policy, seen)));
    prune(&text, &policy, &usage, &[])
}

fn allows(text: &str, request: &str) -> bool {
    with_seen(request, |seen| Policy::parse(text).unwrap().objection(seen).is_none())
}

#[test]
fn ids_become_stars_and_stars_stay_literal() {
    let uuid = "POST /jobs/123e4567-e89b-12d3-a456-426614174000/log.txt";
    let requests = ["", "POST /2/items/17.json", uuid, "PUT /**", "PUT /a*'\"}]", "POST /bot<credential t>/send"];
    let drafted = draft(&text("{@, access: read-only}"), &requests);
    for allowed in requests.iter().chain(&["POST /2/items/9.json", "POST /jobs/7/log.txt", "POST /botX/send"]) {
        assert!(allows(&drafted, allowed), "{allowed}\n{drafted}");
    }
    for denied in ["POST /3/items/9.json", "POST /2/items/9/x.json", "PUT /x", "PUT /ab'\"}]", "GET /", "POST /botX/y"]
    {
        assert!(!allows(&drafted, denied), "{denied}\n{drafted}");
    }
    assert_eq!(draft(&drafted, &requests), drafted);
}

#[test]
fn what_was_never_used_goes_and_every_other_byte_stays() {
    let before = "\u{feff}# ours
version: 1
network_policies:
  old:
    endpoints: [{ host: old.example.com, port: 443 }]
    binaries: [{ path: /usr/bin/curl }]
  # the API
  api:
    binaries: [{ path: /usr/bin/wget }, { path: /usr/bin/curl }, { path: /bin/a }, { path: /bin/b }] # tools
    endpoints:
      - host: '**.example.org'
        port: 443
      - host: api.example.com
        ports: [80, 443]
        access: full # wide
";
    let after = "\u{feff}# ours
version: 1
network_policies:
  # the API
  api:
    binaries: [{ path: /usr/bin/curl }] # tools
    endpoints:
      - host: api.example.com
        ports: [443]
        rules:
          - { allow: { method: \"GET\", path: \"/items/*\" } } # wide
";
    for eol in ["\n", "\r\n"] {
        assert_eq!(draft(&before.replace('\n', eol), &["", "GET /items/1", "GET /items/2"]), after.replace('\n', eol));
    }
}

#[test]
fn an_unused_endpoint_stays_if_it_restricts_one_that_stays() {
    let guarded = "{@, path: '/admin/**', access: read-only, deny_rules: [{method: '*', path: '/admin/**'}]}";
    let before = text(&format!(
        "{guarded}, {{host: '*.example.com', port: 443, rules: [{{allow: {{method: GET, path: '/**'}}}}]}}"
    ));
    assert_eq!(draft(&before, &["", "GET /a", "GET /admin/keys"]), before);
}

#[test]
fn an_expired_rule_is_neither_renewed_nor_dropped() {
    let before = text("{@, access: full}") + "    expires: 2020-01-01T00:00:00Z\n";
    assert_eq!(draft(&before, &["", "GET /a"]), before);
}

#[test]
fn json_and_anchors_keep_their_meaning() {
    let json = r#"{"version": 1, "network_policies": {
  "a": {"endpoints": [{"host": "api.example.com", "port": 443, "access": "full"}], "binaries": [{"path": "/**"}]},
  "b": {"endpoints": [{"host": "b.example.com", "port": 443}], "binaries": [{"path": "/**"}]}
}}"#;
    let drafted = draft(json, &["GET /a"]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&drafted).unwrap()["network_policies"].get("b"), None);
    assert!(allows(&drafted, "GET /a") && !allows(&drafted, "GET /b"));

    let anchored = "version: 1
network_policies:
  first: { binaries: &tools [{ path: /usr/bin/curl }], endpoints: [{ host: a.example.com, port: 443 }] }
  second: { binaries: *tools, endpoints: [{ host: api.example.com, port: 443 }] }
";
    let third = "  third: { binaries: *tools, endpoints: [{ host: c.example.com, port: 443 }] }\n";
    assert_eq!(draft(&format!("{anchored}{third}"), &[""]), anchored);
}
