//! Rules that end at a stated time, and binaries that are known by their SHA-256.

mod common;

use std::time::{Duration, SystemTime};

use agent_box_config::{Cause, Policy};
use common::{HOST, assert_verdicts, connect, request, text};

const END: &str = "2030-01-01T00:00:00Z";

fn end() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000)
}

/// Endpoints on `HOST:443`, of which the first one's rule expires at `expires`.
fn expiring(expires: &str, endpoints: &[&str]) -> String {
    let endpoints: Vec<_> = endpoints.iter().map(|keys| format!("host: {HOST}, port: 443, {keys}")).collect();
    text(&endpoints.iter().map(String::as_str).collect::<Vec<_>>())
        .replace("r0: {", &format!("r0: {{expires: {expires}, "))
}

fn expired(endpoints: &[&str]) -> Policy {
    Policy::parse_at(&expiring(END, endpoints), end()).unwrap()
}

#[test]
fn a_rule_grants_until_its_time_in_any_zone() {
    for expires in [END, "'2030-01-01 01:00:00+01:00'", "2029-12-31t19:00-05:00"] {
        let before = Policy::parse_at(&expiring(expires, &[""]), end() - Duration::from_nanos(1)).unwrap();
        assert!(connect(&before, HOST, 443).is_ok());
        assert_eq!(before.next_expiry(), Some(end()));
    }
    for keys in ["", "access: full"] {
        let denial = connect(&expired(&[keys]), HOST, 443).unwrap_err();
        assert_eq!((denial.cause(), expired(&[keys]).next_expiry()), (Cause::RuleExpired, None));
        assert!(denial.to_string().ends_with(&format!("rule r0 expired at {END}")), "{denial}");
    }
}

#[test]
fn a_time_without_a_zone_is_refused() {
    for expires in ["2030-01-01", "2030-01-01T00:00:00", "1h", "2030-02-30T00:00:00Z", "~"] {
        assert_eq!(Policy::parse(&expiring(expires, &[""])).unwrap_err().line, 3, "{expires}");
    }
}

#[test]
fn an_expired_rule_allows_nothing_and_still_denies() {
    let policy = expired(&["access: full, deny_rules: [{method: GET, path: /secret}]", "access: read-only"]);
    let grant = connect(&policy, HOST, 443).unwrap();
    assert_verdicts(&grant, &["GET /a"], &["GET /secret"]);
    assert_eq!((grant.rule(), request(&grant, "POST /a").unwrap_err().cause()), ("r1", Cause::RuleExpired));
}

#[test]
fn an_expiry_never_widens() {
    for first in ["access: read-only", "access: read-only, enforcement: audit"] {
        assert_verdicts(&connect(&expired(&[first, ""]), HOST, 443).unwrap(), &[], &["GET /a", "POST /a"]);
    }
    let wildcard =
        text(&["host: '*.example.com', port: 443, access: full"]).replace("version: 1\nnetwork_policies:\n  r0", "  w");
    let policy = Policy::parse_at(&(expiring(END, &["access: full"]) + &wildcard), end()).unwrap();
    assert!(connect(&policy, HOST, 443).unwrap().check_address([10, 0, 0, 1].into()).is_err());
}

#[test]
fn a_pinned_binary_matches_only_with_its_digest() {
    let pinned =
        |sha256: &str| text(&["host: a.test, port: 1"]).replace("/bin/tool", &format!("/bin/tool, sha256: {sha256}"));
    let mut policy = Policy::parse(&pinned(&"aB".repeat(32))).unwrap();
    policy.add_links(&[("/bin/tool".into(), "/usr/bin/tool".into())]);
    assert!(policy.pins("/bin/tool") && policy.pins("/usr/bin/tool") && !policy.pins("/bin/sh"));
    let programs = ["/bin/sh".into(), "/usr/bin/tool".into()];
    let cause = |digests: &[_]| {
        policy
            .connect_with_digests(&programs, digests, &"a.test".parse().unwrap(), 1)
            .err()
            .map(|denial| denial.cause())
    };
    assert_eq!(cause(&[None, Some([0xab; 32])]), None);
    for digests in [&[][..], &[None, None], &[Some([0xab; 32]), Some([0; 32])]] {
        assert_eq!(cause(digests), Some(Cause::DigestMismatch));
    }
    for bad in ["abc", "~", "''"] {
        assert_eq!(Policy::parse(&pinned(bad)).unwrap_err().line, 3);
    }
}
