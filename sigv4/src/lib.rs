//! AWS Signature Version 4. The keeper derives keys, each good for one day, region and service, and the supervisor
//! signs with them. AWS's own crate cannot, as it signs only with the long-lived key.
#![forbid(unsafe_code)]

mod canonical;
mod keys;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use http::header::{AUTHORIZATION, HeaderValue};
use http::request::Parts;
use jiff::Timestamp;

pub use canonical::{is_s3, parameters};
pub use keys::{AccessKey, Keys};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub const SECURITY_TOKEN: &str = "x-amz-security-token";

/// What a signature is for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub time: Timestamp,
    pub region: &'a str,
    pub service: &'a str,
}

impl Scope<'_> {
    fn path(&self) -> String {
        format!("{}/{}/{}/aws4_request", self.time.strftime("%Y%m%d"), self.region, self.service)
    }
}

pub fn hash(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

fn mac(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

/// Replaces the request's date, session token and signature. `payload` is the body's [`hash`], or a word in its place.
/// `None` if there is no key for the scope.
pub fn sign(head: &mut Parts, payload: &str, scope: Scope, keys: &Keys) -> Option<()> {
    let (path, time) = (scope.path(), scope.time.strftime("%Y%m%dT%H%M%SZ").to_string());
    let key = keys.of(&path)?;
    head.headers.insert("x-amz-date", time.parse().ok()?);
    match keys.session_token() {
        Some(token) => head.headers.insert(SECURITY_TOKEN, sensitive(token)?),
        None => head.headers.remove(SECURITY_TOKEN),
    };
    let (request, names) = canonical::request(head, scope.service, payload);
    let signature = hex::encode(mac(&key, &format!("{ALGORITHM}\n{time}\n{path}\n{}", hash(&request))));
    let value = format!("{ALGORITHM} Credential={}/{path}, SignedHeaders={names}, Signature={signature}", keys.id());
    head.headers.insert(AUTHORIZATION, sensitive(&value)?);
    Some(())
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: AccessKey =
        AccessKey { id: "AKIDEXAMPLE", secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", session_token: None };

    fn signature(url: &str, time: &str, service: &str) -> Option<String> {
        let derived = Scope { time: "2015-08-30T12:36:00Z".parse().unwrap(), region: "us-east-1", service: "service" };
        let keys = KEY.derive([derived]);
        let mut head = http::Request::get(url).body(()).unwrap().into_parts().0;
        let scope = Scope { time: time.parse().unwrap(), service, ..derived };
        sign(&mut head, &hash(b""), scope, &Keys::read(keys.as_bytes())?)?;
        Some(head.headers[AUTHORIZATION].to_str().unwrap().rsplit('=').next()?.to_owned())
    }

    /// `get-vanilla` and `get-vanilla-query-order-key-case`.
    #[test]
    fn signatures_are_those_of_the_aws_test_suite() {
        for (target, expected) in [
            ("/", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
            ("/?Param2=value2&Param1=value1", "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"),
        ] {
            let url = format!("https://example.amazonaws.com{target}");
            assert_eq!(signature(&url, "2015-08-30T12:36:00Z", "service").unwrap(), expected);
        }
    }

    #[test]
    fn derived_keys_outlast_midnight_but_fit_no_later_day_or_other_service() {
        let url = "https://example.amazonaws.com/";
        assert!(signature(url, "2015-08-31T00:00:01Z", "service").is_some());
        assert_eq!(signature(url, "2015-09-01T00:00:01Z", "service"), None);
        assert_eq!(signature(url, "2015-08-30T12:36:00Z", "iam"), None);
    }
}
