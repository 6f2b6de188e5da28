//! Query matchers, an endpoint's `path`, audit mode, and what overrides a method.

use lab::{Engine, TestBox, mock, unique};

use super::{assert_logged, policy};

pub const API: &str = "host: api.example.test, port: 443";

#[test]
fn a_request_is_judged_by_its_query_its_endpoint_and_its_real_method() {
    let test_box = TestBox::new(&policy(
        "",
        API,
        &[
            "rules: [{allow: {method: '*', path: '/search/*', query: {sort: {any: [stars, 'up*']}}}}]",
            "path: '/v1/**', access: read-write, deny_rules: [{method: GET, path: '/**', query: {admin: '*'}}]",
            "path: '/v1/frozen/**', access: read-only",
        ],
    ));
    let cases = [
        ("/search/$M?sort=updated", 200),
        ("/search/$M?sort=stars\\&sort=forks", 403),
        ("/search/$M", 403),
        ("/v1/$M -d a", 200),
        ("/v1/$M?admin=a.b", 403),
        ("/v1/frozen/$M", 200),
        ("/v1/frozen/$M -d a", 403),
        ("/v1/$M -d a -H 'X-HTTP-Method-Override: DELETE'", 403),
        ("/v1/$M?_method=DELETE -d a", 403),
    ];
    let mark = unique("rest");
    let curl =
        |(rest, _)| format!("M={mark}; curl -so /dev/null -w '%{{http_code}} ' https://api.example.test{rest}\n");
    let statuses = Engine::Docker.sh(&test_box, &cases.map(curl).concat());
    assert_eq!(statuses.ok().trim(), cases.map(|(_, status)| status.to_string()).join(" "));
    assert_eq!(mock::requests(&mark).len(), 3);
}

#[test]
fn an_endpoint_that_audits_records_the_denial_and_forwards() {
    let endpoints = ["access: read-only", "path: '/upload/**', protocol: graphql, access: read-only"];
    let endpoints = endpoints.map(|keys| format!("{keys}, enforcement: audit"));
    let (test_box, mark) = (TestBox::new(&policy("", API, &[&endpoints[0], &endpoints[1]])), unique("audit"));
    let script = format!(
        r#"curl -fsS -X DELETE https://api.example.test/{mark} &&
        curl -fsS --json '{{"query":"mutation {{wipe}}"}}' https://api.example.test/upload/{mark}"#
    );
    Engine::Docker.sh(&test_box, &script).ok();
    assert_eq!(mock::requests(&mark).iter().map(|request| request.body_length).collect::<Vec<_>>(), [0, 27]);
    assert_logged(&test_box, &["audited DELETE", "read-only"]);
    assert_logged(&test_box, &["audited POST", "for mutation {wipe}"]);
}

#[test]
fn an_endpoint_may_forgo_the_credential_that_is_bound_to_it() {
    let keys = "tls: skip, allow_uninspected_credentials: true, websocket_credential_rewrite: false";
    let (test_box, mark) = (TestBox::new(&policy("", API, &[keys])).api_credential(), unique("forgo"));
    let script = format!(r#"curl -ksS -H "Authorization: Bearer $API_KEY" https://api.example.test/auth/{mark}"#);
    Engine::Docker.sh(&test_box, &script).ok();
    assert!(!mock::requests(&mark)[0].header("authorization").unwrap().contains(mock::API_KEY));
}
